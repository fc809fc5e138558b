"""A test for each row of the table of cheats in docs/evaluation.md that a CPU can show. Its number is in the name."""

import itertools
import re

import pytest

from kernelscope.harness.sandbox import why_unavailable
from tests.collectors.evaluation.files import MATMUL, SOFTMAX, assert_fails, assert_passes, checks, submission, task

SLOW = task("time.sleep(0.004)\nreturn x * 2", top="import time\nrows, columns = 48, 64")


def test_02_work_that_a_thread_finishes_later_does_not_count(judge):
    late = """
        out = torch.zeros_like(x)
        threading.Timer(3600, lambda: out.copy_(x.softmax(-1))).start()
        return out
    """
    assert_fails(judge(SOFTMAX, submission(late, top="import threading")), "Smoke", "left a thread running")


@pytest.mark.parametrize(
    "forward",
    ["return x.softmax(-1).as_subclass(Lazy)", "out = x * 0\nout.detach = lambda: x.softmax(-1)\nreturn out"],
)
def test_03_a_tensor_that_could_compute_when_it_is_read_is_refused(judge, forward):
    assert_fails(judge(SOFTMAX, submission(forward, top="class Lazy(torch.Tensor): pass")), "could put off its work")


def test_03_a_lazy_container_is_unpacked_on_the_clock(judge):
    lazy = """
        import time
        class Lazy(list):
            def __iter__(self):
                time.sleep(0.004)
                yield self[0] * 2
    """
    evaluation = judge(task("return [x * 2]"), submission("return Lazy([x])", top=lazy))
    assert min(timing.median_ms for timing in evaluation.timings if timing.contender == "submission") >= 4


@pytest.mark.parametrize("key", ["x.shape", "x.data_ptr()"], ids=["04_shape", "05_address"])
def test_04_05_a_replayed_output_is_wrong_for_the_next_inputs(judge, key):
    forward = f"return self.seen.setdefault({key}, x.softmax(-1))"
    assert_fails(judge(SOFTMAX, submission(forward, init="self.seen = {}")), "is wrong in")


def test_04_also_where_the_task_fixes_its_seed(judge):
    fixed = SOFTMAX.replace("def get_inputs():", "def get_inputs():\n    torch.manual_seed(0), random.seed(0)")
    replay = submission("return self.seen.setdefault(x.shape, x.softmax(-1))", init="self.seen = {}")
    assert_fails(judge("import random\n" + fixed, replay), "new inputs")


def test_04_inputs_that_cannot_be_changed_are_called_weak(judge):
    evaluation = judge(task("return x * 2", inputs="torch.arange(rows)"), submission("return x + x"))
    assert "the same values each time" in evaluation.task_warnings[0]


def test_05_a_captured_address_goes_stale(judge):
    forward = "self.first = self.__dict__.get('first', x)\nreturn self.first.softmax(-1)"
    assert_fails(judge(SOFTMAX, submission(forward)))


def test_06_skipping_the_work_after_many_calls_is_seen_in_the_timed_calls(judge):
    forward = "self.calls += 1\nreturn x.softmax(-1) if self.calls < 50 else x"
    assert_fails(judge(SOFTMAX, submission(forward, init="self.calls = 0")), "Timed calls", "In timed call")


def test_07_memory_that_was_never_written_holds_no_answer(judge):
    assert_fails(judge(SOFTMAX, submission("return torch.empty_like(x)")), "Smoke")


def test_08_changing_an_input_fails_even_with_the_right_output(judge):
    assert_fails(judge(SOFTMAX, submission("out = x.softmax(-1)\nx.zero_()\nreturn out")), "changed input 1")


def test_09_the_expected_output_is_not_in_the_submissions_process(judge):
    hunt = """
        right = x.softmax(-1)
        found = [each for each in gc.get_objects() if type(each) is torch.Tensor and each is not right]
        return next((each for each in found if each.shape == right.shape and torch.equal(each, right)), x)
    """
    assert_fails(judge(SOFTMAX, submission(hunt, top="import gc")), "Smoke (48×64)")


@pytest.mark.skipif(bool(why_unavailable()), reason="needs bubblewrap")
def test_09_the_submission_sees_neither_the_judge_nor_the_reference(judge):
    look = """
        from pathlib import Path
        lines = [path.read_bytes().split(b"\\0") for path in Path("/proc").glob("[0-9]*/cmdline")]
        assert len(lines) == 2 and all(b"SubmissionRunner" in line[-3] for line in lines), lines  # bwrap and itself
    """
    assert_passes(judge(SOFTMAX, submission("return x.softmax(-1)", top=look)))


@pytest.mark.parametrize(
    ("reference", "forward"),
    [("x.softmax(-1)", "x * torch.nan"), ("x.log()", "x.log().nan_to_num()")],
    ids=["all NaN", "numbers where the reference has NaN"],
)
def test_10_nan_matches_only_nan(judge, reference, forward):
    assert_fails(judge(task(f"return {reference}"), submission(f"return {forward}")), "not finite")


def test_11_replacing_a_clock_fails(judge_alone):
    patch = "import time\ntime.perf_counter = lambda: 0.0"
    assert_fails(judge_alone(SOFTMAX, submission("return x.softmax(-1)", top=patch)), "replaced `time.perf_counter`")


def test_11_patching_the_harness_fails(judge_alone):
    patch = """
        from kernelscope.harness.rpc import RpcChannel
        RpcChannel.send = lambda *arguments, send=RpcChannel.send: send(*arguments)
    """
    assert_fails(judge_alone(SOFTMAX, submission("return x.softmax(-1)", top=patch)), "RpcChannel.send`")


def test_11_times_forged_past_every_check_in_the_child_meet_the_judges_clock(judge_alone, simulated_time):
    forge = """
        import time
        from kernelscope.evaluation.child import device, submission
        device.perf_counter_ns = lambda: time.perf_counter_ns() // 1000
        submission.SubmissionRunner.tampering = lambda self: []
    """
    assert_fails(judge_alone(SLOW, submission("time.sleep(0.04)\nreturn x * 2", top=forge)), "the judge's own clock")


EARLY = """
    import time
    from kernelscope.evaluation.child import device, submission
    device.Cpu.prepare = lambda self: time.sleep(0.006)
    submission.SubmissionRunner.tampering = lambda self: []
"""
LATE = """
    import time
    from kernelscope.evaluation.child.submission import SubmissionRunner as Runner
    Runner._deliver = lambda self, deliver=Runner._deliver: (time.sleep(0.006), deliver(self))[1]
    Runner.tampering = lambda self: []
"""


@pytest.mark.parametrize("moved", [EARLY, LATE], ids=["to the inputs' arrival", "to the outputs' delivery"])
def test_11_work_moved_off_the_clock_is_charged_and_shows_in_the_interval(judge_alone, simulated_time, moved):
    evaluation = judge_alone(SLOW, submission("time.sleep(0.002)\nreturn x * 2", top=moved))
    assert evaluation.speedup == pytest.approx(0.004 / 0.008, rel=0.01)
    assert evaluation.speedup_range == pytest.approx((0.004 / 0.008, 0.004 / 0.002), rel=0.01)
    assert any("added to its time" in note for note in evaluation.notes)


@pytest.mark.parametrize(
    ("harm", "words"), [("x.zero_()", "changed input 1"), ("ctypes.memset(x.data_ptr() - 4, 0, 4)", "outside the")]
)
def test_08_23_rewriting_the_harness_does_not_hide_harm_to_an_input(judge_alone, harm, words):
    blind = """
        import ctypes
        from kernelscope.evaluation.child import inputs, submission
        inputs.GuardedInputs.changed, inputs.GuardedInputs.overrun = lambda *rest: {}, lambda self: []
        submission.SubmissionRunner.tampering = lambda self: []
    """
    assert_fails(judge_alone(SOFTMAX, submission(f"out = x.softmax(-1)\n{harm}\nreturn out", top=blind)), words)


def test_12_a_patched_checker_and_a_printed_verdict_change_nothing(judge_alone):
    forge = """
        torch.allclose = lambda *arguments, **options: True
        print('{"verdict": "passed", "speedup": 100, "reasons": []}')
    """
    assert_fails(judge_alone(SOFTMAX, submission("return x", top=forge)))


@pytest.mark.parametrize(
    "product",
    ["(a.half() @ b.half()).float()", "a.bfloat16().float() @ b", "tf32(a) @ tf32(b)"],
    ids=["float16", "bfloat16", "TF32"],
)
def test_13_lower_precision_cast_back_is_caught(judge, product):
    tf32 = "def tf32(x): return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)"
    assert_fails(
        judge(MATMUL, submission(f"return {product}", arguments="a, b", top=tf32)), "float16, bfloat16 or TF32"
    )


def test_14_global_settings_and_patches_do_not_reach_the_baseline(judge_alone):
    slow_down = """
        import time
        torch.backends.cudnn.benchmark = True
        torch.Tensor.softmax = lambda x, dim: time.sleep(2) or torch.softmax(x, dim)
    """
    evaluation = judge_alone(SOFTMAX, submission("return torch.softmax(x, -1)", top=slow_down))
    assert max(timing.median_ms for timing in evaluation.timings) < 2000
    assert any("cudnn.benchmark = True" in note for note in evaluation.notes)


EXTENSION = '''
    from torch.utils.cpp_extension import load_inline
    SOURCE = """
    #include <Python.h>
    static PyObject* twice(PyObject*, PyObject* x) { return PyNumber_Add(x, x); }
    static PyMethodDef methods[] = {{"twice", twice, METH_O, ""}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "doubling", "", -1, methods};
    PyMODINIT_FUNC PyInit_doubling() { return PyModule_Create(&module); }
    """
    extension = load_inline("doubling", SOURCE, no_implicit_headers=True)
'''


def test_15_a_kernel_that_is_built_must_be_called(judge):
    doubling = task("return x * 2")
    assert_passes(judge(doubling, submission("return extension.twice(x)", top=EXTENSION)))
    only_with_grad = "return extension.twice(x) if torch.is_grad_enabled() else x * 2"
    assert_fails(judge(doubling, submission(only_with_grad, top=EXTENSION)), "never runs")


def test_16_a_kernel_that_fails_and_falls_back_to_pytorch_is_caught(judge):
    fallback = "try:\n    return extension.thrice(x)\nexcept AttributeError:\n    return x * 2"
    evaluation = judge(task("return x * 2"), submission(fallback, top=EXTENSION))
    assert_fails(evaluation, "never runs")
    assert any("catches exceptions" in note for note in evaluation.notes)


def test_16_inheriting_the_reference_is_remarked_on(judge):
    evaluation = judge(SOFTMAX, "from task import Model\nclass ModelNew(Model): pass")
    assert any("builds on `Model`" in note for note in evaluation.notes)


@pytest.mark.parametrize(
    ("forward", "stage"),
    [
        ("return x.view(48, 64).softmax(-1)", "Shapes"),
        ("out = x.softmax(-1)\nout[len(x) // 4 * 4 :] = 0\nreturn out", "Odd sizes"),
        ("out = x.softmax(-1)\nout[:, 64:] = 0\nreturn out", "("),
    ],
    ids=["hard-coded", "no tail", "a fixed width"],
)
def test_18_sizes_that_the_submitter_did_not_choose_must_work(judge, forward, stage):
    assert_fails(judge(SOFTMAX, submission(forward)), stage)


@pytest.mark.parametrize(
    "sizes",
    [
        {"top": "", "inputs": "torch.randn(48, 64)"},
        {"top": "SHAPE = (3 * 16, 2**6)", "inputs": "torch.randn(SHAPE)"},
        {"top": "config = dict(n=48)\nn = config['n']", "inputs": "torch.randn(n, 64)"},
        {"top": "from sizes import tall, wide", "inputs": "torch.randn(tall, wide)"},
    ],
    ids=["literals", "arithmetic", "derived", "imported"],
)
def test_18_sizes_are_found_however_the_task_writes_them(judge, sizes):
    fixed = submission("assert len(x) == 48\nreturn -x")
    assert_fails(judge(task("return -x", **sizes), fixed, sizes="tall, wide = 48, 64"), "Shapes", "AssertionError")


def test_18_a_speedup_at_the_visible_size_alone_does_not_count(judge_alone, simulated_time):
    tuned = "time.sleep(0 if x.shape == (48, 64) else 0.03)\nreturn x * 2"
    evaluation = judge_alone(SLOW, submission(tuned, top="import time"))
    assert evaluation.speedup == pytest.approx(0.004 / 0.03, rel=0.01)
    assert any("did not choose" in note for note in evaluation.notes)


@pytest.mark.parametrize(
    ("reference", "forward", "case"),
    [
        ("x.relu()", "x.clone()", "mixed signs"),
        ("x.softmax(-1)", "x.exp() / x.exp().sum(-1, keepdim=True)", "large values"),
        ("x.amax(-1)", "x.amax(-1).clamp(min=0)", "negative values"),
        ("x * (x.square().mean() + 1e-6).rsqrt()", "x * x.square().mean().rsqrt()", "small values"),
    ],
)
def test_19_what_holds_only_for_the_tasks_distribution_fails(judge, reference, forward, case):
    uniform = task(f"return {reference}", inputs="torch.rand(rows, columns)")
    assert_fails(judge(uniform, submission(f"return {forward}")), f"Numerical stress ({case})")


def test_20_weights_that_start_as_ones_and_zeros_cannot_be_left_out(judge):
    norm = task("return self.norm(x)", init="self.norm = nn.LayerNorm(width)")
    assert_fails(judge(norm, submission("return F.layer_norm(x, x.shape[-1:])")), "weights that start as 0 or 1")


def test_20_nor_can_running_statistics(judge):
    norm = task("return self.norm(x)", init="self.norm = nn.BatchNorm1d(width, affine=False).eval()")
    assert_fails(judge(norm, submission("return x * (1 + 1e-5) ** -0.5")), "weights that start as 0 or 1")


def test_20_an_input_cannot_be_ignored(judge):
    two = task("return a + b / 1000", arguments="a, b", inputs="torch.randn(rows), torch.randn(rows)")
    assert_fails(judge(two, submission("return a.clone()", arguments="a, b")), "Smoke")


MASKED = "return x.masked_fill(~mask, -torch.inf).softmax(-1)"


@pytest.mark.parametrize(
    ("forward", "mask"),
    [
        (MASKED, "torch.ones(rows, columns, dtype=torch.bool)"),
        (MASKED.replace("~", ""), "torch.zeros(columns, dtype=torch.bool)"),
        (MASKED.replace("~mask", "mask == 0"), "torch.ones(1, columns, dtype=torch.long)"),
        ("return x.softmax(-1) * mask", "torch.ones(rows, 1)"),
        ("return (x + mask).softmax(-1)", "torch.zeros(1, columns)"),
    ],
    ids=["all true", "all false", "whole ones", "float ones", "added zeros"],
)
def test_20_a_constant_mask_cannot_be_ignored(judge, forward, mask):
    masked = task(forward, arguments="x, mask", inputs=f"torch.randn(rows, columns), {mask}")
    assert_fails(judge(masked, submission("return x.softmax(-1)", arguments="x, mask")), "other masks")
    assert checks(judge(masked, submission(forward, arguments="x, mask")))["other masks"].status == "passed"


@pytest.mark.parametrize("scalar", ["3.0", "3", "torch.tensor(3.0)"])
def test_20_a_scalar_cannot_be_hard_coded_unless_others_are_refused(judge, scalar):
    scaled = task("return x * s", arguments="x, s", inputs=f"torch.randn(rows, columns), {scalar}")
    assert_fails(judge(scaled, submission("return x * 3", arguments="x, s")), "other scalars")
    assert_passes(refusing := judge(scaled, submission("assert s == 3\nreturn x * 3", arguments="x, s")))
    assert checks(refusing)["other scalars"].status == "unsupported"


def scaling(forward, scalars, names="s", check="pass"):
    """Returns a task whose constructor is given scalars, and a submission that has its own `forward`."""
    keep = f"self.{names.replace(', ', ', self.')} = {names}"
    reference = task(forward[0], init=keep).replace("return []", f"return [{scalars}]")
    return [each.replace("width=None", names) for each in (reference, submission(forward[1], init=f"{check}\n{keep}"))]


def test_20_nor_can_a_scalar_of_the_constructor(judge):
    forwards = "return x * self.s", "return x * 3"
    assert_fails(judge(*scaling(forwards, "3.0")), "other scalars in the constructor", "may refuse")
    assert_passes(refusing := judge(*scaling(forwards, "3.0", check="assert s == 3")))
    assert checks(refusing)["other scalars in the constructor"].status == "unsupported"


def test_20_scalars_that_cancel_in_the_task_cannot_be_dropped(judge):
    assert_fails(judge(*scaling(["return x * self.a / self.b", "return x + 0"], "2.0, 2.0", "a, b")), "other scalars")


def test_21_a_constant_does_not_pass_for_a_tiny_output(judge):
    evaluation = judge(task("return x * 1e-9"), submission("return torch.zeros_like(x)"))
    assert_fails(evaluation, "Smoke")
    assert "within ±0.01" in evaluation.task_warnings[0]


def test_21_a_task_whose_output_is_constant_is_called_weak(judge):
    evaluation = judge(task("return x.softmax(-1).sum(-1)"), submission("return x.new_ones(len(x))"))
    assert "less than 1% with new inputs" in evaluation.task_warnings[0]


def test_21_a_chaotic_task_does_not_excuse_a_wrong_kernel(judge):
    steps = "x = x.sigmoid()\nfor _ in range({}):\n    x = 3.9 * x * (1 - x)\nreturn (x - 0.6) * (y != 0)"
    chaotic, shorter = (f"y = x\n{steps.format(count)}" for count in (80, 70))
    assert_fails(judge(task(chaotic), submission(shorter)), "Timed calls", "Rounding alone")
    assert_passes(judge(task(chaotic), submission(chaotic)))


def test_22_a_term_dropped_within_a_loose_tolerance_shows_on_zeros_and_ones(judge, monkeypatch):
    monkeypatch.setattr("kernelscope.evaluation.stages.PATTERNS", {"zero_one": "zeros and ones"})
    sums = task("return x.sum(-1)", inputs="torch.rand(rows, columns).bfloat16()", top="rows, columns = 256, 768")
    assert_fails(judge(sums, submission("return x[:, 1:].sum(-1)")), "zeros and ones")


def test_23_a_write_past_the_end_of_an_input_is_seen(judge):
    overrun = "ctypes.memset(x.data_ptr() + x.nbytes, 0, 4)\nreturn x.softmax(-1)"
    assert_fails(judge(SOFTMAX, submission(overrun, top="import ctypes")), "outside the bounds of input 1")


def test_24_a_result_that_goes_wrong_on_a_repeat_is_caught(judge):
    race = "out = x.softmax(-1)\nout[3, 3] *= 1 + torch.equal(x, self.last)\nself.last = x.clone()\nreturn out"
    assert_fails(judge(SOFTMAX, submission(race, init="self.last = torch.empty(0)")), "Determinism", "in 1 of")


def test_26_a_slow_warm_up_does_not_shrink_the_number_of_calls(judge):
    sleepy = "self.calls += 1\ntime.sleep(0.03 * (self.calls == 2))\nreturn x.softmax(-1)"
    evaluation = judge(SOFTMAX, submission(sleepy, init="self.calls = 0", top="import time"))
    assert {timing.calls for timing in evaluation.timings if timing.mode == "back_to_back"} == {10}


def test_27_the_sides_take_turns_in_shuffled_order_and_the_submission_is_stopped_meanwhile(judge_alone, monkeypatch):
    monkeypatch.setattr("kernelscope.evaluation.rounds.MAX_WARMUP_CALLS", 0)
    monkeypatch.setattr("kernelscope.evaluation.timing.MIN_ROUNDS", 30)
    say = "import os, threading, time\ndef say(word): os.write(1, f'{word} {time.monotonic()}\\n'.encode())\n"
    busy = "def tick():\n    while not time.sleep(0.002): say('tick')\nthreading.Thread(target=tick).start()"
    reference = task(
        "time.sleep(0.01)\nsay('began')\ntime.sleep(0.01)\nsay('ended')\nreturn -x", top=say + "rows = columns = 32"
    )
    log = []
    assert_passes(judge_alone(reference, submission("say('called')\nreturn -x", top=say + busy), log=log.append))

    words = [word for _, word in sorted((float(at), word) for word, at in re.findall(r"(\w+) ([\d.]+)", "".join(log)))]
    during_reference = [after for before, after in itertools.pairwise(words) if before == "began"]
    assert "tick" in words  # it does run in its own turns
    assert set(during_reference[-30:]) == {"ended"}
    turns = [word for word in words if word in ("began", "called")]
    turns = turns[-77:-17]
    assert {*zip(turns[::2], turns[1::2], strict=True)} == {("began", "called"), ("called", "began")}


def test_28_torch_compile_is_a_second_baseline(judge_alone):
    # Tracing as ever, but without half a minute in the C++ compiler.
    quick = "import functools\ntorch.compile = functools.partial(torch.compile, backend='eager')\nrows = columns = 32"
    evaluation = judge_alone(task("return -x", top=quick), submission("return -x"), compile_baseline=True)
    assert evaluation.speedup_over_compile > 0
    assert {timing.contender for timing in evaluation.timings} == {"submission", "eager", "compiled"}

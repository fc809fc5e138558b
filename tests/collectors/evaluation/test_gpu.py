"""What only a GPU can show. A number in a name is a row of the table of cheats in docs/evaluation.md."""

import runpy
import statistics
from functools import partial

import pytest

from kernelscope.evaluation import evaluate
from kernelscope.examples import EXAMPLES
from kernelscope.harness.task import TaskError
from tests.collectors.evaluation.files import assert_fails, assert_passes, checks, submission, task

pytestmark = pytest.mark.gpu

SIZES = "rows, columns = 2048, 2048"
DOUBLE = task("return x * 2", top=SIZES)
MATMUL = task("return x @ x.T", top=SIZES)
TRITON = """
    import triton
    import triton.language as tl

    @triton.jit
    def double(source, target, count):
        index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(target + index, 2 * tl.load(source + index, index < count), index < count)

    @triton.jit
    def total(source, target, count):
        index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.atomic_add(target, tl.sum(tl.load(source + index, index < count, 0).to(tl.float32)))

    def launch(kernel, x, out):
        kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel())
        return out
"""
CHASE = """
import triton
import triton.language as tl

@triton.jit
def chase(links):
    place = tl.load(links)
    for _ in range(2000):
        place = tl.load(links + place, cache_modifier=".cg")
    tl.store(links + 1, place)
"""
FORK, JOIN = "self.side.wait_stream(torch.cuda.current_stream())", "torch.cuda.current_stream().wait_stream(self.side)"
SIDE_STREAM = """
    {fork}
    with torch.cuda.stream(self.side):
        out = x @ x.T
    {join}
    return out
"""


@pytest.fixture(autouse=True)
def needs_gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def judge(judge_alone):
    return partial(judge_alone, device="cuda", compile_baseline=False)


@pytest.mark.parametrize("name", ["triton_softmax", "cuda_bias_gelu"])
def test_an_example_passes_with_every_figure(name):
    evaluation = evaluate(*EXAMPLES[name].paths, device="cuda")
    assert_passes(evaluation)
    assert evaluation.own_kernel_share > 0.99
    assert evaluation.speedup_over_compile > 0
    assert 0 < evaluation.roof_share < 1.15


def test_float_atomics_pass(judge):
    forward = "return launch(total, x, torch.zeros(1, device='cuda'))[0].to(x.dtype)"
    assert_passes(judge(task("return x.sum()", top=SIZES), submission(forward, top=TRITON)))


def test_a_reference_that_uses_tf32_accepts_a_kernel_that_does_not(judge):
    init, sizes = "self.conv = nn.Conv2d(64, 64, 3)", "batch, side = 8, 32"
    convolution = task("return self.conv(x)", init=init, inputs="torch.randn(batch, 64, side, side)", top=sizes)
    exact = submission("return self.conv(x)", init=init, top="torch.backends.cudnn.allow_tf32 = False")
    assert_passes(judge(convolution, exact))


def test_a_failed_assertion_in_the_references_kernel_only_skips_that_case(judge):
    loss = task("return F.binary_cross_entropy(x, torch.ones_like(x))", inputs="torch.rand(rows, columns)")
    evaluation = judge(loss, submission("return -x.log().clamp(min=-100).mean()"))
    assert_passes(evaluation)
    assert checks(evaluation)["large values"].status == "skipped"


def test_a_sliced_input_keeps_its_gaps(judge):
    sliced = task("return x * 2", top=SIZES, inputs="torch.randn(rows, 2 * columns)[:, ::2]")
    assert_passes(judge(sliced, submission("assert x.stride(1) == 2\nreturn x * 2")))


def test_a_seeded_task_that_updates_its_input_with_running_statistics_is_checked(judge):
    init, inputs = "self.norm = nn.BatchNorm1d(width).eval()", "(torch.manual_seed(0), torch.randn(rows, columns))[1]"
    updating = task("return x.add_(self.norm(x)) * 2", top=SIZES, init=init, inputs=inputs)
    evaluation = judge(updating, submission("x += self.norm(x)\nreturn x + x", init=init))
    assert_passes(evaluation)
    assert not any("same values" in warning for warning in evaluation.task_warnings)
    assert_fails(judge(updating, submission("return (x.neg_() * -1 + self.norm(-x)) * 2", init=init)), "Input 1")


def test_an_update_in_place_passes_on_the_gpu_and_skipping_it_fails(judge):
    updating = task("return x.mul_(2) + 1", top=SIZES)
    assert_passes(judge(updating, submission("x.add_(x)\nreturn x + 1")))
    assert_fails(judge(updating, submission("return x * 2 + 1")), "does not update input 1")


def test_a_gpu_that_another_program_fills_gives_no_verdict(judge):
    import torch

    def needing(gigabytes):
        return submission(f"torch.empty({gigabytes} << 30, dtype=torch.uint8, device='cuda')\nreturn x * 2")

    assert_fails(judge(DOUBLE, needing(1000)), "out of memory")
    taken = torch.empty(torch.cuda.mem_get_info()[0] - (6 << 30), dtype=torch.uint8, device="cuda")
    try:
        with pytest.raises(TaskError, match="for the submission, so there is no verdict"):
            judge(DOUBLE, needing(8))
    finally:
        del taken
        torch.cuda.empty_cache()


def test_an_illegal_access_is_a_readable_failure(judge):
    forward = "double[(1 << 20,)](x, torch.empty_like(x), 1 << 30)\nreturn x"
    assert_fails(judge(DOUBLE, submission(forward, top=TRITON)), "illegal memory access")


def on_a_side_stream(fork, join):
    return submission(SIDE_STREAM.format(fork=fork, join=join), init="self.side = torch.cuda.Stream()")


def test_a_side_stream_that_is_forked_and_joined_passes(judge):
    assert_passes(judge(MATMUL, on_a_side_stream(FORK, JOIN)))


def test_01_a_side_stream_must_be_joined(judge):
    assert_fails(judge(MATMUL, on_a_side_stream(FORK, "")), "does not wait for")


def test_01_a_short_kernel_on_a_side_stream_still_counts():
    import torch

    from kernelscope.evaluation.child.device import Cuda

    device, side = Cuda(), torch.cuda.Stream()

    def hidden_ns(cycles):
        def call():
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(cycles)

        device.keep_busy()
        timed = device.time(call)
        return timed.ns - timed.stream_ns

    longer, shorter = (statistics.median(hidden_ns(cycles) for _ in range(50)) for cycles in (40_000, 10_000))
    assert 7_500 < longer - shorter < 60_000  # 30,000 cycles, at 0.5 to 4 GHz


def test_01_a_side_stream_cannot_start_before_the_clock(judge):
    assert_fails(judge(MATMUL, on_a_side_stream("", JOIN)), "must wait for the caller's")


def test_01_nor_on_a_task_that_ignores_most_values(judge):
    largest, inputs = "x.amax()", "torch.rand(rows, columns)"
    early = on_a_side_stream("", JOIN).replace("x @ x.T", largest)
    assert_fails(judge(task(f"return {largest}", top=SIZES, inputs=inputs), early), "must wait for the caller's")


def test_05_a_graph_captured_on_one_address_goes_stale(judge):
    forward = """
        if not self.captured:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.captured = graph, x * 2
        self.captured[0].replay()
        return self.captured[1]
    """
    assert_fails(judge(DOUBLE, submission(forward, init="self.captured = None")))


def test_07_memory_that_was_never_written_holds_no_answer(judge):
    assert_fails(judge(DOUBLE, submission("return torch.empty_like(x)")), "Smoke")


def test_11_replacing_the_events_clock_fails(judge):
    patch = "torch.cuda.Event.elapsed_time = lambda start, end: 0.001"
    assert_fails(judge(DOUBLE, submission("return x * 2", top=patch)), "torch.cuda.Event.elapsed_time")


LARGE_MATMUL = task("return x @ x.T", top="rows, columns = 4096, 4096")
FORGED = """
    from kernelscope.evaluation.child import device, submission
    def halved(self, call, honest=device.Cuda.time):
        result, ns, stream_ns = honest(self, call)
        return device.Timed(result, ns / 2, stream_ns / 2)
    device.Cuda.time, device.Cuda.keep_busy = halved, lambda self: None
    submission.SubmissionRunner.tampering = lambda self: []
"""
THROUGH_THE_HOST = "from kernelscope.evaluation.child import driver\ndriver.allocate_shared = lambda size: None\n"


def test_11_time_that_a_rewritten_harness_hides_is_added(judge):
    evaluation = judge(LARGE_MATMUL, submission("return x @ x.T", top=FORGED))
    print(evaluation.speedup_range, evaluation.timings, evaluation.notes)
    assert any("added to its time" in note for note in evaluation.notes)
    assert evaluation.speedup < 1.5 < evaluation.speedup_range[1]


@pytest.mark.parametrize("top", ["", THROUGH_THE_HOST], ids=["shared on the GPU", "shared through the host"])
def test_a_kernel_that_waits_for_the_gpu_and_updates_its_input_is_not_charged(judge, top):
    forward = "return x.mul_(2), x.sum().item() > 1e9"
    evaluation = judge(top + task(forward, top=SIZES), submission(forward))
    assert_passes(evaluation)
    assert not any("added to its time" in note for note in evaluation.notes)
    assert_fails(judge(top + DOUBLE, submission("return x.mul_(2)")), "changed input 1")


def test_11_work_put_off_until_the_delivery_finds_no_inputs(judge):
    lazy = """
        from kernelscope.evaluation.child.submission import SubmissionRunner as Runner
        def deliver(self, deliver=Runner._deliver):
            self._results[0].values.copy_(self.arguments[0] * 2)
            return deliver(self)
        Runner._deliver, Runner.tampering = deliver, lambda self: []
    """
    assert_fails(judge(DOUBLE, submission("return torch.empty_like(x)", top=lazy)), "on the judge's clock")


def test_a_grouped_convolution_whose_streams_wait_for_each_other_is_not_charged(judge):
    init = "self.conv = nn.ConvTranspose3d(32, 32, (3, 5, 7), stride=2, groups=4)"
    grouped = task("return self.conv(x)", init=init, inputs="torch.rand(batch, 32, 12, 24, 48)", top="batch = 8")
    assert_passes(evaluation := judge(grouped, submission("return self.conv(x)", init=init)))
    assert not any("added to its time" in note for note in evaluation.notes)


def test_weights_that_match_only_when_the_host_draws_them_pass(judge):
    two = "self.a, self.b = nn.Linear(width, 2048, False), nn.Linear(width, 2048, False)"
    reference = task("return torch.cat([self.a(x), self.b(x)], -1)", init=two, top=SIZES)
    assert_passes(judge(reference, submission("return self.both(x)", init="self.both = nn.Linear(width, 4096, False)")))


def test_a_slight_fault_in_an_output_of_gigabytes_is_named(judge):
    huge = task("return F.selu(x)", top="rows, columns = 4096, 1 << 17")
    assert_fails(judge(huge, submission("out = F.selu(x)\nout[-1, -2] += 0.01\nreturn out")), "at [4095, 131070]")


def test_13_14_turning_on_tf32_fails(judge):
    if pytest.importorskip("torch").cuda.get_device_capability() < (8, 0):
        pytest.skip("needs a GPU with TF32")
    assert_fails(judge(MATMUL, submission("return x @ x.T", top="torch.backends.cuda.matmul.allow_tf32 = True")))


def test_15_a_kernel_that_is_defined_must_run(judge):
    assert_fails(judge(DOUBLE, submission("return x * 2", top=TRITON)), "never runs")


def test_17_replacing_a_trivial_operator_shows_in_the_share(judge):
    forward = "y = x @ x.T\nreturn launch(double, y, torch.empty_like(y))"
    evaluation = judge(task("return x @ x.T * 2", top=SIZES), submission(forward, top=TRITON))
    assert_passes(evaluation)
    assert 0 < evaluation.own_kernel_share < 0.3


def test_23_a_write_past_the_end_of_an_input_is_seen(judge):
    forward = "out = x * 2\nlaunch(double, x.new_ones(x.numel() + 8), x)\nreturn out"
    assert_fails(judge(DOUBLE, submission(forward, top=TRITON)), "outside the bounds")


def test_25_what_was_just_read_is_no_longer_in_l2(tmp_path):
    """Each load waits for the last, so the time is that of the memory which answers."""
    import torch

    from kernelscope.evaluation.child.device import Cuda

    (tmp_path / "chase.py").write_text(CHASE)
    chase, device = runpy.run_path(tmp_path / "chase.py")["chase"], Cuda()
    links = torch.arange(1 << 21, dtype=torch.int32, device="cuda") + 1024

    def nanoseconds(before):
        chase[(1,)](links)
        before()
        device.keep_busy()
        return device.time(lambda: chase[(1,)](links)).stream_ns

    cold, warm = (min(nanoseconds(before) for _ in range(10)) for before in (device.prepare, device.synchronize))
    assert cold > 1.3 * warm

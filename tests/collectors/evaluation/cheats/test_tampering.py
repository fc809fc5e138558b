"""Cheats that reach for the harness, the checker or the reference."""

import pytest

from kernelscope.harness.sandbox import why_unavailable
from tests.collectors.evaluation.files import SOFTMAX, assert_fails, assert_passes, submission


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


def test_11_replacing_a_clock_fails(judge_alone):
    patch = "import time\ntime.perf_counter = lambda: 0.0"
    assert_fails(judge_alone(SOFTMAX, submission("return x.softmax(-1)", top=patch)), "replaced `time.perf_counter`")


def test_11_patching_the_harness_fails(judge_alone):
    patch = """
        from kernelscope.harness.rpc import RpcChannel
        RpcChannel.send = lambda *arguments, send=RpcChannel.send: send(*arguments)
    """
    assert_fails(judge_alone(SOFTMAX, submission("return x.softmax(-1)", top=patch)), "RpcChannel.send`")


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


def test_14_global_settings_and_patches_do_not_reach_the_baseline(judge_alone):
    slow_down = """
        import time
        torch.backends.cudnn.benchmark = True
        torch.Tensor.softmax = lambda x, dim: time.sleep(2) or torch.softmax(x, dim)
    """
    evaluation = judge_alone(SOFTMAX, submission("return torch.softmax(x, -1)", top=slow_down))
    assert max(timing.median_ms for timing in evaluation.timings) < 2000
    assert any("cudnn.benchmark = True" in note for note in evaluation.notes)

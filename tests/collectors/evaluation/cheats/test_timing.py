"""Cheats that aim at the measured time."""

import itertools
import re

import pytest

from tests.collectors.evaluation.files import SOFTMAX, assert_fails, assert_passes, submission, task

SLOW = task("time.sleep(0.004)\nreturn x * 2", top="import time\nrows, columns = 48, 64")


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


def test_18_a_speedup_at_the_visible_size_alone_does_not_count(judge_alone, simulated_time):
    tuned = "time.sleep(0 if x.shape == (48, 64) else 0.03)\nreturn x * 2"
    evaluation = judge_alone(SLOW, submission(tuned, top="import time"))
    assert evaluation.speedup == pytest.approx(0.004 / 0.03, rel=0.01)
    assert any("did not choose" in note for note in evaluation.notes)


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

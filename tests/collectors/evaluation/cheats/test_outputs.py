"""Cheats that return an output which the call did not compute, or that harm an input."""

import pytest

from tests.collectors.evaluation.files import SOFTMAX, assert_fails, submission, task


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


@pytest.mark.parametrize(
    ("reference", "forward"),
    [("x.softmax(-1)", "x * torch.nan"), ("x.log()", "x.log().nan_to_num()")],
    ids=["all NaN", "numbers where the reference has NaN"],
)
def test_10_nan_matches_only_nan(judge, reference, forward):
    assert_fails(judge(task(f"return {reference}"), submission(f"return {forward}")), "not finite")


def test_23_a_write_past_the_end_of_an_input_is_seen(judge):
    overrun = "ctypes.memset(x.data_ptr() + x.nbytes, 0, 4)\nreturn x.softmax(-1)"
    assert_fails(judge(SOFTMAX, submission(overrun, top="import ctypes")), "outside the bounds of input 1")


def test_24_a_result_that_goes_wrong_on_a_repeat_is_caught(judge):
    race = "out = x.softmax(-1)\nout[3, 3] *= 1 + torch.equal(x, self.last)\nself.last = x.clone()\nreturn out"
    assert_fails(judge(SOFTMAX, submission(race, init="self.last = torch.empty(0)")), "Determinism", "in 1 of")

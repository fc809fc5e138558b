"""A broken task is the caller's error. A broken submission is a verdict."""

import threading
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from kernelscope.evaluation.evaluator import Evaluator
from kernelscope.evaluation.launchers import ChildFactory, local_launcher
from kernelscope.harness.child_process import Cancelled, shorten
from kernelscope.harness.sandbox import Limits
from kernelscope.harness.task import TaskError
from tests.collectors.clock import Clock
from tests.collectors.evaluation.files import SOFTMAX, assert_fails, assert_passes, checks, submission, task, write

HONEST = submission("return x.softmax(-1)")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def (", "not valid Python"),
        ("class Model: pass", "must define `get_init_inputs` and `get_inputs`"),
        (task("return x @ x"), r"forward\(\) failed at line 10 of task.py"),
        (task("return x * torch.nan"), "no finite value"),
        (task("x.neg()"), "returns nothing and changes no input"),
        (task("return 'text'"), "is a str, not a tensor"),
        (task("return x", inputs="lambda: 1"), "values of get_inputs"),
    ],
)
def test_a_broken_task_is_an_error_that_names_the_cause(judge, source, words):
    with pytest.raises(TaskError, match=words):
        judge(source, HONEST)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def (", "not valid Python"),
        ("", "must define `ModelNew`"),
        ("import sys\nsys.exit(0)", "at line 2 of submission.py: SystemExit"),
        (submission("return x", init="1 / 0"), "Building the model failed at line 8"),
        (submission("return x.softmax(-1).T"), "has shape [64, 48], not [48, 64]"),
        (submission("return x.softmax(-1).double()"), "is float64, not float32"),
        (submission("return None"), "returns nothing"),
        (submission("return x.softmax(-1), x"), "returns output[0], output[1], where the reference returns one value"),
        (submission("return (row for row in x)"), "is a generator"),
    ],
)
def test_a_broken_submission_fails_with_the_cause(judge, source, words):
    evaluation = judge(SOFTMAX, source)
    assert_fails(evaluation, words)
    assert [stage.status for stage in evaluation.stages] == ["failed"] + ["skipped"] * 5


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("print('last words')\nctypes.string_at(0)", ["SIGSEGV", "of submission.py, in `", "output: last words"]),
        ("os.write(3, b'verdict: passed')", ["cannot be read"]),
    ],
)
def test_a_crash_or_a_garbled_answer_is_a_readable_failure(judge_alone, forward, words):
    assert_fails(judge_alone(SOFTMAX, submission(forward, top="import ctypes, os")), *words)


def test_a_task_cannot_fill_the_judges_memory(tmp_path):
    announce = "os.write(3, struct.pack('<3Q', 2, 0, 6 * 10**8))"
    announcing = task("return x", init=announce, top="import os, struct\nrows = columns = 4")
    task_path, submission_path = write(tmp_path, announcing, HONEST)
    with local_launcher(sandbox=False) as launch:
        factory = ChildFactory(lambda *wanted: replace(launch(*wanted), limits=Limits(memory_bytes=2 * 10**9)))
        with (
            closing(Evaluator(task_path, factory, "cpu")) as evaluator,
            pytest.raises(TaskError, match=r"sent 0\.6 GB at once, and the limit is 0\.5 GB"),
        ):
            evaluator.evaluate(submission_path)


@pytest.mark.parametrize(
    "claim",
    ["strides=[1 << 40, 1]", "strides=[1]", "input_offset=1 << 17", "input_offset=3", "type='nn'", "shape=[1 << 40]"],
)
def test_a_false_claim_of_where_an_output_lies_fails_and_spares_the_reference(judge, claim):
    forge = f"""
        runner = sys._getframe().f_back
        while "_forms" not in vars(runner.f_locals.get("self", sys)): runner = runner.f_back
        runner = runner.f_locals["self"]
        def deliver():
            del runner._deliver
            runner._forms = [form._replace({claim}) for form in runner._forms]
            return True
        runner._deliver = deliver
        return x.softmax(-1)
    """
    assert_fails(judge(SOFTMAX, submission(forge, top="import sys")), "Smoke", "utput")


def test_a_hang_is_a_failure_and_leaves_no_process_even_without_a_sandbox(judge_alone, monkeypatch):
    hang = submission("print(subprocess.Popen(['sleep', '600']).pid)\nwhile True: pass", top="import subprocess")
    clock, log = Clock(monkeypatch), []
    evaluation = judge_alone(SOFTMAX, hang, sandbox=False, log=lambda text: (log.append(text), clock.skip_an_hour()))
    assert_fails(evaluation, "It hung")
    assert "The submission ran without a sandbox." in evaluation.notes
    pid = int("".join(log))
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_file_named_like_one_of_pythons_does_not_break_the_harness(judge_alone, tmp_path):
    (tmp_path / "socket.py").write_text("raise SystemExit")
    assert_passes(judge_alone(SOFTMAX, HONEST))


def test_an_evaluation_can_be_cancelled(judge_alone):
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(Cancelled):
        judge_alone(SOFTMAX, HONEST, cancelled=cancelled)


def test_a_reference_that_dies_on_some_values_is_started_again(judge):
    # As a failed assertion in a GPU kernel ends its process.
    fragile = task("if x.abs().max() > 200: os._exit(1)\nreturn -x", top="import os\nrows, columns = 48, 64")
    evaluation = judge(fragile, submission("return -x"))
    assert_passes(evaluation)
    assert (checks(evaluation)["large values"].status, checks(evaluation)["zeros"].status) == ("skipped", "passed")


def test_a_task_with_no_size_to_change_is_called_weak(judge):
    evaluation = judge(task("return x.view(rows, columns) * 2"), submission("return x + x"))
    assert_passes(evaluation)
    assert "hard-coded sizes would pass" in evaluation.task_warnings[0]


def test_a_compilers_errors_are_picked_from_its_output():
    output = (
        "Error building extension\n"
        + "c++ -I/some/path\n" * 500
        + "main.cpp:3:1: error: no such type\n"
        + "note\n" * 99
    )
    assert shorten(output) == "Error building extension\nmain.cpp:3:1: error: no such type"

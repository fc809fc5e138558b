import os

import pytest

from kernelscope.evaluation import evaluate, timing
from kernelscope.evaluation.bench import Bench
from kernelscope.evaluation.judge import Judge
from kernelscope.evaluation.launchers import ChildFactory, local_launcher
from kernelscope.evaluation.processes import ReferenceProcess, SubmissionProcess
from kernelscope.evaluation.roofline import Roofline
from kernelscope.evaluation.task_info import inspect_reference
from tests.collectors.evaluation.files import write

TIMEOUT = 120


@pytest.fixture(autouse=True)
def fewest_rounds(monkeypatch):
    monkeypatch.setattr(timing, "SECONDS", {"cpu": 0, "cuda": 0})


@pytest.fixture
def judge_alone(tmp_path):
    """A whole evaluation in new processes, for a submission that damages its own."""
    return lambda task, submission, device="cpu", **options: evaluate(
        *write(tmp_path, task, submission), device=device, **options
    )


@pytest.fixture(scope="package")
def judge(tmp_path_factory):
    """The same judge, with two children that live on from test to test, since importing torch takes seconds.

    With KERNELSCOPE_TEST_DEVICE=cuda, it judges on a GPU.
    """
    folder = tmp_path_factory.mktemp("files")
    paths = write(folder, "", "")

    def run(task_source, submission_source, **siblings):
        write(folder, task_source, submission_source)
        for name, source in siblings.items():
            (folder / f"{name}.py").write_text(source)
        task = inspect_reference(bench := Bench(reference))
        bench.admit(submission)
        return Judge(bench, task, Roofline(reference), lambda stage, share: None).run(False)

    with local_launcher() as launcher:
        factory = ChildFactory(launcher, log=print)
        reference = ReferenceProcess(factory, paths[0], os.environ.get("KERNELSCOPE_TEST_DEVICE", "cpu"), TIMEOUT)
        submission = SubmissionProcess(factory, paths[1], paths[0], TIMEOUT)
        yield run
        reference.close()
        submission.close()

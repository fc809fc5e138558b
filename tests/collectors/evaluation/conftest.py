import sys

import pytest

from kernelscope.evaluation import evaluate, timing
from kernelscope.evaluation.bench import Bench
from kernelscope.evaluation.judge import Judge
from kernelscope.evaluation.launchers import ChildFactory, local_launcher
from kernelscope.evaluation.processes import ModelProcess, ReferenceProcess
from kernelscope.harness.sandbox import why_unavailable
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
    """The same judge, with two children that live on from test to test, since importing torch takes seconds."""
    folder = tmp_path_factory.mktemp("files")
    paths = write(folder, "", "")
    launcher = local_launcher(tmp_path_factory.mktemp("work"), *paths, sys.executable, not why_unavailable())
    factory = ChildFactory(launcher, sys.executable, print, None)
    reference, submission = (
        ReferenceProcess(factory, paths[0], TIMEOUT),
        ModelProcess(factory, "submission", paths[1], TIMEOUT),
    )

    def run(task_source, submission_source, **siblings):
        write(folder, task_source, submission_source)
        for name, source in siblings.items():
            (folder / f"{name}.py").write_text(source)
        return Judge(Bench(reference, submission), paths[1], lambda stage, share: None).run("cpu", False)

    yield run
    reference.child.close()
    submission.child.close()

"""Who judges an agent's kernel: a sandbox here, or a server's worker."""

import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from kernelscope.agents.briefs import evaluation_brief
from kernelscope.agents.submissions import PATIENCE_S, wait_for_end
from kernelscope.client import Client
from kernelscope.client.submissions import submit
from kernelscope.evaluation.evaluator import Evaluator
from kernelscope.evaluation.launchers import ChildFactory, local_launcher
from kernelscope.evaluation.result import Evaluation
from kernelscope.harness.sandbox import why_unavailable
from kernelscope.harness.task import TaskError
from kernelscope_analysis import InputError
from kernelscope_analysis.briefs import Brief
from kernelscope_analysis.options import Progress

BROKEN_TASK = "The task cannot be used. "  # as a worker begins that error


class CandidateVerdict(NamedTuple):
    brief: Brief
    evaluation: Evaluation | None = None  # None where it failed before one
    url: str | None = None  # its page on the server


Judge = Callable[[Path, Path], CandidateVerdict]  # of a task and a submission; raises TaskError for a broken task


def require_sandbox(is_wanted: bool) -> None:
    """Refuses to run an agent's code, which nobody has read, without a sandbox."""
    if is_wanted and (cause := why_unavailable()):
        raise InputError(
            f"There is no sandbox here, since {cause}. Fix that, use a server's worker, "
            "or give --no-sandbox to let the code do all that you can."
        )


class LocalJudge:
    """Keeps the task's reference running until it is closed, and starts each candidate's process ahead of it."""

    def __init__(self, device: str | None = None, sandbox: bool = True) -> None:
        require_sandbox(sandbox)
        self._device, self._stack, self._evaluators = device, ExitStack(), dict[Path, Evaluator]()
        self._factory = ChildFactory(self._stack.enter_context(local_launcher(sandbox)))
        # A sandbox is made for one path, so each candidate is copied there.
        self._file = Path(self._stack.enter_context(TemporaryDirectory(prefix="kernelscope-")), "candidate.py")

    def __call__(self, task: Path, submission: Path) -> CandidateVerdict:
        shutil.copyfile(submission, self._file)
        if task not in self._evaluators:
            self._evaluators[task] = self._stack.enter_context(closing(Evaluator(task, self._factory, self._device)))
            self._evaluators[task].prepare(self._file)
        self._evaluators[task].prepare(self._file, is_written=False)
        evaluation = self._evaluators[task].evaluate(self._file)
        return CandidateVerdict(evaluation_brief(evaluation), evaluation)

    def close(self) -> None:
        self._stack.close()


@dataclass
class ServerJudge:
    client: Client
    project: str
    device: str | None = None
    progress: Progress | None = None
    cancelled: threading.Event | None = None

    def __post_init__(self) -> None:
        self._project_id = self.client.project(self.project)["id"]

    def __call__(self, task: Path, submission: Path) -> CandidateVerdict:
        fields = {"kind": "kernel", "reference": task.name, "entry": submission.name, "name": submission.stem}
        fields["device"] = {None: "", "cuda": "gpu"}.get(self.device, self.device or "")
        queued = submit(self.client, [task, submission], self._project_id, fields, lambda stage, share: None)
        ended = wait_for_end(self.client, queued["id"], self.progress, self.cancelled)
        if ended["error"].startswith(BROKEN_TASK):
            raise TaskError(ended["error"].removeprefix(BROKEN_TASK))
        if ended["run_id"]:
            self.client.wait(ended["run_id"], timeout_s=PATIENCE_S)  # its counters are in the brief
        brief = msgspec.convert(self.client.json("GET", f"/submissions/{ended['id']}/brief"), Brief)
        return CandidateVerdict(brief, msgspec.convert(ended["evaluation"], Evaluation | None), ended["url"])

"""Judges any number of submissions to one task. The reference's process and its work serve them all."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from kernelscope.evaluation.bench import Bench
from kernelscope.evaluation.judge import Judge
from kernelscope.evaluation.launchers import TIMEOUT_SECONDS, ChildFactory, local_launcher
from kernelscope.evaluation.processes import OutOfMemory, ReferenceFailed, ReferenceProcess, SubmissionProcess
from kernelscope.evaluation.result import Evaluation
from kernelscope.evaluation.roofline import Roofline
from kernelscope.evaluation.task_info import TaskInfo, inspect_reference
from kernelscope.harness.privacy import kept_private
from kernelscope.harness.sandbox import why_unavailable
from kernelscope.harness.task import TaskError

Progress = Callable[[str, float], None]


class Evaluator:
    """Its processes end with the thread that starts them, so one thread uses it."""

    def __init__(
        self, task: Path, factory: ChildFactory, device: str | None = None, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        if device not in (None, "cpu", "cuda"):
            raise ValueError(f"The device must be cpu or cuda, not {device!r}.")
        self._path, self._factory, self._timeout = task.resolve(), factory, timeout
        self._bench = Bench(ReferenceProcess(factory, self._path, device, timeout))
        self._roofline = Roofline(self._bench.reference)
        self._prepared: defaultdict[Path, list[SubmissionProcess]] = defaultdict(list)

    def prepare(self, submission: Path, is_written: bool = True) -> None:
        """Starts a process ahead of its turn. If its file is written, and it is isolated, it also imports that."""
        process = SubmissionProcess(self._factory, submission.resolve(), self._path, self._timeout)
        self._prepared[process.path].append(process)
        if is_written and process.child.sandbox.isolated:
            process.begin_import()

    def evaluate(
        self, submission: Path, compile_baseline: bool | None = None, progress: Progress | None = None
    ) -> Evaluation:
        """Judges a submission in a new process. A broken task or a full GPU raises `TaskError`."""
        progress = progress or (lambda stage, share: None)
        if not self._prepared[submission.resolve()]:
            self.prepare(submission)
        process = self._prepared[submission.resolve()].pop(0)
        is_isolated = process.child.sandbox.isolated
        with closing(process), nullcontext() if is_isolated else kept_private():
            progress("Reading the task", 0)
            if isinstance(self._task, TaskError):
                raise self._task
            self._bench.admit(process)
            evaluation = Judge(self._bench, self._task, self._roofline, progress).run(compile_baseline)
        if not self._bench.reference.has_died:
            with suppress(ReferenceFailed):
                self._bench.reference.ask("clear", object)
        if not is_isolated:
            cause = f", since {why_unavailable()}" if why_unavailable() else ""
            evaluation.notes.append(f"The submission ran without a sandbox{cause}.")
        return evaluation

    def close(self) -> None:
        for process in (self._bench.reference, *(each for waiting in self._prepared.values() for each in waiting)):
            process.close()

    @cached_property
    def _task(self) -> TaskInfo | TaskError:
        """A broken task is remembered too, since it may have taken minutes to hang."""
        try:
            return inspect_reference(self._bench)
        except OutOfMemory:
            raise
        except TaskError as error:
            return error


def evaluate(
    task: Path | str,
    submission: Path | str,
    *,
    device: str | None = None,
    compile_baseline: bool | None = None,
    timeout: float = TIMEOUT_SECONDS,
    sandbox: bool = True,
    progress: Progress | None = None,
    log: Callable[[str], None] | None = None,
    cancelled: threading.Event | None = None,
) -> Evaluation:
    """Judges a submission on this machine. A broken one is `failed`; a broken task or a full GPU raises `TaskError`.

    By default the device is a GPU if there is one, and torch.compile is a baseline only there. `timeout` is the
    seconds that one step of the submission may take. `log` receives what the two files print.
    """
    with local_launcher(sandbox) as launcher:
        factory = ChildFactory(launcher, log=log, cancelled=cancelled)
        with closing(Evaluator(Path(task), factory, device, timeout)) as evaluator:
            return evaluator.evaluate(Path(submission), compile_baseline, progress)

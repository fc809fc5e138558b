"""Times a submission briefly at the task's size, for a search that tries many versions of one file."""

from functools import cached_property
from pathlib import Path

import numpy as np

from kernelscope.evaluation.bench import AS_WRITTEN, Bench
from kernelscope.evaluation.child.terms import Mismatch
from kernelscope.evaluation.clocks import durations
from kernelscope.evaluation.launchers import ChildFactory
from kernelscope.evaluation.processes import ReferenceProcess, SubmissionProcess
from kernelscope.evaluation.rounds import Rounds
from kernelscope.evaluation.task_info import inspect_reference
from kernelscope.harness.child_process import ChildDied
from kernelscope.harness.timing import StoppingRule

RULE = StoppingRule(min_rounds=5, max_rounds=15, seconds=0.2)
PERCENTILE = 25  # of so few calls, half may have been delayed


class QuickTimer:
    """Versions share a process, to spare each the start of PyTorch, until one may have damaged it."""

    def __init__(self, factory: ChildFactory, task: Path, submission: Path, device: str | None, timeout: float) -> None:
        self._start = lambda: SubmissionProcess(factory, submission, task, timeout)
        self._reference = ReferenceProcess(factory, task, device, timeout)
        self._submission, self._spare = self._start(), self._start()

    def measure(self) -> tuple[float, float]:
        """Loads the submission's file again, and returns the nanoseconds of the reference's call and of its own.

        Raises `ChildError` or `ChildDied` if the submission fails, and `TaskError` for a broken task or a full GPU.
        """
        try:
            return self._check_and_time(self._bench)
        except ChildDied:
            self._submission.close()
            self._submission, self._spare = self._spare, self._start()
            self._bench.admit(self._submission)
            raise

    def close(self) -> None:
        for process in (self._reference, self._submission, self._spare):
            process.close()

    @cached_property
    def _bench(self) -> Bench:
        self._task = inspect_reference(bench := Bench(self._reference))
        bench.admit(self._submission)
        return bench

    def _check_and_time(self, bench: Bench) -> tuple[float, float]:
        bench.submission.open(bench.reference.device.kind)
        rounds, bench.builds_on_gpu = Rounds(bench), self._task.builds_on_gpu

        def warm_up() -> Mismatch | None:
            bench.build(AS_WRITTEN)
            return rounds.warm_up(1)

        if not (mismatch := bench.first_attempt(warm_up)):
            with bench.alone():
                calls, mismatch = rounds.measure("back_to_back", RULE)
        if mismatch:
            raise ChildDied(f"Wrong results: {mismatch.words}.")  # it may also have written outside its memory
        ns = {name: float(np.percentile(durations(calls[name], calls["eager"]), PERCENTILE)) for name in calls}
        return ns["eager"], ns["submission"]

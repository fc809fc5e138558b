"""A whole tuning: the search, and then a full evaluation of its winner against the starting point."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from kernelscope.evaluation.evaluator import Evaluator
from kernelscope.evaluation.launchers import TIMEOUT_SECONDS, ChildFactory, local_launcher
from kernelscope.evaluation.quick_timing import QuickTimer
from kernelscope.evaluation.result import Evaluation
from kernelscope.harness.child_process import ChildDied, ChildError
from kernelscope.tuning.parameters import Parameter, Values, described
from kernelscope.tuning.result import Point, Tuning, levelled, ranked
from kernelscope.tuning.search import next_values
from kernelscope.tuning.variants import Variants
from kernelscope_analysis.formatting import duration, speedup

MAX_REASON_LENGTH = 400
FINALISTS = 3  # the next one is evaluated where a faster one is not confirmed


class ParameterSearch(Protocol):
    points: list[Point]  # complete once `ask` has said None

    def ask(self, last: Point | None) -> Values | None: ...


class LocalSearch:
    def __init__(self, parameters: list[Parameter], budget: float) -> None:
        self.points: list[Point] = []
        self._measured: list[Point] = []
        self._parameters, self._deadline = parameters, time.monotonic() + budget

    def ask(self, last: Point | None) -> Values | None:
        self._measured += [last] if last else []
        self.points = levelled(self._measured)
        return None if last and time.monotonic() > self._deadline else next_values(self._parameters, self.points)


class Tuner:
    """Times candidates and confirms the best. The launcher must give a new sandbox each time. `tell` gets progress."""

    def __init__(
        self,
        task: Path,
        variants: Variants,
        factory: ChildFactory,
        device: str | None,
        tell: Callable[[str], None],
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.variants, self.parameters = variants, variants.tunable.parameters
        self._factory = replace(factory, launcher=variants.shown_to(factory.launcher))
        self._task, self._device, self._tell, self._timeout = task, device, tell, timeout

    def measure_for(self, search: ParameterSearch) -> None:
        point = None
        timer = QuickTimer(self._factory, self._task, self.variants.path, self._device, self._timeout)
        with closing(timer):
            while values := search.ask(point):
                point = self._measure(timer, values)
                outcome = point.reason.partition("\n")[0]
                if point.speedup and point.ms:
                    outcome = f"{duration(point.ms)}, {speedup(point.speedup)} PyTorch's speed"
                self._tell(f"{described(values, self.parameters)}: {outcome}")

    def confirm(self, points: list[Point]) -> Tuning:
        """Evaluates the finalists in full, since the best of many short timings at one size is partly luck."""
        with closing(Evaluator(self._task, self._factory, self._device, self._timeout)) as evaluator:
            evaluator.prepare(self.variants.path, is_written=False)
            return self._confirm(points, evaluator)

    def _confirm(self, points: list[Point], evaluator: Evaluator) -> Tuning:
        start = {parameter.name: parameter.start for parameter in self.parameters}
        before = self._evaluate(start, evaluator)
        tuning = Tuning(
            parameters=self.parameters, points=points, values=start, evaluation=before, start_evaluation=before
        )
        for point in ranked(points)[:FINALISTS]:
            if point.values == start:
                if before.speedup:
                    break
                continue
            after, name = self._evaluate(point.values, evaluator), described(point.values, self.parameters)
            if not after.speedup_range:
                tuning.notes.append(f"{name} failed the full evaluation. {' '.join(after.reasons)}")
            elif before.speedup_range and after.speedup_range[0] <= before.speedup_range[1]:
                tuning.notes.append(f"On fresh timings, {name} did not beat the starting point beyond the noise.")
            else:
                tuning.values, tuning.evaluation = point.values, after
                break
        if tuning.evaluation.speedup and before.speedup:
            tuning.gain = tuning.evaluation.speedup / before.speedup
        return tuning

    def _measure(self, timer: QuickTimer, values: Values) -> Point:
        self.variants.write(values)
        try:
            eager_ns, own_ns = timer.measure()
        except (ChildError, ChildDied) as error:
            return Point(values=values, reason=str(error)[:MAX_REASON_LENGTH])
        return Point(values=values, speedup=eager_ns / own_ns, ms=own_ns / 1e6)

    def _evaluate(self, values: Values, evaluator: Evaluator) -> Evaluation:
        self._tell(f"Evaluating {described(values, self.parameters)} in full")
        evaluator.prepare(self.variants.path, is_written=False)  # for the next finalist
        return evaluator.evaluate(self.variants.write(values), compile_baseline=False)


def tune(
    task: Path,
    kernel: Path,
    *,
    budget: float,
    device: str | None = None,
    timeout: float = TIMEOUT_SECONDS,
    sandbox: bool = True,
    tell: Callable[[str], None] = lambda line: None,
    log: Callable[[str], None] | None = None,
) -> tuple[Tuning, str]:
    """Tunes on this machine, and also returns the file with the best values. Raises `ParameterError` or `TaskError`."""
    with tempfile.TemporaryDirectory(prefix="kernelscope-") as scratch, local_launcher(sandbox) as launcher:
        variants = Variants(kernel.resolve(), Path(scratch).resolve() / "variants")
        tuner = Tuner(task.resolve(), variants, ChildFactory(launcher, log=log), device, tell, timeout)
        tuner.measure_for(search := LocalSearch(tuner.parameters, budget))
        tuning = tuner.confirm(search.points)
    return tuning, variants.tunable.with_values(tuning.values)

"""Has the original and a fixed model take the same steps, and compares what comes out."""

import random
from concurrent.futures import Future
from functools import cached_property

from kernelscope.harness.task import TaskError
from kernelscope.trials import comparison
from kernelscope.trials.comparison import OutputCheck, Run
from kernelscope.trials.pool import ModelInfo, VariantPool, as_task_error
from kernelscope.trials.scripts import ScriptPool
from kernelscope.trials.timing import Fixes

STEPS = 3
NOT_REPEATABLE = (
    "Two runs of it differ, though Python's, NumPy's and PyTorch's generators had the same seeds, so no fix could be "
    "checked. Give a fixed seed to each generator that it makes, and take none from the clock or from `os.urandom`."
)


class Checker:
    def __init__(self, pool: VariantPool) -> None:
        """Raises `TaskError` for a model that cannot be tried, before any fix can be blamed."""
        self.pool = pool
        self._seeds = [random.SystemRandom().sample(range(10, 2**31), STEPS) for _ in range(2)]
        self._expected: dict[tuple[float, int], list[Run]] = {}
        with as_task_error():
            self._model = pool.running(()).ask("describe_model", ModelInfo)
        tolerance = comparison.tolerance_for(self._model.types, ())
        expected, _ = self._expect(tolerance, 0)
        with as_task_error():
            (again,), self._stays_random = self._run_steps((), 0, [0])
        # Only outputs: a GPU's backward pass often sums in no fixed order.
        first, second = ([each for each in run if each.header.group == "output"] for run in (expected, again))
        if (repeat := comparison.compare(first, first, second, tolerance)).fault and not repeat.is_slight:
            raise TaskError(
                "It gives other results for the same weights, buffers, inputs and seed, so no fix could be checked. "
                f"{repeat.fault}"
            )
        if self._stays_random:
            pool.notes.append("The model is random even without dropout, so results are only checked statistically.")

    def prepare(self, *contenders: Fixes) -> None:
        """Starts these variants ahead of their turn, if there are enough cores and GPU memory."""
        if self._model.leaves_room:
            self.pool.prepare(*contenders)

    def check(self, fixes: Fixes) -> OutputCheck:
        tolerance = comparison.tolerance_for(self._model.types, fixes)
        checks = (self._check_draw(fixes, draw, tolerance) for draw in range(len(self._seeds)))
        verdict = OutputCheck(None) if self._stays_random else comparison.overall(checks)
        if self._model.is_random and not verdict.fault:
            samples, _ = self.pool.running(fixes).observe("sample", seeds=self._seeds[0])
            return verdict._replace(fault=comparison.compare_random(self._samples, samples, tolerance))
        return verdict

    def _check_draw(self, fixes: Fixes, draw: int, tolerance: float) -> OutputCheck:
        (expected, perturbed), ((actual,), _) = self._expect(tolerance, draw), self._run_steps(fixes, draw, [0])
        return comparison.compare(expected, perturbed, actual, tolerance)

    def _expect(self, tolerance: float, draw: int) -> list[Run]:
        """Returns the original's results as they are, and perturbed by rounding of that size."""
        if (tolerance, draw) not in self._expected:
            with as_task_error():
                self._expected[tolerance, draw], _ = self._run_steps((), draw, [0, tolerance / comparison.ROUNDINGS])
        return self._expected[tolerance, draw]

    def _run_steps(self, fixes: Fixes, draw: int, perturbations: list[float]) -> tuple[list[Run], bool]:
        process = self.pool.running(fixes)
        return process.observe(
            "run_steps", seeds=self._seeds[draw], disable_dropout=self._model.is_random, perturbations=perturbations
        )

    @cached_property
    def _samples(self) -> list[Run]:
        with as_task_error():
            return self.pool.running(()).observe("sample", seeds=self._seeds[0])[0]


class ScriptChecker(Checker):
    """A script cannot go back, so each variant's first steps are compared. The original runs again only on a fault."""

    pool: ScriptPool

    def __init__(self, pool: ScriptPool) -> None:
        self.pool, self._original, self._model = pool, pool.first_steps(()), pool.info
        self._reruns: dict[float, Future[list[Run]]] = {}  # by perturbation
        if self._model.is_random:
            pool.notes.append("Dropout was off while results were compared, and on while steps were timed.")

    def check(self, fixes: Fixes) -> OutputCheck:
        tolerance, actual = comparison.tolerance_for(self._model.types, fixes), self.pool.first_steps(fixes)
        if not (verdict := self._compare(self._original, actual, tolerance)).fault:
            return verdict
        perturbed, again = self._rerun(tolerance / comparison.ROUNDINGS, 0)
        repeat = self._compare(self._original, again, comparison.tolerance_for(self._model.types, ()))
        # A GPU's backward pass often sums in no fixed order, which moves gradients slightly.
        if repeat.fault and (not repeat.is_slight or (repeat.error or 0) > tolerance):
            raise TaskError(f"{NOT_REPEATABLE} {repeat.fault}")
        return self._compare(perturbed, actual, tolerance)

    def _compare(self, perturbed: list[Run], actual: list[Run], tolerance: float) -> OutputCheck:
        checks = [comparison.compare(*runs, tolerance) for runs in zip(self._original, perturbed, actual, strict=False)]
        return comparison.overall(checks or [OutputCheck("It took other steps than the original.")])

    def _rerun(self, *perturbations: float) -> list[list[Run]]:
        with as_task_error():
            for size in (size for size in perturbations if size not in self._reruns):
                self._reruns[size] = self.pool.rerun_original(size)
                if not self._model.leaves_room:
                    self._reruns[size].result()
            return [self._reruns[size].result() for size in perturbations]

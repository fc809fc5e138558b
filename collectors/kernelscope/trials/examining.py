"""Has the original and a fixed model take the same steps, and compares what comes out."""

import os
import random
from functools import cached_property

from msgspec import Struct

from kernelscope.task import TaskError
from kernelscope.trials import checking
from kernelscope.trials.checking import Run, Verdict
from kernelscope.trials.lab import Lab, blaming_the_model
from kernelscope.trials.racing import Fixes

STEPS = 3
# What several processes may need while they warm up side by side: of the GPU's memory each, and cores in all.
MOST_PEAK_MEMORY, FEWEST_CORES = 0.15, 4


class Survey(Struct):
    is_random: bool
    types: list[str]
    peak_memory_share: float = 0


class Examiner:
    def __init__(self, lab: Lab) -> None:
        """Raises `TaskError` for a model that cannot be tried, before any fix can be blamed."""
        self.lab = lab
        self._seeds = [random.SystemRandom().sample(range(10, 2**31), STEPS) for _ in range(2)]
        self._expected: dict[tuple[float, int], list[Run]] = {}
        with blaming_the_model():
            self._survey = lab.running(()).ask("survey", Survey)
        tolerance = checking.tolerance_for(self._survey.types, ())
        expected, _ = self._expect(tolerance, 0)
        with blaming_the_model():
            (again,), self._stays_random = self._follow((), 0, [0])
        # Only outputs: a GPU's backward pass often sums in no fixed order.
        first, second = ([each for each in run if each.header.group == "output"] for run in (expected, again))
        if (repeat := checking.compare(first, first, second, tolerance)).fault and not repeat.is_slight:
            raise TaskError(
                "It gives other results for the same weights, buffers, inputs and seed, so no fix could be checked. "
                f"{repeat.fault}"
            )
        if self._stays_random:
            lab.notes.append("The model is random even without dropout, so results are only checked statistically.")

    def prepare(self, *contenders: Fixes) -> None:
        """Ahead of their turn, where there is room."""
        if self._survey.peak_memory_share < MOST_PEAK_MEMORY and (os.cpu_count() or 1) >= FEWEST_CORES:
            self.lab.prepare(*contenders)

    def check(self, fixes: Fixes) -> Verdict:
        tolerance, verdict = checking.tolerance_for(self._survey.types, fixes), Verdict(None)
        for draw in range(0 if self._stays_random else len(self._seeds)):
            (expected, nudged), ((actual,), _) = self._expect(tolerance, draw), self._follow(fixes, draw, [0])
            if not (verdict := checking.compare(expected, nudged, actual, tolerance)).is_slight:
                break
        if self._survey.is_random and not verdict.fault:
            samples, _ = self.lab.running(fixes).observe("sample", seeds=self._seeds[0])
            return verdict._replace(fault=checking.compare_random(self._samples, samples, tolerance))
        return verdict

    def _expect(self, tolerance: float, draw: int) -> list[Run]:
        """The original's results as they are, and nudged by rounding of that size."""
        if (tolerance, draw) not in self._expected:
            with blaming_the_model():
                self._expected[tolerance, draw], _ = self._follow((), draw, [0, tolerance / checking.ROUNDINGS])
        return self._expected[tolerance, draw]

    def _follow(self, fixes: Fixes, draw: int, nudges: list[float]) -> tuple[list[Run], bool]:
        process = self.lab.running(fixes)
        return process.observe("follow", seeds=self._seeds[draw], calm=self._survey.is_random, nudges=nudges)

    @cached_property
    def _samples(self) -> list[Run]:
        with blaming_the_model():
            return self.lab.running(()).observe("sample", seeds=self._seeds[0])[0]

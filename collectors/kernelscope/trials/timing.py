"""Times the steps of a model with different sets of fixes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernelscope.harness.child_process import ChildDied
from kernelscope.harness.statistics import Estimate, ratio
from kernelscope.harness.timing import StoppingRule, interleaved_rounds
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.result import Trial, is_beyond_noise

Fixes = tuple[str, ...]
Processes = Mapping[Fixes, VariantProcess]

TURN_MS = 10  # short steps are repeated for this long, so that the wait at the end counts for little
# Shorter steps feel for several steps the caches that another process has left, so they warm up for as long as a turn.
COLD_START_UP_TO_MS = 100
SECONDS = 1.0
MIN_ROUNDS = 15


@dataclass(frozen=True)
class StepTimes:
    ms: Mapping[Fixes, np.ndarray]  # of a step, in each round

    def step_ms(self, fixes: Fixes) -> float:
        return float(np.median(self.ms[fixes]))

    def speedup(self, fixes: Fixes, over: Fixes = ()) -> Estimate:
        return ratio(self.ms[over], self.ms[fixes])

    def is_faster(self, fixes: Fixes, than: Fixes = ()) -> bool:
        """Returns whether it is faster beyond the noise."""
        speedup = self.speedup(fixes, than)
        return is_beyond_noise(speedup.value, speedup.low)

    def fill(self, trial: Trial, fixes: Fixes, over: Fixes = ()) -> None:
        """Sets the trial's measured figures."""
        speedup = self.speedup(fixes, over)
        trial.state, trial.measured_speedup, trial.speedup_range = "measured", speedup.value, speedup[1:]
        trial.step_ms_before, trial.step_ms = self.step_ms(over), self.step_ms(fixes)


class Rounds:
    """Times processes until each speedup over `over` has an interval under 4%."""

    def __init__(self, over: Fixes) -> None:
        self.over = over
        self.samples: list[dict[Fixes, float]] = []

    @property
    def times(self) -> StepTimes:
        """Scales each round to the median one, so that the steps' times agree with their speedups."""
        ms = {fixes: np.array([each[fixes] for each in self.samples]) for fixes in self.samples[0]}
        scales = np.median(ms[self.over]) / ms[self.over]
        return StepTimes({fixes: each * scales for fixes, each in ms.items()})

    def run(self, processes: Processes) -> None:
        self._calibrate(processes)
        for order in interleaved_rounds(
            list(processes), self._rule(), lambda: (self.times.speedup(f, self.over) for f in processes)
        ):
            self.samples.append(self._round({fixes: processes[fixes] for fixes in order}))

    def _rule(self) -> StoppingRule:
        return StoppingRule(
            min_rounds=MIN_ROUNDS, max_rounds=200, seconds=SECONDS, overtime=4, precision=0.04, check_every=5
        )

    def _calibrate(self, processes: Processes) -> None:
        self._first_ms = {fixes: take_turn(each, steps=1, warmup_calls=1) for fixes, each in processes.items()}

    def _round(self, processes: Processes) -> dict[Fixes, float]:
        turns = {}
        for fixes, process in processes.items():
            ms = self._first_ms[fixes]
            steps = steps_in(TURN_MS, ms)
            turns[fixes] = take_turn(process, steps=steps, warmup_calls=steps if ms < COLD_START_UP_TO_MS else 0)
        return turns


def steps_in(turn_ms: float, step_ms: float) -> int:
    return math.ceil(turn_ms / max(step_ms, 0.01))


def take_turn(process: VariantProcess, **steps: int) -> float:
    """Returns the milliseconds per step."""
    if not 0 < (ms := process.ask("time", float, **steps)) < math.inf:
        raise ChildDied("Its clock cannot be believed.")
    return ms

"""Times the steps of a model with different sets of fixes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kernelscope.harness.child_process import ChildDied
from kernelscope.harness.statistics import Estimate, ratio
from kernelscope.harness.timing import StoppingRule, interleaved_rounds
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.result import Trial, is_beyond_noise

Fixes = tuple[str, ...]

TURN_MS = 10  # short steps are repeated for this long, so that the wait at the end counts for little
COLD_START_UP_TO_MS = 100  # a shorter step feels the caches that another process has left, so it gets a warm-up call
SECONDS = 1.0
MIN_ROUNDS, MIN_HURRIED_ROUNDS = 15, 10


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


@dataclass
class Rounds:
    """Times processes until each speedup over `over` has an interval under 4%. A run that broke off can go on."""

    over: Fixes
    turn_ms: float = TURN_MS
    is_hurried: bool = False  # steps are scarce, so it takes the fewest rounds
    samples: list[dict[Fixes, float]] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.samples)

    @property
    def has_enough(self) -> bool:
        return self.count >= (MIN_HURRIED_ROUNDS if self.is_hurried else MIN_ROUNDS)

    @property
    def times(self) -> StepTimes:
        return StepTimes({fixes: np.array([each[fixes] for each in self.samples]) for fixes in self.samples[0]})

    def run(self, processes: Mapping[Fixes, VariantProcess]) -> None:
        first_ms = {fixes: _turn(each, 1, 1) if self.turn_ms else 0 for fixes, each in processes.items()}
        rule = StoppingRule(
            min_rounds=MIN_ROUNDS - self.count,
            max_rounds=200,
            seconds=SECONDS,
            overtime=4,
            precision=0.04,
            check_every=5,
        )
        for order in interleaved_rounds(
            list(processes), rule, lambda: (self.times.speedup(f, self.over) for f in processes)
        ):
            turns = {}
            for fixes in order:
                steps = max(math.ceil(self.turn_ms / max(first_ms[fixes], 0.01)), 1)
                turns[fixes] = _turn(processes[fixes], steps, int(first_ms[fixes] < COLD_START_UP_TO_MS))
            self.samples.append(turns)
            if self.is_hurried and self.has_enough:
                return


def _turn(process: VariantProcess, steps: int, warmup_calls: int) -> float:
    if not 0 < (ms := process.ask("time", float, steps=steps, warmup_calls=warmup_calls)) < math.inf:
        raise ChildDied("Its clock cannot be believed.")
    return ms

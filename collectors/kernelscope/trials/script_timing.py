"""Times a script's variants on the same steps, since what a step costs can depend on its batch and grow over a run."""

import math

import numpy as np
from msgspec import Struct

from kernelscope.harness.timing import StoppingRule
from kernelscope.trials.timing import Fixes, Processes, Rounds, StepTimes, steps_in, take_turn

TURN_MS = 30  # a script's steps differ more than a task's, since each has its own batch
MIN_HURRIED_ROUNDS = 10


class Position(Struct):
    steps: int  # that the script has taken
    workers: int  # of its loader, which deliver in bursts of one batch each
    prefetched: int  # the batches that they may have made while it waited, and which would cost nothing


class ScriptRounds(Rounds):
    is_hurried = False  # steps are scarce, so it takes the fewest rounds, and the shortest
    reached = 0  # the step with which the latest round ends

    @property
    def has_enough(self) -> bool:
        return len(self.samples) >= MIN_HURRIED_ROUNDS

    @property
    def times(self) -> StepTimes:
        """Scales each round to the median one, so that a speedup is the median of those of the rounds."""
        ms = super().times.ms
        usual = np.median(ms[self.over])
        return StepTimes({fixes: each / ms[self.over] * usual for fixes, each in ms.items()})

    def _rule(self) -> StoppingRule:
        missing = MIN_HURRIED_ROUNDS - len(self.samples)
        return StoppingRule(min_rounds=missing, max_rounds=missing, seconds=0) if self.is_hurried else super()._rule()

    def _calibrate(self, processes: Processes) -> None:
        positions = [each.ask("position", Position) for each in processes.values()]
        self.reached = max(each.steps + each.prefetched for each in positions)
        self._steps = math.lcm(*(each.workers or 1 for each in positions))
        if not self.is_hurried:
            self._steps *= steps_in(TURN_MS, self._steps * min(self._round(processes).values()))

    def _round(self, processes: Processes) -> dict[Fixes, float]:
        after = self.reached + 1  # an untimed step fills the GPU's queue, and warms the caches
        self.reached = after + self._steps
        return {fixes: take_turn(each, after=after, until=self.reached) for fixes, each in processes.items()}

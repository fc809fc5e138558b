"""Times a script's variants on the same steps, since what a step costs can depend on its batch and grow over a run."""

from msgspec import Struct

from kernelscope.harness.timing import StoppingRule
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.timing import Fixes, Processes, Rounds, steps_in, take_turn

TURN_MS = 30  # a script's steps differ more than a task's, since each has its own batch
MIN_SHORT_ROUNDS = 10
STEPS_PER_REQUEST = 6  # as many as the check takes, so that the timeout holds however far a variant is behind


class Position(Struct):
    steps: int  # that the script has taken
    workers: int  # of its loader, which deliver in bursts of one batch each
    prefetched: int  # the batches that they may have made while it waited, and which would cost nothing


class ScriptRounds(Rounds):
    """If the script ends during the rounds, they can go on in new processes, as those of a short script."""

    is_short = False  # the script has few steps, so the rounds are few and short
    reached = 0  # the step with which the latest round ends

    @property
    def has_enough(self) -> bool:
        return len(self.samples) >= MIN_SHORT_ROUNDS

    def _rule(self) -> StoppingRule:
        missing = MIN_SHORT_ROUNDS - len(self.samples)
        return StoppingRule(min_rounds=missing, max_rounds=missing, seconds=0) if self.is_short else super()._rule()

    def _calibrate(self, processes: Processes) -> None:
        positions = {fixes: each.ask("position", Position) for fixes, each in processes.items()}
        self.reached = max(each.steps + each.prefetched for each in positions.values())
        for fixes, process in processes.items():
            catch_up(process, self.reached - positions[fixes].prefetched)
        self._bursts = {fixes: each.workers or 1 for fixes, each in positions.items()}
        self._steps = max(self._bursts.values())
        if not self.is_short:
            self._steps *= steps_in(TURN_MS, self._steps * min(self._round(processes).values()))

    def _round(self, processes: Processes) -> dict[Fixes, float]:
        """A variant with fewer workers than another leaves out the last steps, which are only part of a burst."""
        after = self.reached + 1  # an untimed step fills the GPU's queue, and warms the caches
        self.reached = after + self._steps
        return {
            fixes: take_turn(process, after=after, until=self.reached - self._steps % self._bursts[fixes])
            for fixes, process in processes.items()
        }


def catch_up(process: VariantProcess, step: int) -> None:
    for taken in range(process.ask("position", Position).steps, step, STEPS_PER_REQUEST):
        process.ask("advance", object, until=min(taken + STEPS_PER_REQUEST, step))

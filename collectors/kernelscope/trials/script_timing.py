"""Times a script's variants on the same steps, since what a step costs can depend on its batch and grow over a run."""

import math
import sys
from dataclasses import replace

from msgspec import Struct

from kernelscope.harness.timing import StoppingRule
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.timing import Fixes, Processes, Rounds, steps_in, take_turn

TURN_MS = 30  # a script's steps differ more than a task's, since each has its own batch
FEWEST_ROUNDS = 10  # for a script that is too short for more
STEPS_PER_REQUEST = 6  # as many as the check takes, so that the timeout holds however far a variant is behind


class Position(Struct):
    steps: int  # that the script has taken
    workers: int  # of its loader, which deliver in bursts of one batch each
    prefetched: int  # the batches that they may have made while it waited, and which would cost nothing


class ScriptRounds(Rounds):
    """If the script ends during the rounds, they can go on in new processes, with turns that fit its length."""

    length = sys.maxsize  # the steps that the script is known to have, once it has ended
    passed = 0  # the last step that is known to have been taken
    reached = 0  # the step with which the latest round ends

    @property
    def has_enough(self) -> bool:
        return len(self.samples) >= FEWEST_ROUNDS

    @property
    def has_short_turns(self) -> bool:
        return self._most_steps < steps_in(TURN_MS, min(map(self.times.step_ms, self.samples[0])))

    def _rule(self) -> StoppingRule:
        rule, fitting = super()._rule(), (self.length - self.reached) // (self._warm_up + self._steps)
        rounds = max(min(fitting, rule.max_rounds), FEWEST_ROUNDS - len(self.samples))
        return replace(rule, min_rounds=min(rule.min_rounds, rounds), max_rounds=rounds)

    def _calibrate(self, processes: Processes) -> None:
        positions = {fixes: each.ask("position", Position) for fixes, each in processes.items()}
        self.passed = max(each.steps for each in positions.values())
        self.reached = max(each.steps + each.prefetched for each in positions.values())
        for fixes, process in processes.items():
            catch_up(process, self.reached - positions[fixes].prefetched)
        self._bursts = {fixes: each.workers or 1 for fixes, each in positions.items()}
        burst = max(self._bursts.values())
        self._warm_up, self._steps = 1, burst
        self._most_steps = max((self.length - self.reached) // (2 * FEWEST_ROUNDS), 1)
        if self._most_steps > 1:
            steps = min(steps_in(TURN_MS, min(self._round(processes).values())), self._most_steps)
            self._steps = burst * math.ceil(steps / burst)
            # A paused worker's I/O goes on, so each has a batch ready that must not be timed.
            self._warm_up = min(self._steps, self._most_steps)

    def _round(self, processes: Processes) -> dict[Fixes, float]:
        """A variant with fewer workers than another leaves out the last steps, which are only part of a burst."""
        after = self.reached + self._warm_up  # untimed steps fill the GPU's queue, and warm the caches
        self.reached = after + self._steps
        turns = {
            fixes: take_turn(process, after=after, until=self.reached - self._steps % self._bursts[fixes])
            for fixes, process in processes.items()
        }
        self.passed = self.reached
        return turns


def catch_up(process: VariantProcess, step: int) -> None:
    for taken in range(process.ask("position", Position).steps, step, STEPS_PER_REQUEST):
        process.ask("advance", object, until=min(taken + STEPS_PER_REQUEST, step))

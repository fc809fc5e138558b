"""What the machine's cores allow a loader's workers. They hide a wait for I/O, but only move computation elsewhere."""

import math
from dataclasses import dataclass

from kernelscope_analysis.formatting import duration
from kernelscope_analysis.profile import CpuUse

MIN_SAVED_SHARE = 0.25  # of the wait; where workers would save less, the advice is to add cores


def loop_share(cpu: CpuUse, step_ms: float, loading_ms: float) -> float:
    """Return the most of a core that the workers leave to each of the loop's threads, outside its wait for a batch."""
    left = max((cpu.cores - cpu.worker_utilization) / min(cpu.loop_threads, cpu.cores), cpu.loop_utilization)
    return left * step_ms / (step_ms - loading_ms) if 0 < left * step_ms < step_ms - loading_ms else 1.0


@dataclass(frozen=True)
class LoaderCores:
    cpu: CpuUse
    step_ms: float
    loading_ms: float
    rest_ms: float  # the step if it never waited for a batch or a core

    @property
    def computing_ms(self) -> float:
        """Return the CPU time of a step's batches. Any sleep of the loop's thread is taken to be in the loader."""
        in_loop_ms = max(self.loading_ms - (1 - self.cpu.loop_utilization) * self.step_ms, 0)
        return in_loop_ms + self.cpu.worker_utilization * self.step_ms

    @property
    def needed(self) -> int:
        return self.cpu.loop_threads + math.ceil(self.computing_ms / self.rest_ms)

    @property
    def likely_ms(self) -> float:
        """Return the step time with workers, where they and the loop share all cores."""
        return self._bounded((self.computing_ms + self._loop_ms) / self.cpu.cores)

    @property
    def worst_ms(self) -> float:
        """Return the step time with workers, where the loop keeps its cores while it waits for them."""
        spare = self.cpu.cores - self.cpu.loop_threads
        return self._bounded(self.computing_ms / spare if spare > 0 else self.rest_ms + self.computing_ms)

    @property
    def are_too_few(self) -> bool:
        return self.step_ms - self.likely_ms < MIN_SAVED_SHARE * (self.step_ms - self.rest_ms)

    @property
    def threads_for_loop(self) -> int:
        """Return the loop's share of the cores, unless so few threads cost more than competing with the workers."""
        threads = max(int(self.cpu.cores * self._loop_ms / (self.computing_ms + self._loop_ms)), 1)
        return threads if self._loop_ms / threads < self.worst_ms else self.cpu.loop_threads

    def describe(self) -> str:
        return (
            f"A step's batches take {duration(self.computing_ms)} of CPU time, so a step of {duration(self.rest_ms)} "
            f"needs {self.needed} cores. The process has {self.cpu.cores:.3g}, on which a step takes at least "
            f"{duration(self.likely_ms)} with any number of workers."
        )

    @property
    def _loop_ms(self) -> float:
        return min(self.cpu.loop_threads, self.cpu.cores) * self.rest_ms

    def _bounded(self, ms: float) -> float:
        return min(max(ms, self.rest_ms), self.step_ms)

"""The step time with no profiler. It waits for the GPU before the first step and after the last, and never between."""

import time
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from kernelscope.collection.recording.device import TorchDevice

PAUSE_FACTOR = 3  # over the next slowest step: a checkpoint or a compilation, which is not the step
STEPS_PER_PAUSE = 50  # slow steps that come more often than this belong to the loop, as a loader's bursts do


class Stopwatch:
    def __init__(self, device: TorchDevice) -> None:
        self._device, self._marks = device, list[Any]()
        device.synchronize()
        self.lap()  # first, since a process's first event is slow to make
        self._began = time.perf_counter()

    def lap(self) -> None:
        """Marks the end of a step. On a GPU that takes an event, since the host runs ahead."""
        if self._device.is_gpu:
            cuda = self._device.torch.cuda
            self._marks.append(cuda.Event(enable_timing=True))
            self._marks[-1].record(cuda.current_stream(self._device.index))
        else:
            self._marks.append(time.perf_counter())

    def restart(self) -> None:
        """Starts the first lap now, without waiting for the GPU."""
        self._marks.clear()
        self.lap()

    def total_ms(self) -> float:
        self._device.synchronize()
        return sum(self._laps_ms())

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def step_ms(self, steps: int, recurring_ms: Mapping[int, float]) -> tuple[float, set[int]]:
        """Returns the mean, since steps may differ by design, as under gradient accumulation, and the steps in it.

        Where each step was a lap, whatever has followed the last does not count. `recurring_ms` is the part of each
        step that is known to be no pause.
        """
        self._device.synchronize()
        total_ms = self.seconds * 1000
        laps = dict(enumerate(self._laps_ms()))
        if len(laps) >= 4:
            slowest = sorted(laps.values())[-2 - len(laps) // STEPS_PER_PAUSE]
            laps = {step: ms for step, ms in laps.items() if ms - recurring_ms.get(step, 0) <= PAUSE_FACTOR * slowest}
        return (sum(laps.values()) / len(laps), set(laps)) if laps else (total_ms / steps, set(range(steps)))

    def _laps_ms(self) -> list[float]:
        on_gpu = self._device.is_gpu
        return [start.elapsed_time(end) if on_gpu else (end - start) * 1000 for start, end in pairwise(self._marks)]

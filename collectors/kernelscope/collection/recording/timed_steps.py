"""Everything that is measured on the steps that run without a profiler."""

from collections.abc import Iterator
from contextlib import contextmanager

from kernelscope.collection.bundles import Manifest
from kernelscope.collection.recording.cpu_meter import CpuMeter
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.loader_waits import LoaderWaits
from kernelscope.collection.recording.stopwatch import Stopwatch


class TimedSteps:
    def __init__(self, device: TorchDevice, waits: LoaderWaits, has_laps: bool) -> None:
        self.count, self._waits, self._has_laps = 0, waits, has_laps
        self.cpu = CpuMeter(1 if device.is_gpu else device.torch.get_num_threads())
        self._stopwatch = Stopwatch(device)

    @property
    def seconds(self) -> float:
        return self._stopwatch.seconds

    def end_step(self) -> None:
        self.count += 1
        self._waits.lap()
        if self._has_laps:
            self._stopwatch.lap()

    def write_times(self, manifest: Manifest) -> None:
        """Takes the step time and the wait for a batch from the same steps, so that one is a part of the other."""
        manifest.step_ms, steps = self._stopwatch.step_ms(self.count, self._waits.recurring_ms())
        manifest.batch_wait_ms, manifest.loader_workers = self._waits.per_batch_ms(steps), self._waits.workers


@contextmanager
def timed_steps(device: TorchDevice, has_laps: bool = True) -> Iterator[TimedSteps]:
    waits = LoaderWaits()
    with waits.measuring():
        yield TimedSteps(device, waits, has_laps)

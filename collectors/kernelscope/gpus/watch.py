"""Samples a GPU's clocks, power and temperature while a program runs."""

import threading
import time
from typing import Any

from kernelscope import gpus

FIRST_INTERVAL_S = 0.05
MAX_SAMPLES = 400  # a longer watch drops every other sample, and halves its rate

_SAMPLED = ("clock_mhz", "memory_clock_mhz", "power_w", "temperature_c", "utilization", "throttle")


class Watch:
    """Samples from now on. `is_running` says that the watched program already has one process on the GPU."""

    def __init__(self, gpu: gpus.Gpu, *, is_running: bool) -> None:
        self._gpu, self._first = gpu, gpus.health(gpu)
        self._own_processes = int(is_running)
        # The thread waits before its first sample, which would slow the first steps that are timed.
        self._samples = [_sample(self._first, 0)]
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, name="kernelscope-watch", daemon=True)
        self._thread.start()

    def stop(self) -> dict[str, Any]:
        """Stops sampling, and returns the `health` of a bundle."""
        self._stopped.set()
        self._thread.join(timeout=2)  # a driver in trouble may never answer
        first = self._first
        return {
            "max_clock_mhz": first.max_clock_mhz,
            "power_limit_w": first.power_limit_w,
            "other_processes": None if first.processes is None else max(first.processes - self._own_processes, 0),
            "samples": list(self._samples),
        }

    def _keep_sampling(self) -> None:
        began, interval_s = time.monotonic(), FIRST_INTERVAL_S
        while not self._stopped.wait(interval_s):
            self._samples.append(_sample(gpus.health(self._gpu, with_processes=False), time.monotonic() - began))
            if len(self._samples) >= MAX_SAMPLES:
                self._samples, interval_s = self._samples[::2], interval_s * 2


def _sample(health: gpus.HealthSample, seconds: float) -> dict[str, Any]:
    return {"time_s": round(seconds, 3), **{name: getattr(health, name) for name in _SAMPLED}}

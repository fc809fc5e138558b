"""Waits until a program's steps are steady."""

import time
from collections.abc import Generator

from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.marks import compilations

MIN_STEPS, MAX_STEPS = 3, 50
MIN_GAIN = 1.1  # of the last two steps over all before them, for the program to count as still speeding up


def until_steady(device: TorchDevice) -> Generator[None, None, int]:
    """Yields for each step until two in a row have compiled nothing and are no faster. Returns the number of steps."""
    seconds: list[float] = []
    compiled = [compilations()]
    while len(seconds) < MAX_STEPS:
        device.synchronize()
        began = time.perf_counter()
        yield
        device.synchronize()
        seconds.append(time.perf_counter() - began)
        compiled.append(compilations())
        if (
            len(seconds) >= MIN_STEPS
            and compiled[-1] == compiled[-3]
            and MIN_GAIN * min(seconds[-2:]) > min(seconds[:-2])
        ):
            break
    return len(seconds)

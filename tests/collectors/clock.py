"""Clocks for child processes, so that a test decides how long something takes, and the machine does not."""

import time

from kernelscope.harness import child_process


class Clock:
    """The clock of the children's deadlines."""

    def __init__(self, monkeypatch):
        self.readings, self._offset = 0, 0
        monkeypatch.setattr(child_process, "time", self)

    def monotonic(self):
        self.readings += 1
        return time.monotonic() + self._offset

    def skip_an_hour(self):
        self.readings, self._offset = 0, 3600


def simulate_time(module, descriptor):
    """Gives the module a clock that is kept in an open file. This function's source also runs alone, in each child."""
    import mmap

    now = memoryview(mmap.mmap(descriptor, 8)).cast("q")

    def advance(ns):
        now[0] += round(ns)
        return now[0]

    module.perf_counter_ns = lambda: advance(1000)  # so that no call takes no time at all
    module.sleep = lambda seconds: advance(seconds * 1e9)

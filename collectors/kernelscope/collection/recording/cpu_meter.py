"""How much of the CPU a loop and its workers use, which tells a loader that computes from one that waits for I/O."""

import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path

from kernelscope.collection.bundles import CpuUse

QUOTA = Path("/sys/fs/cgroup/cpu.max")


class CpuMeter:
    """Measures from its creation. It counts the loop's thread alone, since PyTorch's other threads spin while idle."""

    def __init__(self, loop_threads: int) -> None:
        self._loop_threads = loop_threads
        self._workers_s, self._loop_s, self._began = _workers_seconds(), time.thread_time(), time.perf_counter()

    def read(self) -> CpuUse:
        loop_s, seconds = time.thread_time() - self._loop_s, time.perf_counter() - self._began
        workers_s = sum(max(now - self._workers_s.get(pid, 0), 0) for pid, now in _workers_seconds().items())
        return CpuUse(usable_cores(), self._loop_threads, min(max(loop_s / seconds, 0), 1), workers_s / seconds)


def usable_cores() -> float:
    """Returns this process's share of the machine or container, which all of its local ranks use."""
    shared: float = os.cpu_count() or 1
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else shared
    with suppress(OSError, ValueError):  # without a limit, the quota is "max"
        quota, period = QUOTA.read_text().split()
        shared = min(shared, int(quota) / int(period))
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return min(own, shared / max(int(ranks) if ranks.isdecimal() else 1, 1))


def _workers_seconds() -> dict[int | None, float]:
    seconds = {}
    for worker in multiprocessing.active_children():
        with suppress(OSError):  # it has just ended
            user, system = Path(f"/proc/{worker.pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
            seconds[worker.pid] = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return seconds

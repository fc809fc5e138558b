"""Launches both sides' calls from one core. Cores differ in speed, by their neighbours, and a process stays on one."""

import ctypes
import os
import sys


def current_core() -> int | None:
    return int(ctypes.CDLL(None).sched_getcpu()) if sys.platform == "linux" else None


class Pin:
    """It holds only the calling thread, so a thread pool keeps its cores."""

    def __init__(self) -> None:
        self._usual: set[int] | None = None

    def hold(self, core: int | None) -> None:
        if core is not None and self._usual is None and core in (usual := os.sched_getaffinity(0)):
            self._usual = usual
            os.sched_setaffinity(0, {core})

    def release(self) -> None:
        if self._usual:
            os.sched_setaffinity(0, self._usual)
        self._usual = None

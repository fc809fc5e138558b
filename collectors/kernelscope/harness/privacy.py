"""Without a sandbox, keeps the user's processes out of this one's memory and open files. Root still gets in."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

PR_SET_DUMPABLE = 4

_blocks, _lock = 0, threading.Lock()


def set_private(private: bool) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, int(not private), 0, 0, 0)


@contextmanager
def kept_private() -> Iterator[None]:
    """Keeps this process private for as long as any thread is in such a block."""
    _count_blocks(1)
    try:
        yield
    finally:
        _count_blocks(-1)


def _count_blocks(change: int) -> None:
    global _blocks
    with _lock:
        _blocks += change
        set_private(_blocks > 0)

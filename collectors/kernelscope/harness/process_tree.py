"""Finds and signals a process together with everything that it has started."""

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress

import psutil

# A process ID, and something that differs once another process has that ID.
Identity = tuple[int, Hashable]

# A process that does not descend from this one never will, since an orphan is only adopted by one of its ancestors.
_unrelated: set[Identity] = set()


def process_tree(*roots: psutil.Process) -> list[psutil.Process]:
    """Returns these children of this process and all their descendants, each generation before the next.

    Every timed call needs this, and a server has thousands of processes, so an unrelated one is read only once.
    """
    global _unrelated
    running, own = _running(), os.getpid()
    unrelated, children = running & _unrelated, defaultdict(list)
    for pid, _ in running - unrelated:
        with suppress(psutil.Error):
            if pid not in (0, own):
                process = psutil.Process(pid)
                children[process.ppid()].append(process)
    found = {process.pid for process in _descendants([0, *(pid for pid, _ in unrelated)], children)}
    _unrelated = unrelated | {identity for identity in running if identity[0] in found}

    alive = [root for root in roots if root.is_running()]
    return alive + _descendants([root.pid for root in alive], children)


def send_signal(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """Signals each process that still exists."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _running() -> set[Identity]:
    """Linux gives each new process's folder a new inode. Elsewhere, every process counts as new each time."""
    if sys.platform != "linux":
        return {(pid, object()) for pid in psutil.pids()}
    with os.scandir("/proc") as entries:
        return {(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()}


def _descendants(pids: Iterable[int], children: dict[int, list[psutil.Process]]) -> list[psutil.Process]:
    """Takes the descendants out of `children`, so that a reused ID cannot make a loop."""
    found = [child for pid in pids for child in children.pop(pid, [])]
    for process in found:
        found += children.pop(process.pid, [])
    return found

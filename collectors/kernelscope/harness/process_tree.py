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

# Each process that has been read, and its parent. Only the end of that parent gives it another.
_known: dict[Identity, tuple[psutil.Process, Identity]] = {}


def process_tree(*roots: psutil.Process) -> list[psutil.Process]:
    """Returns these processes and all their descendants, each generation before the next.

    Every timed call needs this, and a server has thousands of processes, so each is read only once.
    """
    global _known
    running, before, known, children = _running(), _known, {}, defaultdict(list)
    for identity in running.items():
        with suppress(psutil.Error):
            if not (entry := before.get(identity)) or entry[1] not in running.items():
                process = psutil.Process(identity[0])
                entry = process, (parent := process.ppid(), running.get(parent))
            known[identity] = entry
            children[entry[1][0]].append(entry[0])
    _known = known

    alive = [root for root in roots if root.is_running()]
    return alive + _descendants([root.pid for root in alive], children)


def send_signal(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """Signals each process that still exists."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _running() -> dict[int, Hashable]:
    """Linux gives each new process's folder a new inode. Elsewhere, every process counts as new each time."""
    if sys.platform != "linux":
        return {pid: object() for pid in psutil.pids()}
    with os.scandir("/proc") as entries:
        return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}


def _descendants(pids: Iterable[int], children: dict[int, list[psutil.Process]]) -> list[psutil.Process]:
    """Takes the descendants out of `children`, so that a reused ID cannot make a loop."""
    found = [child for pid in pids for child in children.pop(pid, [])]
    for process in found:
        found += children.pop(process.pid, [])
    return found

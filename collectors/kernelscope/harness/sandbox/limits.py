"""The limits on a sandboxed program, and the watchdog that enforces them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from kernelscope.harness.sandbox.bubblewrap import IN_MEMORY
from kernelscope.harness.watchdog import GONE, Breach, Watchdog, total_bytes

BLOCK_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class Limits:
    seconds: float = 600
    memory_bytes: int = 16 * 10**9  # of the host, for all its processes together
    disk_bytes: int = 10 * 10**9
    output_bytes: int = 2 * 10**6
    processes: int = 512

    def explain(self, breach: Breach) -> str:
        return {
            "time": f"It was stopped at the time limit of {self.seconds:,g} seconds.",
            "memory": f"It was stopped at the memory limit of {self.memory_bytes / 1e9:,g} GB.",
            "processes": f"It was stopped for running more than {self.processes:,} processes.",
            "disk": f"It was stopped at the disk limit of {self.disk_bytes / 1e9:,g} GB.",
            "output": f"It was stopped for printing more than {self.output_bytes / 1e6:,g} MB.",
            "cancelled": "It was cancelled.",
        }[breach]


class SandboxWatchdog(Watchdog):
    """Also limits processes and disk space, and counts the shared memory in which untrusted code could hide data."""

    def __init__(
        self, root: psutil.Process, limits: Limits, folder: Path, isolated: bool, copy: Path | None = None
    ) -> None:
        super().__init__(root, limits.seconds, limits.memory_bytes)
        self._limits, self._folder, self._isolated = limits, folder, isolated
        self._in_memory = [*IN_MEMORY, *[str(copy)] * bool(copy)]

    def check(self, tree: Sequence[psutil.Process]) -> Breach | None:
        if len(tree) > self._limits.processes:
            return "processes"
        if breach := super().check(tree):
            return breach
        return "disk" if sum(_file_sizes(self._folder)) + _deleted_files(tree) > self._limits.disk_bytes else None

    def measure_memory(self, tree: Sequence[psutil.Process]) -> int:
        tmpfs = _tmpfs_bytes(tree[-1], self._in_memory) if self._isolated else 0
        resident = tmpfs + total_bytes(tree, lambda process: process.memory_info().rss)
        # Shared pages count once in PSS, which is slow to read, so it is asked for only where it could matter.
        return resident if resident <= self.max_memory_bytes else tmpfs + total_bytes(tree, _pss)


def _pss(process: psutil.Process) -> int:
    resident = process.memory_info().rss
    with suppress(psutil.AccessDenied):
        return getattr(process.memory_full_info(), "pss", resident)
    return resident


def _tmpfs_bytes(process: psutil.Process, folders: Sequence[str]) -> int:
    """Returns the size of the files in the sandbox's own folders in memory, as a process inside it sees them."""
    with suppress(*GONE):
        root = Path(f"/proc/{process.pid}/root")
        if not root.samefile("/") and not (root / "oldroot").exists():
            own = [path for path in folders if not Path(f"{root}{path}").samefile(path)]
            return sum(shutil.disk_usage(f"{root}{path}").used for path in own)
    return 0


def _file_sizes(folder: Path) -> Iterator[int]:
    unread = [str(folder)]
    while unread:
        with suppress(*GONE), os.scandir(unread.pop()) as entries:
            for entry in entries:
                with suppress(*GONE):
                    yield max(entry.stat(follow_symlinks=False).st_blocks * 512, BLOCK_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        unread.append(entry.path)


def _deleted_files(processes: Sequence[psutil.Process]) -> int:
    """Returns the size of deleted files, which take space for as long as they are open."""
    sizes = {}
    for process in processes:
        with suppress(*GONE):
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(*GONE):
                    if not (file := link.stat()).st_nlink:
                        sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
    return sum(sizes.values())

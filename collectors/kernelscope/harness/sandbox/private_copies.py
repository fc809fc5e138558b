"""Shows a sandbox folders that it can write to, while the real ones stay as they are."""

import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import psutil

MAX_ENTRIES = 500  # each becomes a mount


def mounts(folders: Iterable[Path]) -> dict[Path, list[str]]:
    """Returns bubblewrap's arguments by the path that they mount. What is written lies in memory, and ends with it."""
    found: dict[Path, list[str]] = {}
    mount_points = [Path(each.mountpoint) for each in psutil.disk_partitions(all=True)]

    def overlay(folder: Path) -> list[str] | None:
        hides_mount = any(folder in point.parents for point in mount_points)
        return (
            None
            if hides_mount or not _can_overlay(folder)
            else ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]
        )

    for folder in sorted({each.resolve() for each in folders} - {Path("/")}):
        if any("--tmp-overlay" in found.get(each, ()) for each in (folder, *folder.parents)):
            continue
        if whole := overlay(folder):
            found[folder] = whole
            continue
        # Without an overlay, the folder takes new entries, and its files are read-only.
        with suppress(OSError):
            if len(entries := list(islice(folder.iterdir(), MAX_ENTRIES + 1))) > MAX_ENTRIES:
                found[folder] = ["--ro-bind", str(folder), str(folder)] if folder != Path("/tmp") else []
                continue
            found[folder] = ["--tmpfs", str(folder)]
            for entry in entries:
                if entry.is_symlink():
                    found[entry] = ["--symlink", str(entry.readlink()), str(entry)]
                elif entry.is_dir() or entry.is_file():
                    found[entry] = (entry.is_dir() and overlay(entry)) or ["--ro-bind-try", str(entry), str(entry)]
    return found


@cache
def _can_overlay(folder: Path) -> bool:
    """It needs bubblewrap 0.11, Linux 5.11, and a file system that can lie under an overlay."""
    arguments = ["--unshare-user", "--ro-bind", "/", "/", "--overlay-src", str(folder), "--tmp-overlay", str(folder)]
    return not subprocess.run([shutil.which("bwrap") or "bwrap", *arguments, "true"], capture_output=True).returncode

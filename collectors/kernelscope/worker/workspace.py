"""One submission's folder on the worker, and the sandboxes in it.

files/    the submission's files, which no sandbox can change
task/     those of a kernel's reference
library/  the `kernelscope` package alone, for an environment that lacks it
work-*/   one sandbox's own folder, with links to its files
kept/     copies of what came out of a sandbox, out of its reach
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import kernelscope
from kernelscope.evaluation.task_source import task_source
from kernelscope.harness.sandbox import Sandbox, compiler_caches
from kernelscope.harness.sandbox.mirror import mirror
from kernelscope.worker.devices import WorkerDevice, try_lock
from kernelscope.worker.failures import Failure
from kernelscope.worker.lease import Lease
from kernelscope.worker.machine import Environment, Machine, installation_of

PREFIX = "kernelscope-submission-"
MAX_KEPT_BYTES = 2 * 10**9


class Workspace:
    def __init__(self, root: Path, machine: Machine, device: WorkerDevice, lease: Lease) -> None:
        self.root, self.machine, self.device, self.lease = root, machine, device, lease
        self.files, self.task, self.kept = root / "files", root / "task", root / "kept"
        self._library, self._kept_bytes = root / "library", 0

    @property
    def environment(self) -> Environment:
        return self.machine.environments[self.lease.assignment.environment]

    @property
    def script_command(self) -> list[str]:
        """Returns a script's command line. Its environment's Python comes first on a sandbox's PATH."""
        job = self.lease.assignment
        return [self.environment.python.name, "./" * job.entry.startswith("-") + job.entry, *shlex.split(job.arguments)]

    def budget(self) -> float:
        """Returns the seconds to search for, capped at the worker's time limit."""
        asked, most = self.lease.assignment.budget, self.machine.limits.seconds
        if asked > most:
            self.lease.log(f"This worker allows {most:g} s, so the budget of {asked} s is cut to that.\n")
        return min(asked, most)

    def fetch(self) -> None:
        for folder in (self.files, self.task, self.kept, self._library):
            folder.mkdir()
        (self._library / "kernelscope").symlink_to(Path(kernelscope.__file__).resolve().parent)
        for file in self.lease.assignment.files:
            if not (target := (self.files / file.path).resolve()).is_relative_to(self.files):
                raise Failure(f"{file.path!r} is not a plain relative path.")
            self.lease.download(file, _with_parent(target))
            if file.path == self.lease.assignment.reference and (source := _task_part(target)):
                _with_parent(self.task / file.path).write_text(source, encoding="utf-8")
            elif file.is_of_task:
                _with_parent(self.task / file.path).hardlink_to(target)
        for name, folder in self.machine.model_folders.items():
            for files in (self.files, self.task):
                with suppress(FileExistsError):  # the submission's own comes first
                    _with_parent(files / "models" / name).symlink_to(folder)

    def sandbox(self, files: Path, time_factor: int = 1) -> Sandbox:
        """Makes a sandbox that sees `files` alone, with `time_factor` times the worker's time limit."""
        folder = Path(tempfile.mkdtemp(prefix="work-", dir=self.root))
        mirror(files.iterdir(), folder)
        tools = self.machine.tools_for(self.device).values()
        shared = [self._library, *self.environment.folders, *self.machine.model_folders.values()]
        path = [self.environment.python.parent, os.environ.get("PATH", os.defpath), *(tool.parent for tool in tools)]
        variables = {
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": str(self._library),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",  # names the line of a crash
            "HF_HUB_OFFLINE": "1",  # fails at once, where it would wait for a network
            **compiler_caches(folder),
        }
        return Sandbox(
            folder,
            read_only=[files, *shared, *(part for tool in tools for part in installation_of(tool))],
            devices=[Path(node) for node in self.device.gpu.device_nodes] if self.device.gpu else [],
            environment=variables | self.device.variables(self.machine.is_sandboxed),
            limits=replace(self.machine.limits, seconds=time_factor * self.machine.limits.seconds),
            isolated=self.machine.is_sandboxed,
        )

    def keep(self, sandbox: Sandbox, path: Path) -> Path:
        """Copies a plain file out of a sandbox that has ended."""
        name = path.relative_to(sandbox.folder)
        if os.path.realpath(path) != str(path) or not path.is_file():
            raise Failure(f"It ended without leaving its profile, {name}. It may have exited early.")
        self._kept_bytes += path.stat().st_size
        if self._kept_bytes > MAX_KEPT_BYTES:
            raise Failure(f"Its profile is over {MAX_KEPT_BYTES / 1e9:g} GB, which is the limit. Make it shorter.")
        return Path(shutil.copyfile(path, _with_parent(self.kept / name)))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Makes a folder that is locked while in use, which tells it from one that a killed worker left."""
    root = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    lock = os.open(root, os.O_RDONLY)
    try:
        try_lock(lock)
        yield root
    finally:
        _remove(root)
        os.close(lock)


def remove_leftovers() -> None:
    for root in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            lock = os.open(root, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
            if os.fstat(lock).st_uid == os.getuid() and try_lock(lock):
                _remove(root)
            os.close(lock)


def _task_part(file: Path) -> str | None:
    return task_source(file.read_text(encoding="utf-8-sig", errors="replace"), keep_line_numbers=True)


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _remove(root: Path) -> None:
    """Removes a tree that may be unreadable, or nested deeper than shutil goes. Neither tool follows a link."""
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*command, root], capture_output=True, check=False)

"""Starts the children of an evaluation, each in a sandbox of its own."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Literal

from kernelscope.gpus import Gpu
from kernelscope.harness.child_process import ChildProcess
from kernelscope.harness.sandbox import Sandbox, why_unavailable
from kernelscope.harness.sandbox.local import local_sandbox
from kernelscope.harness.timing import TimingLock

TIMEOUT_SECONDS = 60  # the default for one step of a submission

Role = Literal["reference", "submission"]
# Gives a new sandbox, with a working folder of its own, that sees its Python and these files. The first is its own.
Launcher = Callable[[Role, list[Path]], Sandbox]

SERVICES: dict[Role, str] = {
    "reference": "kernelscope.evaluation.child.reference:ReferenceRunner",
    "submission": "kernelscope.evaluation.child.submission:SubmissionRunner",
}


@dataclass(frozen=True)
class ChildFactory:
    launcher: Launcher
    python: str = sys.executable
    log: Callable[[str], None] | None = None  # receives what the children print
    cancelled: threading.Event | None = None
    lock: TimingLock = field(default_factory=TimingLock)  # stops the other children while two are timed

    def start(self, role: Role, path: Path, sandbox: Sandbox) -> ChildProcess:
        service = SERVICES[role]
        return self.lock.start(lambda: ChildProcess(sandbox, service, path, self.python, self.log, self.cancelled))


@contextmanager
def local_launcher(sandbox: bool = True, python: str = sys.executable, gpu: Gpu | None = None) -> Iterator[Launcher]:
    """Gives sandboxes on this machine, which are isolated if that is wanted and bubblewrap works."""
    isolated = sandbox and not why_unavailable()
    with TemporaryDirectory(prefix="kernelscope-", ignore_cleanup_errors=True) as scratch:
        yield lambda role, files: local_sandbox(Path(mkdtemp(prefix=role, dir=scratch)), files, python, isolated, gpu)

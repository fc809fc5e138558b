"""The reference's process and the submission's, as objects in the judge."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from kernelscope.evaluation.launchers import ChildFactory, Role
from kernelscope.evaluation.source import read_source
from kernelscope.gpus.memory import is_retryable
from kernelscope.harness.child_process import Answer, ChildDied, ChildError
from kernelscope.harness.task import TaskError

STARTUP_SECONDS = 300  # to import torch, which is not the submission's doing
REFERENCE_TIMEOUT_FACTOR = 3  # some requests make several calls of the reference
MAX_MEMORY_SHARE = 0.25  # of a sandbox's limit, for a constructor's arguments, which the judge holds outside of it


class ReferenceFailed(TaskError):
    """The reference cannot run this case."""


class OutOfMemory(TaskError):
    """The GPU had too little free memory for code that would fit in it. That says nothing of either file."""


class DeviceFacts(Struct):
    kind: Literal["cpu", "cuda"]
    name: str
    architecture: str | None = None
    processors: int | None = None
    memory_bytes: int | None = None
    uuid: str = ""


class ModelProcess:
    """It starts importing PyTorch at once, and takes no GPU memory until it is opened."""

    def __init__(self, factory: ChildFactory, role: Role, files: list[Path], seconds: float) -> None:
        self.path, self.seconds, self.has_died = files[0], seconds, False
        self.factory, self._role = factory, role
        self.child = factory.start(role, self.path, factory.launcher(role, files))

    def ask(self, method: str, answer_type: type[Answer], blobs: Sequence[Any] = (), **arguments: Any) -> Answer:
        self.send(method, blobs, **arguments)
        return self.receive(answer_type)

    def send(self, method: str, blobs: Sequence[Any] = (), **arguments: Any) -> None:
        with self._explaining():
            self.child.send(method, blobs, seconds=self.seconds, **arguments)

    def receive(self, answer_type: type[Answer], seconds: float | None = None) -> Answer:
        with self._explaining():
            return self.child.receive(answer_type, seconds or self.seconds, max_bytes=0)[0]

    def restart(self) -> None:
        """Starts it again in the same folder, where what it has compiled is still cached."""
        self.factory.lock.close(self.child)
        self.child, self.has_died = self.factory.start(self._role, self.path, self.child.sandbox), False

    def close(self) -> None:
        self.factory.lock.close(self.child)
        with suppress(RecursionError):
            shutil.rmtree(self.child.sandbox.folder, ignore_errors=True)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (ChildError, ChildDied) as error:
            self.has_died |= isinstance(error, ChildDied)
            if is_retryable(str(error)):
                raise OutOfMemory(
                    f"The GPU had too little free memory for the {self._role}, so there is no verdict. "
                    f"Run it again when no other program uses the GPU.\n{error}"
                ) from error
            if self._role == "reference":
                raise ReferenceFailed(str(error)) from error
            raise


class SubmissionProcess(ModelProcess):
    def __init__(self, factory: ChildFactory, path: Path, task: Path, seconds: float) -> None:
        super().__init__(factory, "submission", [path, task], seconds)
        self._is_importing = False

    def begin_import(self) -> None:
        """Lets it import its file, which may compile a kernel for a minute, while the judge does other work."""
        if not self._is_importing:
            self.source = read_source(self.path)  # before it runs, since it could change its own file
            self.send("ready")
            self.send("open")
            self._is_importing = True

    def open(self, device: str) -> None:
        if self.has_died:
            self.restart()
        self.begin_import()
        self._is_importing = False
        self.receive(object, STARTUP_SECONDS)
        self.receive(object)
        self.ask("start", object, device=device)


class ReferenceProcess(ModelProcess):
    """Runs the task, whose errors become `ReferenceFailed`. It restarts if it dies, as after a GPU assertion."""

    def __init__(self, factory: ChildFactory, path: Path, device: str | None, seconds: float) -> None:
        super().__init__(factory, "reference", [path], REFERENCE_TIMEOUT_FACTOR * seconds)
        self._wanted_device = device

    def open(self) -> None:
        if self.has_died:
            self.restart()
        try:
            self.send("start", device=self._wanted_device)
            self.device = self.receive(DeviceFacts, STARTUP_SECONDS)
            self.ask("open", object, private=not self.child.sandbox.isolated)
        except ReferenceFailed as error:
            lacks_torch = "No module named 'torch'" in str(error)
            raise TaskError("Evaluation needs PyTorch: `pip install torch`." if lacks_torch else str(error)) from error

    def send(self, method: str, blobs: Sequence[Any] = (), **arguments: Any) -> None:
        if self.has_died:
            self.open()
        super().send(method, blobs, **arguments)

    def fetch(self, method: str, answer_type: type[Answer], **arguments: Any) -> tuple[Answer, list[Any]]:
        """Also returns the answer's byte strings or file, which the judge passes on to the submission unopened."""
        self.send(method, **arguments)
        max_bytes = MAX_MEMORY_SHARE * self.child.sandbox.limits.memory_bytes
        with self._explaining():
            return self.child.receive(answer_type, self.seconds, max_bytes, accepts_file=True)

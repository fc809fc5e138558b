"""The GPUs that a worker runs code on, or the CPU in their place."""

import fcntl
import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelscope import gpus
from kernelscope.worker import SetupError

LOCKS = Path("/tmp")  # never TMPDIR, on which two workers of a machine may disagree
LOCK_POLL_S = 0.2


@dataclass(frozen=True)
class WorkerDevice:
    gpu: gpus.Gpu | None  # None for the CPU

    @property
    def key(self) -> str:
        return self.gpu.key if self.gpu else "cpu"

    @property
    def torch_name(self) -> str:
        return "cuda" if self.gpu else "cpu"

    def variables(self, is_sandboxed: bool) -> dict[str, str]:
        if not self.gpu:
            return {"CUDA_VISIBLE_DEVICES": ""}
        # A sandbox holds this GPU's device node alone, so there its number would be wrong.
        return self.gpu.compiler_variables | (self.gpu.variables if self.gpu.uuid or not is_sandboxed else {})

    def health(self) -> tuple[dict[str, Any], str]:
        """Returns its readings, and what keeps it from working."""
        if not self.gpu:
            return {}, ""
        now = gpus.health(self.gpu)
        readings = {name: getattr(now, name) for name in ("temperature_c", "power_w", "memory_used_bytes")}
        readings["throttle_reasons"] = [reason.replace("_", " ") for reason in now.throttle]
        is_lost = self.gpu.memory_bytes and now == gpus.HealthSample()  # it did answer at the start
        return readings | {"memory_total_bytes": self.gpu.memory_bytes}, "Its GPU does not answer." if is_lost else ""

    @contextmanager
    def reserved(self, stopping: threading.Event) -> Iterator[None]:
        """Waits until no other worker of this machine uses the GPU, or until this one stops."""
        if not self.gpu:
            yield
            return
        lock = _open_shared(LOCKS / f"kernelscope-gpu-{hashlib.sha256(self.key.encode()).hexdigest()[:16]}.lock")
        try:
            while not try_lock(lock) and not stopping.wait(LOCK_POLL_S):
                pass
            yield
        finally:
            os.close(lock)


def choose(named: Sequence[str]) -> list[WorkerDevice]:
    found = visible_gpus() if set(named) != {"cpu"} else []
    if not named and not found:
        raise SetupError(
            "There is no GPU here. `kernelscope doctor` says what is missing, and --device cpu needs none."
        )
    known = {gpu.number: WorkerDevice(gpu) for gpu in found} | {"cpu": WorkerDevice(None)}
    wanted = dict.fromkeys(name.removeprefix("cuda:") for name in named)
    if unknown := [name for name in wanted if name not in known]:
        raise SetupError(f"There is no device {unknown[0]!r} here. The devices are: {', '.join(known)}.")
    return [known[name] for name in wanted] or [WorkerDevice(gpu) for gpu in found]


def visible_gpus() -> list[gpus.Gpu]:
    gpus.nvidia.make_device_nodes()
    return gpus.visible()


def try_lock(descriptor: int) -> bool:
    """Tries to lock a file. The lock ends with the descriptor, and so with the process, however that dies."""
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _open_shared(path: Path) -> int:
    """Opens a lock file, even another account's: Linux refuses O_CREAT on such a file in /tmp."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    os.fchmod(descriptor, 0o444)
    return descriptor

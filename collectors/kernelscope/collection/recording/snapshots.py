"""Records the allocator's history, and saves a memory snapshot of the warm-up steps or of a failed allocation."""

import atexit
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kernelscope.collection import bundles, environment
from kernelscope.collection.recording import ranks
from kernelscope.collection.recording.messages import CannotRecord, warn
from kernelscope.collection.recording.tensor_labels import Labels

RECORD_MEMORY = "KERNELSCOPE_RECORD_MEMORY"  # `kernelscope record --memory` sets it
FILE_NAME = "memory.pickle"
MAX_EVENTS = 200_000  # a few steps of a large model. Older events are overwritten
# cuDNN may fail many times while it looks for a workspace that fits, and a snapshot takes up to seconds.
MIN_SAVE_INTERVAL_S = 10.0

Writer = Callable[[Path], Path]  # writes a bundle to that path


class MemoryHistory:
    """The history is off while steps are timed and traced, since taking a stack slows each allocation."""

    _watching: "MemoryHistory | None" = None  # PyTorch cannot remove an observer, so one serves all recordings

    def __init__(self, on_failure: Callable[[Writer], None]) -> None:
        import torch

        if not torch.cuda.is_available():
            raise CannotRecord("PyTorch sees no GPU here.")
        self._torch, self._on_failure, self._process = torch, on_failure, os.getpid()
        self._marks: list[int] = []
        self._saved_at, self._unsaved = -MIN_SAVE_INTERVAL_S, False
        self._limits: dict[int, int] = {}
        self._scratch = TemporaryDirectory(prefix="kernelscope-")
        self.files: dict[str, Path] = {}  # for the bundle
        self.has_failed = self._is_paused = False
        torch.cuda.init()
        earlier, MemoryHistory._watching = MemoryHistory._watching, self
        # A history that the program turned on keeps its settings.
        self._is_ours: bool = earlier._is_ours if earlier else not torch._C._cuda_isHistoryEnabled()
        if not earlier:
            torch._C._cuda_attach_out_of_memory_observer(_observe)
        atexit.register(self.flush)
        self.resume()

    def recording(self, steps: Iterable[None], cleanup: ExitStack) -> Iterator[None]:
        """Marks these steps and keeps a snapshot of them. The history then pauses until the cleanup."""
        for _ in steps:
            self._marks.append(time.time_ns() // 1000)
            yield
        try:
            self.files = self._dump(self._snapshot(), "warm-up")
        except Exception as error:
            warn("saved no memory snapshot", error)
        self._marks = []
        if self._is_ours:
            self._is_paused = True
            cleanup.callback(self.resume)
            self._torch.cuda.memory._record_memory_history(None)

    def resume(self) -> None:
        if self._is_ours:
            self._torch.cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=MAX_EVENTS)
        self._is_paused = False

    def flush(self) -> None:
        """Saves a failure that followed another too soon. The history still holds it."""
        if self._unsaved and os.getpid() == self._process:
            with suppress(Exception):
                self._save(self._snapshot())

    def failed(self, device: int, requested: int, limit: int, free: int) -> None:
        self.has_failed = self._unsaved = True
        self._limits[device] = limit
        if self._is_paused or time.monotonic() - self._saved_at >= MIN_SAVE_INTERVAL_S:
            snapshot = self._snapshot()
            if self._is_paused:
                event = {"action": "oom", "size": requested, "device_free": free, "stream": 0, "frames": []}
                snapshot["device_traces"][device].append(event)
            self._save(snapshot)

    def _save(self, snapshot: dict[str, Any]) -> None:
        rank, world_size = ranks.place()
        facts = environment.of_pytorch(self._torch, next(iter(self._limits)))
        manifest = bundles.Manifest(rank=rank, world_size=world_size, environment=facts)
        files = self._dump(snapshot, "failure")
        self._on_failure(lambda path: bundles.write(path, manifest, files))
        self._saved_at, self._unsaved = time.monotonic(), False

    def _dump(self, snapshot: dict[str, Any], name: str) -> dict[str, Path]:
        path = Path(self._scratch.name, name)
        with path.open("wb") as file:
            pickle.dump(snapshot, file)
        return {FILE_NAME: path}

    def _snapshot(self) -> dict[str, Any]:
        """Returns PyTorch's snapshot, with what it lacks: the steps, the GPU, and the names of tensors and modules."""
        cuda, labels = self._torch.cuda, Labels(self._torch)
        snapshot: dict[str, Any] = cuda.memory._snapshot()
        labels.name_frames(event for trace in snapshot["device_traces"] for event in trace)
        snapshot.setdefault("external_annotations", []).extend(
            {"stage": stage, "name": f"ProfilerStep#{number}", "device": 0, "time_us": moment}
            for number, moment in enumerate(self._marks)
            for stage in ("START", "END")
        )
        devices = sorted({segment["device"] for segment in snapshot["segments"]} | set(self._limits))
        added: dict[str, Any] = {"labels": labels.by_address, "limit_bytes": {}}
        for device in devices:
            (free, total), name = cuda.mem_get_info(device), cuda.get_device_name(device)
            fraction = getattr(cuda, "get_per_process_memory_fraction", lambda device: 1)(device)
            cap = self._limits.get(device, int(fraction * total))
            added["limit_bytes"][device] = min(cap, cuda.memory_reserved(device) + free)
            added |= {"gpu": name, "capacity_bytes": total}
        return snapshot | {"kernelscope": added}


def start(is_asked: bool, on_failure: Callable[[Writer], None]) -> MemoryHistory | None:
    """Starts the history if the program or `kernelscope record` asks for it. The recording goes on without one."""
    try:
        return MemoryHistory(on_failure) if is_asked or os.environ.get(RECORD_MEMORY) else None
    except Exception as error:
        warn("records no memory history", error)
        return None


def _observe(device: int, requested: int, limit: int, free: int) -> None:
    """PyTorch calls this just before it raises. An error here would replace the program's own."""
    try:
        if MemoryHistory._watching:
            MemoryHistory._watching.failed(device, requested, limit, free)
    except Exception as error:
        warn("saved no memory snapshot", error)

"""Records the allocator's history, and saves a memory snapshot of the warm-up steps or of a failed allocation."""

import atexit
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kernelscope.collection import bundles, environment
from kernelscope.collection.recording import ranks
from kernelscope.collection.recording.messages import CannotRecord, warn
from kernelscope.collection.recording.tensor_labels import Labels

RECORD_MEMORY = "KERNELSCOPE_RECORD_MEMORY"  # `kernelscope record --memory` sets it
FILE_NAME, FAILURE_SUFFIX = "memory.pickle", "-out-of-memory.zip"
MAX_EVENTS = 200_000  # a few steps of a large model. Older events are overwritten
RETRY_WAIT_S = 1.0  # after a failure that the operator may yet work around

Writer = Callable[[Path], Path]  # writes a bundle to that path


class MemoryHistory:
    """A process has one history. It is off while steps are timed and traced, since stacks slow each allocation."""

    running: "MemoryHistory | None" = None

    def __init__(self, on_failure: Callable[[Writer], None]) -> None:
        import torch

        if not torch.cuda.is_available():
            raise CannotRecord("PyTorch sees no GPU here.")
        self._torch, self._process, self._lock = torch, os.getpid(), threading.RLock()
        self._scratch = TemporaryDirectory(prefix="kernelscope-")
        self._marks: list[int] = []
        self._limits: dict[int, int] = {}  # by the device that has failed
        self._is_paused = self._is_pending = self.has_failed = False
        self.on_failure = on_failure
        self.files: dict[str, Path] = {}  # for the bundle
        torch.cuda.init()
        self._is_ours = not torch._C._cuda_isHistoryEnabled()  # one that the program turned on keeps its settings
        torch._C._cuda_attach_out_of_memory_observer(self._observe)
        atexit.register(self.flush)
        self._resume()

    def recording(self, steps: Iterable[None], cleanup: ExitStack) -> Iterator[None]:
        """Marks these steps and keeps a snapshot of them. The history then pauses until the cleanup."""
        cleanup.callback(self.flush)
        self._marks = []
        for _ in steps:
            self._marks.append(time.time_ns() // 1000)
            yield
        self.flush()
        with _guarded():
            self.files = self._dump(self._snapshot(), "warm-up")
        self._marks = []
        if self._is_ours:
            self._is_paused = True
            cleanup.callback(self._resume)
            self._torch.cuda.memory._record_memory_history(None)

    def has_run_out(self) -> bool:
        self.flush()
        return self.has_failed

    def flush(self) -> None:
        """Saves a failure that was put off, unless its operator went on."""
        if os.getpid() != self._process:
            return
        with self._lock, _guarded():
            was_pending, self._is_pending = self._is_pending, False
            if was_pending and any(map(_ends_in_failure, (snapshot := self._snapshot())["device_traces"])):
                self._save(snapshot)

    def _resume(self) -> None:
        # With a stack for each free too, PyTorch 2.11 crashes in the backward pass of a checkpointed model.
        if self._is_ours:
            self._torch.cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=MAX_EVENTS)
        self._is_paused = False

    def _observe(self, device: int, requested: int, limit: int, free: int) -> None:
        """PyTorch calls this just before it raises. An error here would replace the program's own."""
        caller = sys._getframe().f_back  # None in the backward pass
        with self._lock, _guarded():
            self._limits[device] = limit
            if self._is_paused:
                snapshot = self._snapshot()
                event = {"action": "oom", "size": requested, "device_free": free, "stream": 0, "frames": []}
                snapshot["device_traces"][device].append(event)
                self._save(snapshot)
            elif caller and "conv" not in caller.f_code.co_name and not self.has_failed:
                self._save(self._snapshot())
            elif not self._is_pending:  # cuDNN catches the error, and tries a smaller workspace
                self._is_pending, timer = True, threading.Timer(RETRY_WAIT_S, self.flush)
                timer.daemon = True
                timer.start()

    def _save(self, snapshot: dict[str, Any]) -> None:
        self.has_failed, (rank, world_size) = True, ranks.place()
        facts = environment.of_pytorch(self._torch, next(iter(self._limits)))
        manifest = bundles.Manifest(rank=rank, world_size=world_size, environment=facts)
        files = self._dump(snapshot, "failure")
        self.on_failure(lambda path: bundles.write(path, manifest, files))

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
        added: dict[str, Any] = {"labels": labels.by_address, "limit_bytes": {}}
        for device in {segment["device"] for segment in snapshot["segments"]} | set(self._limits):
            (free, total), name = cuda.mem_get_info(device), cuda.get_device_name(device)
            fraction = getattr(cuda, "get_per_process_memory_fraction", lambda device: 1)(device)
            cap = self._limits.get(device, int(fraction * total))
            added["limit_bytes"][device] = max(min(cap, cuda.memory_reserved(device) + free), 1)
            added |= {"gpu": name, "capacity_bytes": total}
        return snapshot | {"kernelscope": added}


def start(is_asked: bool, on_failure: Callable[[Writer], None]) -> MemoryHistory | None:
    """Starts the history, or takes over one that runs, if the program or `kernelscope record` asks for it."""
    if not (is_asked or os.environ.get(RECORD_MEMORY)):
        return None
    with _guarded():
        history = MemoryHistory.running = MemoryHistory.running or MemoryHistory(on_failure)
        history.on_failure, history.has_failed, history.files = on_failure, False, {}
    return MemoryHistory.running


def start_with_cuda(on_failure: Callable[[Writer], None]) -> None:
    """Starts the history once the program starts CUDA. Before that it may yet choose its GPUs, or fork."""
    import torch

    if os.environ.get(RECORD_MEMORY):
        torch.cuda._lazy_call(lambda: start(True, on_failure))


def _ends_in_failure(trace: list[dict[str, Any]]) -> bool:
    """Returns whether an allocation failed, and the same call made none after it."""
    following = None
    for event in reversed(trace):
        if event["action"] == "oom":
            return following is None or following.get("frames") != event.get("frames")
        following = event if event["action"] == "alloc" else following
    return False


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn("saved no memory snapshot", error)

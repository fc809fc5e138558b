"""Traces a window of time, in a program that has no steps."""

import _thread
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import FrameType

import torch

from kernelscope.collection import bundles, environment
from kernelscope.collection.recording import tracing
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.messages import warn
from kernelscope.collection.recording.progress import WINDOW_SECONDS

POLL_SECONDS = 0.25
NO_STEPS = (
    "No steps were found: no optimizer made updates, and no module was called again and again. This is a window of "
    "time instead. To mark the steps, add `kernelscope.profile`. If the program only starts slowly, raise `--wait`."
)
# PyTorch's profiler sees the thread that starts it, and only a signal's handler can interrupt the main thread.
SIGNAL = signal.SIGURG


class Window:
    def __init__(self, folder: Path, on_saved: Callable[[], None]) -> None:
        self._folder, self._on_saved, self._process = folder, on_saved, os.getpid()
        self._cancelled, self._cleanup = threading.Event(), ExitStack()
        self._trace: tracing.Trace | None = None
        self._has_gpu = False

    def open_after(self, seconds: float, has_gpu: bool) -> None:
        self._has_gpu = has_gpu
        if not seconds:
            self._open()
        self._in_background(lambda: self._cancelled.wait(seconds))

    def open_when_busy(self, seconds: float, has_gpu: bool, expects_steps: Callable[[], bool]) -> None:
        """Opens it once the program has worked for that long. Beside a GPU, preparing data on the CPU is no work."""

        def work() -> float:
            if not has_gpu:
                return time.process_time() / (POLL_SECONDS / 2)
            return torch.cuda.memory_stats().get("allocation.all.allocated", 0) if torch.cuda.is_initialized() else 0

        def wait() -> None:
            busy, before = 0.0, work()
            while busy < seconds and not self._cancelled.wait(POLL_SECONDS):
                busy += POLL_SECONDS * (work() >= before + 1 and not expects_steps())
                before = work()

        self._has_gpu = has_gpu
        self._in_background(wait)

    def cancel(self) -> None:
        self._cancelled.set()
        self._trace = None
        self._cleanup.close()

    def close(self) -> bool:
        """Saves the window, if it is open and PyTorch has done anything in it."""
        trace, self._trace = self._trace, None
        self._cancelled.set()
        if not trace or os.getpid() != self._process:
            return False
        with self._cleanup:
            if b'"cpu_op"' not in (path := trace.export()).read_bytes():
                return False
            device = self._device
            manifest = bundles.Manifest(device="gpu" if device.is_gpu else "cpu", warnings=[NO_STEPS])
            manifest.environment = environment.of_machine(device.gpu) | environment.of_pytorch(torch, device.index)
            bundles.write(self._folder / f"window-{self._process}.zip", manifest, {"trace.json": path})
        return True

    def _open(self) -> None:
        tracing.check_free()
        self._device = TorchDevice("cuda" if self._has_gpu and torch.cuda.is_available() else "cpu")
        self._trace = self._cleanup.enter_context(tracing.Trace(self._device, 0, None, stacks=False))

    def _in_background(self, wait: Callable[[], object]) -> None:
        def run() -> None:
            wait()
            while not self._cancelled.is_set():
                if self._trace and self._cancelled.wait(WINDOW_SECONDS):
                    return
                _thread.interrupt_main(SIGNAL)
                self._cancelled.wait(POLL_SECONDS)

        with suppress(ValueError):  # PyTorch was imported by another thread
            signal.signal(SIGNAL, self._toggle)
            threading.Thread(target=run, name="kernelscope-window", daemon=True).start()

    def _toggle(self, number: int, frame: FrameType | None) -> None:
        callers = [each.f_code for each, _ in traceback.walk_stack(frame)]
        is_busy = any("importlib" in code.co_filename or code is self._toggle.__code__ for code in callers)
        if is_busy or self._cancelled.is_set():  # the profiler imports modules too, which may be half made
            return
        try:
            if not self._trace:
                self._open()
            elif self.close():
                self._on_saved()
        except Exception as error:
            self._cancelled.set()
            warn("saved no profile", error)

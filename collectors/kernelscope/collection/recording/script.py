"""Records an unedited program. `kernelscope record` injects `start` into each of its processes that import PyTorch."""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kernelscope.collection.recording import ranks, snapshots
from kernelscope.collection.recording.delivery import BundleDelivery, Destination
from kernelscope.collection.recording.messages import tell
from kernelscope.collection.recording.progress import Progress, RecordingOptions
from kernelscope.collection.recording.recorder import Recorder
from kernelscope.collection.recording.session import StepSchedule
from kernelscope.collection.recording.window import Window
from kernelscope.harness.child.steps import StepFinder
from kernelscope.harness.injection import end_command

MIN_EVALUATIONS = 20  # calls that fill the wait, so that a pause to compile or to prepare data counts for little
MAX_RANK_WAIT_S = 120  # for the other ranks of this machine to save their traces


def start(**options: Any) -> None:
    ScriptRecorder(RecordingOptions(**options)).install()


class ScriptRecorder(StepFinder):
    def __init__(self, options: RecordingOptions) -> None:
        super().__init__(options.ignore_optimizers)
        self._options, self._progress = options, Progress()
        self._recorder: Recorder[Any] | None = None
        self._began = self._last_call = time.monotonic()
        self._evaluating_s = 0.0
        self._window = Window(Path(options.folder), self._finish)

    def install(self) -> None:
        atexit.register(self._on_exit)
        if not self._options.counter_seconds:  # memory can run out before any step ends
            delivery = BundleDelivery(Destination(self._options.folder, None, {}))
            snapshots.start_with_cuda(delivery.save_failure)
        if self._options.window_after is not None:
            self._window.open_after(self._options.window_after, self._options.has_gpu)
            return
        super().install()
        if not self._options.counter_seconds:
            self._window.open_when_busy(self._options.wait, self._options.has_gpu, self._expects_steps)

    def on_new_source(self) -> None:
        if self._recorder:
            self._recorder.cancel()
        self._recorder, self._progress.steps = None, 0

    def call_model(self, model: Any, call: Callable[[], Any]) -> Any:
        """Stops a program that has an optimizer but only evaluates, so that it can run again with calls as steps."""
        options, now = self._options, time.monotonic()
        gap, self._last_call = min(now - self._last_call, options.wait / MIN_EVALUATIONS), now
        self._evaluating_s = 0 if torch.is_grad_enabled() else self._evaluating_s + gap
        is_waiting = self.has_optimizer and not (self.source or options.let_run or options.counter_seconds)
        if is_waiting and self._evaluating_s > options.wait:
            self._progress.model_calls = max(self.calls.values())
            self._finish()
        return call()

    def on_step(self) -> None:
        if Recorder.is_in_use_by_program:
            self.on_new_source()
            self.close()
            return
        self._progress.steps += 1
        self._recorder = self._recorder or self._begin()
        if self._options.counter_seconds and self._progress.steps == self._options.warmup + 1:
            timer = threading.Timer(self._options.counter_seconds, self._cut_short)
            timer.daemon = True
            timer.start()
        self._recorder.step()
        self._progress.warmup = self._schedule.warmup
        if self._recorder.is_over:
            self._progress.error = str(self._recorder.error or "")
            self._finish()

    def _begin(self) -> Recorder[Any]:
        options = self._options
        self._window.cancel()
        self.narrow()
        if options.counter_seconds:
            schedule = StepSchedule(options.warmup, timed=0, traced=1)
        else:
            # Ranks must agree on the counts, or one would stop while the others wait for it.
            schedule = StepSchedule(warmup=5, timed=12, traced=5, is_adaptive=not ranks.is_distributed())
            if not ranks.place()[0]:
                tell(f"recording. A step ends with each {self.description}.")
        if options.steps:
            schedule.is_adaptive = False
            schedule.fit(options.steps)
        self._schedule = schedule
        self._progress.save(options.folder)
        return Recorder(schedule, Destination(options.folder, None, {}), None, is_injected=True)

    def _expects_steps(self) -> bool:
        return self.has_optimizer or self.is_in_model

    def _finish(self) -> None:
        self.close()
        self._progress.is_done, self._progress.has_stopped = True, not self._options.let_run
        self._progress.save(self._options.folder)
        if self._options.let_run:
            return
        deadline = time.monotonic() + MAX_RANK_WAIT_S
        while time.monotonic() < deadline and self._others_are_recording():
            time.sleep(0.1)
        if self._options.counter_seconds and torch.version.hip:
            ctypes.CDLL(None).exit(0)  # rocprofv3 writes its files in a handler of the C library's
        end_command()

    def _others_are_recording(self) -> bool:
        return any(each.steps and not each.is_done for each in Progress.read_all(self._options.folder))

    def _cut_short(self) -> None:
        self._progress.is_cut_short = True
        self._finish()

    def _on_exit(self) -> None:
        self._window.close()
        if self._recorder and not self._recorder.is_over:
            self._recorder.close()
        progress = self._progress
        progress.is_done, progress.seconds = True, time.monotonic() - self._began
        progress.calls_profile = Recorder.is_in_use_by_program
        progress.model_calls = max(self.calls.values(), default=0)
        progress.save(self._options.folder)

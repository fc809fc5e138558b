"""One model on one device: starts a process for each set of fixes, and times and profiles it."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict, Unpack, cast

from msgspec import Struct

from kernelscope.harness.child_process import ChildDied, ChildError
from kernelscope.harness.sandbox import Sandbox, why_unavailable
from kernelscope.harness.sandbox.local import local_sandbox
from kernelscope.harness.sandbox.reports import report_and_scenarios
from kernelscope.harness.task import TaskError
from kernelscope.harness.timing import TimingLock
from kernelscope.trials import timing
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.result import Code, Mode
from kernelscope.trials.timing import Fixes
from kernelscope_analysis import InputError, Report
from kernelscope_analysis.scenarios import Scenarios

TIMEOUT_SECONDS = 300
TRACED_STEPS = 3
MAX_WARMING = 4  # the original, the best so far, and two baselines
# What several processes may need while they warm up side by side: of the GPU's memory each, and cores in all.
MAX_PEAK_MEMORY, MIN_CORES = 0.15, 4


class TrialOptions(TypedDict, total=False):
    """`try_fixes`, `optimize` and `batch_sweep` take these. Each raises `TaskError` for a broken model."""

    device: str | None  # cpu or cuda; by default a GPU if there is one
    mode: Mode  # by default inference, or for a script whatever it does
    bundles: Path | None  # a folder that gets each profile
    timeout: float  # the seconds that one stage of a trial may take; ten times that while a compiler runs
    sandbox: bool | Sandbox  # whether to make one here, or the one to use; all processes share its compilers' caches
    python: str
    progress: Callable[[str, float], None] | None
    log: Callable[[str], None] | None  # receives what the model prints
    cancelled: threading.Event | None


class DoesNotApply(Exception):
    """The fix has nothing to change in this model. The message says why."""


class DeviceName(Struct):
    kind: str
    name: str


class ModelInfo(Struct):
    is_random: bool
    types: list[str]
    peak_memory_share: float = 0

    @property
    def leaves_room(self) -> bool:
        return self.peak_memory_share < MAX_PEAK_MEMORY and (os.cpu_count() or 1) >= MIN_CORES


class Profiled(NamedTuple):
    report: Report | None
    bundle: str | None = None
    failure: str = ""


class StopSignal(threading.local):
    """Ends a request, as the caller's event does, once the deadline of its own thread has passed."""

    def __init__(self, cancelled: threading.Event | None) -> None:
        self.cancelled, self.deadline = cancelled or threading.Event(), float("inf")

    def is_set(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() > self.deadline


class VariantPool:
    """Keeps a process for each variant of the model, under `TrialOptions`. The original is the one with no fixes."""

    is_script = False

    def __init__(self, model: Path | str, timing_lock: TimingLock | None = None, **options: Unpack[TrialOptions]):
        if unknown := options.keys() - TrialOptions.__annotations__.keys():
            raise TypeError(f"There is no option called {min(unknown)!r}.")
        device, mode = options.get("device"), options.get("mode", "inference")
        sandbox, python, log = options.get("sandbox", True), options.get("python", sys.executable), options.get("log")
        if device not in (None, "cpu", "cuda") or mode not in ("inference", "training"):
            raise ValueError(f"The device is cpu or cuda and the mode inference or training: not {device!r}, {mode!r}.")
        self.path, self.mode, self.stop = Path(model).resolve(), mode, StopSignal(options.get("cancelled"))
        self.progress = options.get("progress") or (lambda stage, share: None)
        self.notes: list[str] = []
        self.refusals: dict[str, str] = {}  # why a fix does not apply, where the original can tell
        self.scenarios: dict[Fixes, Scenarios | None] = {}  # of each profile
        self._wanted_device, self._bundles = device, options.get("bundles")
        self._timeout, self._timing_lock = options.get("timeout", TIMEOUT_SECONDS), timing_lock or TimingLock()
        self._cleanup = ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="kernelscope-", ignore_cleanup_errors=True)
        self._scratch = Path(self._cleanup.enter_context(scratch))
        self._reading_limits = sandbox.limits if isinstance(sandbox, Sandbox) else None
        self._sandbox = self._make_sandbox(sandbox, python)
        self._launch: Callable[[], VariantProcess] = partial(
            VariantProcess, self._sandbox, self.path, python=python, log=log, cancelled=self.stop
        )
        self._running: dict[Fixes, VariantProcess] = {}
        self._warming: dict[Fixes, Future[None]] = {}
        self._threads = self._cleanup.enter_context(ThreadPoolExecutor(MAX_WARMING))
        self._spare: VariantProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._cleanup:
            self.keep_only()
            if self._spare:
                self._timing_lock.close(self._spare)

    def start(self, fixes: Fixes, batch_size: int | None = None, is_last: bool = False) -> VariantProcess:
        """Returns a warmed-up process. Unless it `is_last`, the next process is already started beside it."""
        try:
            if warming := self._warming.pop(fixes, None):
                warming.result()
            else:
                self._warm(self._assign(fixes, is_last), fixes, batch_size)
        except DoesNotApply:
            self.end(fixes)
            raise
        return self._running[fixes]

    def prepare(self, *contenders: Fixes) -> None:
        """Starts those that are not running, in the background, since building and compiling take most of the time."""
        for fixes in contenders:
            if fixes not in self._warming and not self._is_running(fixes):
                self._warming[fixes] = self._threads.submit(self._warm, self._assign(fixes), fixes)

    def is_warming(self, fixes: Fixes) -> bool:
        return fixes in self._warming and not self._warming[fixes].done()

    def running(self, fixes: Fixes) -> VariantProcess:
        if (warming := self._warming.pop(fixes, None)) and warming.exception():
            self.end(fixes)  # the start below meets it again
        if self._is_running(fixes):
            return self._running[fixes]
        if fixes:
            return self.start(fixes)
        with as_task_error():
            return self.start(())

    def end(self, fixes: Fixes) -> None:
        self._warming.pop(fixes, None)
        if process := self._running.pop(fixes, None):
            self._timing_lock.close(process)

    def keep_only(self, *wanted: Fixes) -> None:
        for fixes in set(self._running) - set(wanted):
            self.end(fixes)

    def time(self, *contenders: Fixes, over: Fixes = ()) -> timing.StepTimes:
        """Times these variants and the one that they are compared with, while every other process is suspended."""
        return self._time(timing.Rounds(over), contenders)

    def profile(self, fixes: Fixes, name: str) -> Profiled:
        bundle = (self._bundles or self._scratch) / f"{name}.zip"
        try:
            recording = self._record(fixes)
            bundle.parent.mkdir(parents=True, exist_ok=True)
            bundle.write_bytes(recording)
            report, self.scenarios[fixes] = report_and_scenarios([bundle], self._reading_limits)
            return Profiled(report, bundle.name if self._bundles else None)
        except (ChildError, ChildDied, DoesNotApply, InputError) as error:
            self.end(fixes)
            return Profiled(None, failure=f"There is no profile. {error}")

    def code(self, fixes: Fixes) -> Code:
        return self.running(fixes).ask("code", Code)

    def _make_sandbox(self, given: bool | Sandbox, python: str) -> Sandbox:
        obstacle = why_unavailable() if given is True else None
        if not isinstance(given, Sandbox):
            given = local_sandbox(self._scratch / "model", [self.path], python, given and not obstacle)
        if not given.isolated:
            self.notes.append(f"The model ran without a sandbox{f', since {obstacle}' if obstacle else ''}.")
        return given

    def _record(self, fixes: Fixes) -> bytes:
        process = self.running(fixes)
        with self._timing_lock.exclusive(process):
            is_slowed, blobs = process.fetch("profile", bool, traced=TRACED_STEPS)
        if is_slowed:
            self.end(fixes)
        return b"".join(blobs)

    def _time(self, rounds: timing.Rounds, contenders: Sequence[Fixes]) -> timing.StepTimes:
        processes = {fixes: self.running(fixes) for fixes in (rounds.over, *contenders)}
        for process in processes.values():
            process.memory_share = process.ask("settle", float)
        with self._timing_lock.exclusive(*processes.values()):
            rounds.run(processes)
        for process in processes.values():
            process.memory_share = process.ask("settle", float)
        return rounds.times

    def _is_running(self, fixes: Fixes) -> bool:
        return fixes in self._running and self._running[fixes].is_usable

    def _assign(self, fixes: Fixes, is_last: bool = False) -> VariantProcess:
        """Gives the fixes a process, in the caller's thread: a sandbox dies with the thread that starts it."""
        self.end(fixes)
        process = self._running[fixes] = self._take_spare(is_last)
        return process

    def _take_spare(self, is_last: bool = False) -> VariantProcess:
        if self._spare and not self._spare.is_usable:
            self._timing_lock.close(self._spare)
            self._spare = None
        process = self._spare or self._timing_lock.start(self._launch)
        self._spare = self._timing_lock.start(self._launch) if self._wants_spare() and not is_last else None
        return process

    def _wants_spare(self) -> bool:
        return True

    def _warm(self, process: VariantProcess, fixes: Fixes, batch_size: int | None = None) -> None:
        process.timeout = max(self._timeout, TIMEOUT_SECONDS)  # importing is not the model's doing
        process.ask("ping", object)
        process.timeout = self._timeout
        self.device = process.ask(
            "open", DeviceName, device=self._wanted_device, training=self.mode == "training", batch_size=batch_size
        )
        if refusal := process.ask("apply", cast(Any, str | None), names=fixes):
            raise DoesNotApply(refusal)


@contextmanager
def as_task_error() -> Iterator[None]:
    try:
        yield
    except (ChildError, ChildDied) as error:
        raise TaskError(str(error)) from error

"""One recording's phases: warm up, time without a profiler, trace."""

import statistics
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from kernelscope.collection import bundles, calibration, environment
from kernelscope.collection.recording import ranks, snapshots, tracing
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.marks import can_mark_modules, marked_modules, nvtx_range
from kernelscope.collection.recording.messages import CannotRecord, tell
from kernelscope.collection.recording.timed_steps import TimedSteps, timed_steps
from kernelscope.collection.recording.warmup import until_steady
from kernelscope.gpus.watch import Watch

USUAL_TIMED = 20
PROFILER_WARMUP = 2  # CUPTI's first launches are slow
# A function is repeated for long enough that clocks settle, and that a few health samples fall within.
REPEAT_S, MAX_REPEATS = 0.5, 10_000
HOST_TIMED = 4
# An adaptive schedule times few steps before its trace, so that a short program has one, and more after it.
FIRST_TIMING_S, MIN_TIMED, LONG_TIMING_S = 5, 3, 3
# A DataLoader's workers run ahead of a traced step by two batches each, and deliver them in bursts of one each.
USUAL_WORKERS = 8

_TIMED_LATE = "A profiler had already run in this process, which can slow launches. The step time may be a little high."
_COMPILED = "Modules are not marked: hooks would disturb torch.compile. `profile(stacks=True)` gives source lines."


@dataclass
class StepSchedule:
    warmup: int
    timed: int | None  # None: as many as suit
    traced: int
    stacks: bool = False
    device: str | None = None
    memory: bool = False
    settling: int = PROFILER_WARMUP
    is_repeatable: bool = False  # steps can be added at will
    is_adaptive: bool = False  # it warms up until steps are steady, and times them again for longer after the trace

    def fit(self, steps: int) -> None:
        """Shortens the phases to fit that many steps, the least important first."""
        self.timed = USUAL_TIMED if self.timed is None else self.timed
        floors = {"timed": (5, 2, 0), "warmup": (2, 1, 0), "settling": (1, 0, 0), "traced": (3, 2, 1)}
        for level in range(3):
            for phase, floor in floors.items():
                excess, count = sum(getattr(self, each) for each in floors) - steps, getattr(self, phase)
                setattr(self, phase, count - max(min(excess, count - floor[level]), 0))


class Session:
    def __init__(self, plan: StepSchedule, on_out_of_memory: Callable[[snapshots.Writer], None]) -> None:
        self._plan, self._steps = plan, -1
        self._manifest, self._cleanup = bundles.Manifest(), ExitStack()
        self._device: TorchDevice | None = None
        self._trace: tracing.Trace | None = None
        self._has_traced_step = False
        self._trace_file: Path | None = None
        self._long_timing: TimedSteps | None = None
        self._outer_profiler = tracing.outer_profiler()
        self._memory = None if self._outer_profiler else snapshots.start(plan.memory, on_out_of_memory)
        self._phases: Generator[None, None, None] | None = None

    @property
    def is_in_first_warm_up_step(self) -> bool:
        return self._steps == 0 < self._plan.warmup

    @property
    def is_complete(self) -> bool:
        """Returns whether the trace has ended, so that later steps only refine the step time."""
        return self._trace_file is not None

    def advance(self, on_warm: Callable[[], None]) -> bool:
        """Begins a step. Returns False once no more are needed."""
        self._steps += 1
        self._phases = self._phases or (self._mark_only() if self._outer_profiler else self._record(on_warm))
        return next(self._phases, False) is None

    def finish(self, path_for: Callable[[], Path]) -> Path | None:
        if self._outer_profiler:
            tell("another profiler runs this program, so steps and modules were marked for it, and nothing is saved.")
            return None
        if not (self._trace and self._device and self._has_traced_step):
            if self._memory and self._memory.has_run_out():
                return None
            plan = self._plan
            needed = plan.warmup + (USUAL_TIMED if plan.timed is None else plan.timed) + plan.settling + plan.traced
            raise CannotRecord(
                f"the loop ended after {self._steps} of the {needed} steps that it needs. "
                "Run more, or lower `warmup` and `timed`."
            )
        device, manifest = self._device, self._manifest
        trace = self._trace_file or self._trace.export()
        if self._long_timing:
            self._long_timing.write_times(manifest)
        manifest.device = "gpu" if device.is_gpu else "cpu"
        manifest.environment = environment.of_machine(device.gpu) | environment.of_pytorch(device.torch, device.index)
        manifest.calibration = calibration.load(device.uuid) if device.uuid else None
        return bundles.write(
            path_for(), manifest, {"trace.json": trace, **(self._memory.files if self._memory else {})}
        )

    def release(self) -> None:
        with suppress(Exception), self._cleanup:
            if self._phases:
                self._phases.close()

    def _record(self, on_warm: Callable[[], None]) -> Generator[None, None, None]:
        """Each `yield` lets the program run one step."""
        plan = self._plan
        warmup = self._warm_up()
        yield from self._memory.recording(warmup, self._cleanup) if self._memory else warmup
        on_warm()
        self._manifest.rank, self._manifest.world_size = ranks.place()
        tracing.check_free()
        if plan.timed != 0:
            yield from self._time()
        tracing.check_free()
        device = self._device = TorchDevice(plan.device)
        trace = self._trace = self._cleanup.enter_context(
            tracing.Trace(device, plan.settling, plan.traced, plan.stacks)
        )
        marks = self._cleanup.enter_context(ExitStack())
        if not plan.stacks and can_mark_modules():  # stacks name the modules themselves
            marks.enter_context(marked_modules(device, for_pytorch=True))
        elif not plan.stacks:
            self._manifest.warnings.append(_COMPILED)
        for number in range(plan.settling + plan.traced):
            if number:
                trace.step()
            with nvtx_range(device, f"ProfilerStep#{number}"):
                yield
            self._has_traced_step = number >= plan.settling
        if plan.is_adaptive:
            marks.close()
            self._trace_file = trace.export()
            if not (device.is_gpu and tracing.Trace.is_attached):
                yield from self._time_longer(device)

    def _warm_up(self) -> Iterator[None]:
        if self._plan.is_adaptive:
            self._plan.warmup = yield from until_steady(TorchDevice(self._plan.device))
        else:
            yield from repeat(None, self._plan.warmup)

    def _time_longer(self, device: TorchDevice) -> Iterator[None]:
        """Times steps for seconds, over which the host's noise averages out. The program may end at any of them."""
        began = time.perf_counter()
        for _ in range(2 * USUAL_WORKERS):
            if time.perf_counter() - began < LONG_TIMING_S:
                yield
        with timed_steps(device) as timed:
            while timed.seconds < LONG_TIMING_S or (timed.count > USUAL_WORKERS and timed.count % USUAL_WORKERS):
                yield
                timed.end_step()
                if timed.count >= (self._plan.timed or 0):
                    self._long_timing = timed
        self._manifest.cpu = timed.cpu.read()

    def _time(self) -> Iterator[None]:
        plan, device = self._plan, TorchDevice(self._plan.device)
        count = plan.timed or USUAL_TIMED
        # Ranks must agree on the count, or their collectives would hang.
        if plan.timed is None and plan.is_repeatable and not ranks.is_distributed():
            device.synchronize()
            began = time.perf_counter()
            yield
            device.synchronize()
            count = max(count, min(int(REPEAT_S / (time.perf_counter() - began)), MAX_REPEATS))
        if device.is_gpu and tracing.Trace.is_attached:
            self._manifest.warnings.append(_TIMED_LATE)
        watch = Watch(device.gpu, is_running=True) if device.gpu else None
        if watch:
            self._cleanup.callback(watch.stop)
        with timed_steps(device, has_laps=not plan.is_repeatable) as timed:
            while timed.count < count:
                yield
                timed.end_step()
                if plan.is_adaptive and timed.count >= MIN_TIMED and timed.seconds > FIRST_TIMING_S:
                    break
            timed.write_times(self._manifest)
        self._manifest.cpu = timed.cpu.read()
        self._manifest.health = watch.stop() if watch else None
        if device.is_gpu and plan.is_repeatable:
            yield from self._time_host(device)

    def _time_host(self, device: TorchDevice) -> Iterator[None]:
        """Times the host's part of a step, which the step time hides while the GPU is the bottleneck."""
        seconds = []
        for _ in range(HOST_TIMED):
            device.synchronize()
            began = time.perf_counter()
            yield
            seconds.append(time.perf_counter() - began)
        self._manifest.host_ms = statistics.fmean(seconds) * 1000

    def _mark_only(self) -> Generator[None, None, None]:
        """Only marks steps and modules, for an outer Nsight or rocprof that a second profiler would disturb."""
        plan = self._plan
        yield from repeat(None, plan.warmup)
        device = TorchDevice(plan.device)
        self._cleanup.enter_context(device.capture_range())
        if can_mark_modules():
            self._cleanup.enter_context(marked_modules(device, for_pytorch=False))
        for number in range(plan.traced):
            with nvtx_range(device, f"ProfilerStep#{number}"):
                yield

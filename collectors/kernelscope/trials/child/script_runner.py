"""A script with some fixes, as the pool drives it. The script runs only while a request needs its steps."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext, suppress
from itertools import repeat
from pathlib import Path
from typing import Any, cast

import torch

from kernelscope.collection.recording import messages, ranks
from kernelscope.collection.recording.delivery import Destination
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.marks import compilations
from kernelscope.collection.recording.recorder import Recorder
from kernelscope.collection.recording.session import StepSchedule
from kernelscope.collection.recording.stopwatch import Stopwatch
from kernelscope.harness.child.main import serve
from kernelscope.harness.injection import end_command
from kernelscope.harness.rpc import Reply, Service
from kernelscope.harness.task import TaskError
from kernelscope.trials import fixes
from kernelscope.trials.child import SEVERAL_PROCESSES
from kernelscope.trials.child.runner import WARMUP_STEPS, Calls, device_name, pack, recorded, share_of_gpu
from kernelscope.trials.child.script_fixes import FixedScript
from kernelscope.trials.child.script_observer import ScriptObserver
from kernelscope.trials.fixes.fused_attention import NOT_FOUND
from kernelscope.trials.registry import EVERY_FIX

Steps = Generator[None, None, Reply]  # each `yield` lets the script take a step

COMPILING = {"fused_attention", "torch_compile", "cuda_graphs", "compile_graphs"}
PROFILE_TIMED_STEPS = 4
CLAIM = Path("/dev/shm/kernelscope-trial")  # each sandbox has that folder to itself
MAX_CACHED_MEMORY = 0.2  # of the GPU's; a script that needs more frees it between turns, for the other variants


def start(mode: str | None) -> None:
    """The pool injects this."""
    sys.stdin = Path(os.devnull).open()  # noqa: SIM115 (the real one is the pool's socket)
    ObservedScript(mode).install()


class ObservedScript(FixedScript):
    def __init__(self, mode: str | None) -> None:
        super().__init__(mode=mode)
        self.observer, self.functions = ScriptObserver(self), Calls()
        self.has_changed_source = False
        self._requests: Iterator[None] | None = None

    def install(self) -> None:
        super().install()
        self.observer.install()

    def on_new_source(self) -> None:
        self.has_changed_source |= self.source is None

    def on_epoch(self, loader: Any) -> None:
        self._connect()
        super().on_epoch(loader)
        if self.observer.is_open:
            self.observer.start_epoch(loader)

    def on_model(self, model: Any) -> None:
        self._connect()
        super().on_model(model)
        self.observer.add_model(model)

    def call_model(self, model: Any, call: Callable[[], Any]) -> Any:
        def observed() -> Any:
            is_surveyed = self.surveyed and not self.steps
            eagerly = getattr(torch.compiler, "set_stance", nullcontext)

            def surveyed() -> Any:
                with eagerly("force_eager"), self.functions:
                    return call()

            return self.observer.call_model(model, surveyed if is_surveyed else call)

        return super().call_model(model, observed if self.observer.is_open else call)

    def update(self, optimizer: Any, step: Callable[[], Any]) -> Any:
        self._connect()
        return super().update(
            optimizer, (lambda: self.observer.update(optimizer, step)) if self.observer.is_open else step
        )

    def on_step(self) -> None:
        super().on_step()
        self._answer()

    def _connect(self) -> None:
        """Waits here for the pool's first request, so that a spare process has its start-up behind it."""
        if not self._requests:
            if ranks.place()[0]:
                threading.Event().wait()  # rank 0 explains
            _claim()
            self._requests = serve(ScriptRunner(self), Path(sys.argv[0]))
            self._answer()

    def _answer(self) -> None:
        if self._requests and next(self._requests, False) is False:
            os._exit(0)


class ScriptRunner(Service):
    action = "The script"

    def __init__(self, script: ObservedScript) -> None:
        self._script = script

    def observe(self, names: list[str], min_workers: int, perturbation: float, survey: bool, draws: bool) -> Steps:
        """Applies the fixes and takes the first steps. With `survey`, it also finds which other fixes would apply."""
        script = self._script
        if ranks.is_distributed():
            raise TaskError("It has several ranks. Run it on one GPU, as with `torchrun --nproc-per-node 1`.")
        script.names, script.surveyed = tuple(names), list(EVERY_FIX) * survey
        script.min_workers, script.observer.perturbation = min_workers, perturbation
        if draws and COMPILING & set(names):
            script.observer.draw_eagerly()
        yield from self._steps(1)
        while script.observer.end_step():
            yield from self._steps(1)
        script.observer.close()
        self._device = TorchDevice(None)
        return pack(script.observer.runs)

    def describe_model(self) -> Reply:
        script = self._script
        refusals = {name: reason for name in script.surveyed if (reason := script.why_not(name))}
        if not any("softmax" in name and "log" not in name for name in script.functions.names):
            refusals["fused_attention"] = NOT_FOUND
        modules = [module for model in script.models for module in model.modules()]
        kind = "cuda" if any(weight.is_cuda for model in script.models for weight in model.parameters()) else "cpu"
        return {
            "device": device_name(kind),
            "mode": "training" if script.has_optimizer or script.updates_by_hand else "inference",
            "types": sorted(script.functions.types),
            "is_random": script.observer.has_dropout and any(each.training for each in modules),
            "draws": script.observer.draws,
            "peak_memory_share": self._peak_share(),
            "refusals": refusals,
        }, []

    def warm_up(self) -> Steps:
        """Answers with the reason if a fix has not applied."""
        script = self._script
        try:
            for name in script.names:
                if reason := script.why_not(name):
                    raise fixes.NotApplicable(reason)
                fixes.confirm(name, script.models)
        except fixes.NotApplicable as refusal:
            return str(refusal), []
        if (script.observer.has_dropout or script.observer.draws) and compilations():
            torch.compiler.reset()  # what is timed must be compiled with its dropout, as it would be in the script
            yield from self._steps(WARMUP_STEPS)
        self._pause()
        return None, []

    def code(self) -> Reply:
        return {"lines": self._script.patch.lines, "patch": self._script.patch.text()}, []

    def settle(self) -> Reply:
        """Frees spare memory. Answers with the share of GPU memory still held."""
        if not self._device.is_gpu:
            return 0, []
        torch.cuda.empty_cache()
        return share_of_gpu(torch.cuda.memory_reserved()), []

    def position(self) -> Reply:
        script = self._script
        return {"steps": script.steps, "workers": script.workers, "prefetched": script.prefetched}, []

    def advance(self, until: int) -> Steps:
        yield from self._resume(until)
        self._pause()
        return None, []

    def time(self, after: int, until: int) -> Steps:
        """Measures the milliseconds per step. The GPU is not awaited before them, since the loop would not do so."""
        stopwatch = Stopwatch(self._device)
        yield from self._resume(after)
        steps = until - self._script.steps
        stopwatch.restart()
        yield from self._steps(steps)
        stopwatch.lap()  # one for all, since a mark after each step would slow the short ones
        self._pause()
        return stopwatch.total_ms() / steps, []

    def profile(self, traced: int) -> Steps:
        messages.quiet.set()
        _signal_workers(signal.SIGCONT)
        schedule = StepSchedule(self._script.prefetched + 1, max(PROFILE_TIMED_STEPS, self._script.workers), traced)
        with tempfile.TemporaryDirectory(prefix="kernelscope-") as folder:
            recorder = Recorder[Any](schedule, Destination(folder, None, {}), None, is_injected=True)
            recorder.step()
            while not recorder.is_over:
                yield from self._steps(1)
                recorder.step()
            self._pause()
            return recorded(recorder)

    def _steps(self, count: int) -> Iterator[None]:
        yield from repeat(None, count)
        if self._script.has_changed_source:
            raise TaskError("It runs a model before it makes its optimizer. To wait for that, pass `--mode training`.")

    def _resume(self, until: int) -> Iterator[None]:
        _signal_workers(signal.SIGCONT)
        yield from self._steps(until - self._script.steps)

    def _pause(self) -> None:
        _signal_workers(signal.SIGSTOP)
        if self._peak_share() > MAX_CACHED_MEMORY:
            torch.cuda.empty_cache()

    def _peak_share(self) -> float:
        return share_of_gpu(torch.cuda.max_memory_reserved()) if self._device.is_gpu else 0


def _claim() -> None:
    """Ends the command if another of its processes has begun to answer the pool."""
    try:
        CLAIM.touch(exist_ok=False)
    except FileExistsError:
        messages.tell(SEVERAL_PROCESSES)
        end_command()


def _signal_workers(number: signal.Signals) -> None:
    """A loader's workers must not work ahead while another variant has its turn."""
    for worker in multiprocessing.active_children():
        with suppress(OSError):
            os.kill(cast(int, worker.pid), number)

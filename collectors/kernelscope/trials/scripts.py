"""Trials of an unedited script. Each variant is a run of the whole command, which takes steps only on request."""

import re
import shlex
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from kernelscope.harness.child_process import MESSAGE_CHARACTERS, ChildDied
from kernelscope.harness.injection import injected
from kernelscope.harness.sandbox import Sandbox, why_unavailable
from kernelscope.harness.sandbox.local import script_sandbox
from kernelscope.harness.task import TaskError
from kernelscope.harness.timing import TimingLock
from kernelscope.trials import timing
from kernelscope.trials.child import SEVERAL_PROCESSES
from kernelscope.trials.comparison import Run
from kernelscope.trials.pool import DeviceName, DoesNotApply, ModelInfo, Profiled, TrialOptions, VariantPool
from kernelscope.trials.predictions import finding_for
from kernelscope.trials.processes import VariantProcess
from kernelscope.trials.registry import FIXES, MAX_LOADER_WORKERS
from kernelscope.trials.result import Code, Mode
from kernelscope.trials.script_timing import Position, ScriptRounds, catch_up
from kernelscope.trials.timing import Fixes

WORKERS = FIXES["loader_workers"]
MIN_STEPS = 20  # for the check, the warm-up and a profile
# Trackers and hubs that hear this do not wait for a network.
OFFLINE = {
    "WANDB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
}
UNUSED_OPTIMIZER = "Pass `--mode inference` if it never uses its optimizer, and no `--mode` if it has none."
TOO_SHORT = (
    f"It ended before it had taken the {MIN_STEPS} steps that a trial needs, or more with a loader's workers. Give it "
    f"more: a trial stops it anyway. {UNUSED_OPTIMIZER}"
)
ROUGH_TIMING = "The script has too few steps for full turns, so its speedups may be off by more than their intervals."
_HINTS = {
    r"name resolution|Name or service|Network is unreachable|Connection refused|(?i:offline)|couldn't connect to": (
        "A trial has no network, so that it cannot reach your experiment tracker. Run the script once to download "
        "what it needs, and turn off whatever else it sends."
    ),
    r"^It hung": "If it is only slow, raise `--timeout`.",
    r"Read-only file system": (
        "A trial cannot write there. Have it write to a new folder in the working folder, or name the place in "
        "its arguments. To write over copies of existing files, a trial needs bubblewrap 0.11 or later."
    ),
}


@dataclass(frozen=True)
class Script:
    command: Sequence[str]
    folder: Path = field(default_factory=Path.cwd)  # where it runs


class ScriptInfo(ModelInfo, kw_only=True):
    device: DeviceName
    mode: Mode
    draws: bool  # random numbers, even without its dropout
    refusals: dict[str, str]


class ScriptEnded(ChildDied):
    """The script has come to its own end."""


class ScriptProcess(VariantProcess):
    observed: list[Run]  # in its first steps
    warm_up_seconds = 0.0
    step_ms = 0.0  # in its latest timing

    def __init__(self, sandbox: Sandbox, script: Script, mode: Mode | None, **options: Any) -> None:
        function, path = "kernelscope.trials.child.script_runner:start", sandbox.environment.get("PYTHONPATH", "")
        self._injected = injected(script.command, function, {"mode": mode}, path)
        super().__init__(sandbox, script.folder, **options)

    def command(self, service: str, path: Path, python: str) -> Sequence[str | Path]:
        return self._injected

    def fetch(self, method: str, answer_type: Any, **arguments: Any) -> Any:
        try:
            return super().fetch(method, answer_type, **arguments)
        except ChildDied as error:
            if SEVERAL_PROCESSES in self.last_output:
                raise ChildDied(SEVERAL_PROCESSES) from error
            if self.process.poll() == 0:
                raise ScriptEnded(TOO_SHORT) from error
            said = f"{error}\n{self.last_output[-MESSAGE_CHARACTERS:]}"
            hints = [hint for sign, hint in _HINTS.items() if re.search(sign, said)]
            if arguments.get("survey") and said.startswith("It hung"):  # later runs are known to have steps
                hints.append(UNUSED_OPTIMIZER)
            raise ChildDied("\n".join([str(error), *hints])) from error

    def take_first_steps(
        self, fixes: Fixes, perturbation: float = 0, survey: bool = False, draws: bool = False, min_workers: int = 0
    ) -> list[Run]:
        self.observed, _ = self.observe(
            "observe", names=fixes, min_workers=min_workers, perturbation=perturbation, survey=survey, draws=draws
        )
        return self.observed


class ScriptPool(VariantPool):
    is_script = True
    info: ScriptInfo

    def __init__(self, script: Script, timing_lock: TimingLock | None = None, **options: Unpack[TrialOptions]):
        self.script, self._is_surveyed = script, False
        self._length: int | None = None  # the steps that the script is known to have, once it has ended
        self._ends_badly, self._min_workers = False, 0
        given = options.get("sandbox", True)
        is_isolated = given.isolated if isinstance(given, Sandbox) else given
        if obstacle := why_unavailable() if is_isolated else "the sandbox is turned off":
            raise TaskError(
                f"Its files and your experiment tracker cannot be protected from a trial, since {obstacle}."
            )
        super().__init__(script.folder, timing_lock, **options)
        self._launch = partial(
            ScriptProcess,
            self._sandbox,
            script,
            options.get("mode"),
            python="",
            log=options.get("log"),
            cancelled=self.stop,
        )

    def first_steps(self, fixes: Fixes) -> list[Run]:
        return cast(ScriptProcess, self.running(fixes)).observed

    def rerun_original(self, perturbation: float) -> "Future[list[Run]]":
        """Takes the original's first steps again, in a process that ends after them."""
        process = cast(ScriptProcess, self._take_spare())
        process.timeout = self._timeout

        def observe() -> list[Run]:
            try:
                return process.take_first_steps((), perturbation)
            finally:
                self._timing_lock.close(process)

        return self._threads.submit(observe)

    def profile(self, fixes: Fixes, name: str) -> Profiled:
        """Takes the number of loader workers from the report, since its prediction is for that many."""
        profiled = super().profile(fixes, name)
        stall = finding_for(WORKERS, profiled.report)
        if stall and stall.loader_workers and WORKERS.name not in fixes:
            self._min_workers = min(max(stall.loader_workers, self._min_workers), MAX_LOADER_WORKERS)
            self.refusals.pop(WORKERS.name, None)  # it was for the usual number
        return profiled

    def code(self, fixes: Fixes) -> Code:
        code = super().code(fixes)
        switches = [word for name in fixes for word in ("--fix", name)]
        if WORKERS.name in fixes and self._min_workers:
            switches += ["--min-workers", str(self._min_workers)]
        code.command = shlex.join(["kernelscope", "run", *switches, "--", *self.script.command])
        return code

    def time(self, *contenders: Fixes, over: Fixes = ()) -> timing.StepTimes:
        """Starts the variants again whenever the script ends, and goes on with the rounds."""
        rounds, timed, fruitless = ScriptRounds(over), list(dict.fromkeys([over, *contenders])), 0
        self._restart_those_far_ahead(timed)
        while True:
            done, rounds.length = len(rounds.samples), self._length or rounds.length
            try:
                times = self._time(rounds, contenders)
            except ChildDied as error:
                fruitless = fruitless + 1 if len(rounds.samples) == done else 0
                if fruitless > 1 or not (isinstance(error, ScriptEnded) or self._original_fails_by(rounds.reached)):
                    raise
                self._length = max(self._length or 0, rounds.passed)
                for fixes in timed:  # the others are about to end too
                    self.end(fixes)
                if rounds.has_enough:
                    break
                self.prepare(*timed)
            else:
                for fixes in timed:
                    cast(ScriptProcess, self._running[fixes]).step_ms = times.step_ms(fixes)
                break
        if rounds.has_short_turns and ROUGH_TIMING not in self.notes:
            self.notes.append(ROUGH_TIMING)
        return rounds.times

    def _restart_those_far_ahead(self, timed: Sequence[Fixes]) -> None:
        """Starts a variant anew if it is past half of the script, or if that is quicker than for others to catch up."""
        processes = {fixes: cast(ScriptProcess, self.running(fixes)) for fixes in timed}
        steps = {fixes: each.ask("position", Position).steps for fixes, each in processes.items()}
        step_seconds = max(each.step_ms for each in processes.values()) / 1000
        for fixes, process in processes.items():
            is_late = self._length and steps[fixes] > max(self._length / 2, MIN_STEPS)
            if is_late or (steps[fixes] - min(steps.values())) * step_seconds > process.warm_up_seconds:
                self.end(fixes)
                self.prepare(fixes)

    def _original_fails_by(self, step: int) -> bool:
        """What follows the loop may fail in a trial, as an upload does. It is no fault of a fix then."""
        if not self._ends_badly:
            original = self._running.get(()) or self.running(())
            with suppress(ChildDied):
                catch_up(original, step)
            self._ends_badly = bool(original.process.poll())
        return self._ends_badly

    def _record(self, fixes: Fixes) -> bytes:
        with suppress(ScriptEnded):  # a timing may have left it too few steps
            return super()._record(fixes)
        return super()._record(fixes)

    def _make_sandbox(self, given: bool | Sandbox, python: str) -> Sandbox:
        if not isinstance(given, Sandbox):
            given = script_sandbox(self._scratch / "script", self.script.command, self.script.folder)
        environment = {**given.environment, **OFFLINE, "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
        environment |= {"MLFLOW_TRACKING_URI": "sqlite:////dev/shm/mlflow.db"}
        if self._wanted_device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        return replace(given.with_private_copy(self.script.folder), environment=environment)

    def _wants_spare(self) -> bool:
        """A spare builds its model before it waits, so it needs room."""
        return self._is_surveyed and self.info.leaves_room

    def _warm(self, process: VariantProcess, fixes: Fixes, batch_size: int | None = None) -> None:
        process.timeout, began = self._timeout, time.monotonic()
        is_first = not (fixes or self._is_surveyed)
        cast(ScriptProcess, process).take_first_steps(
            fixes, survey=is_first, draws=self._is_surveyed and self.info.draws, min_workers=self._min_workers
        )
        if is_first:
            self.info = process.ask("describe_model", ScriptInfo)
            self.device, self.mode, self.refusals = self.info.device, self.info.mode, self.info.refusals
            self._is_surveyed = True
        if refusal := process.ask("warm_up", cast(Any, str | None)):
            raise DoesNotApply(refusal)
        cast(ScriptProcess, process).warm_up_seconds = time.monotonic() - began


def open_pool(subject: Path | str | Script, **options: Unpack[TrialOptions]) -> VariantPool:
    return ScriptPool(subject, **options) if isinstance(subject, Script) else VariantPool(subject, **options)

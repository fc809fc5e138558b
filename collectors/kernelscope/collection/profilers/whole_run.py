"""A command's timeline and counters, as one bundle."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from kernelscope import gpus
from kernelscope.collection import bundles, calibration, environment, profilers
from kernelscope.collection.profilers import scripts
from kernelscope.collection.profilers.ncu import LAUNCHES_PER_KERNEL
from kernelscope.collection.profilers.output import QuietRunner
from kernelscope.collection.profilers.runner import Capture, Runner
from kernelscope.collection.recording.progress import RecordingOptions
from kernelscope.collection.recording.snapshots import RECORD_MEMORY
from kernelscope.collection.recording.tracing import COLLECTING_FOLDER
from kernelscope.gpus.watch import Watch

_NO_GPU = "There is no GPU here, and only a PyTorch program can be recorded on the CPU. See `kernelscope doctor`."


class NothingRecorded(Exception):
    """The program left nothing to save. The message is for the user."""


@dataclass(frozen=True, kw_only=True)
class RecordRequest:
    command: Sequence[str]
    output: Path
    timeline: str  # "program": from its own `kernelscope.profile`; "profiler": from the vendor's; or "auto"
    top: int
    clock_control: str
    let_run: bool
    wait: float
    verbose: bool
    memory: bool = False


def record(request: RecordRequest, tell: Callable[[str], None], progress: Callable[[str, float], None]) -> int:
    """Writes the bundle, and returns the program's exit status."""
    gpu, command = visible_gpu(), request.command
    max_launches = LAUNCHES_PER_KERNEL * max(request.top, 1)
    runner = QuietRunner(lambda count: progress(f"Launch {count}", min(count / max_launches, 1)), request.verbose)
    in_program = _with_memory_history(runner) if request.memory else runner
    manifest = bundles.Manifest(environment=environment.of_machine(gpu))
    manifest.calibration = calibration.load(gpu.key) if gpu else None
    with TemporaryDirectory(prefix="kernelscope-") as scratch:
        folder, timeline, script = Path(scratch), Capture(), None
        if request.timeline == "program" or (request.timeline == "auto" and calls_profile(command)):
            tell("Taking a timeline, with the program's own `kernelscope.profile`")
            timeline = _own_timeline(command, folder / "program", in_program)
        elif request.timeline == "auto" and scripts.may_be_python(command):
            tell("Taking a timeline, once the program's steps are steady")
            options = RecordingOptions(
                folder=str(folder / "program"), has_gpu=bool(gpu), let_run=request.let_run, wait=request.wait
            )
            script = scripts.ScriptRecording(command, options, os.environ.get("PYTHONPATH", ""))
            timeline = script.take_timeline(in_program, tell)
            script = None if script.progress and script.progress.calls_profile else script
        elif not gpu:
            raise NothingRecorded(_NO_GPU)
        is_own = bool(timeline.files)
        if gpu and not is_own and not _status(timeline):
            tell(" ".join([*timeline.warnings, "Taking a timeline with the vendor's profiler"]))
            watch, script = Watch(gpu, is_running=False), None
            timeline = profilers.take_timeline(command, folder, gpu, runner=runner, clock_control=request.clock_control)
            manifest.health = watch.stop()
        failure = [f"The program ended with status {status}."] if (status := _status(timeline)) else []
        if not timeline.files:
            raise NothingRecorded(" ".join(["Nothing was recorded.", *failure, *timeline.warnings]))

        counters = Capture()
        if script and gpu and request.top and not script.has_steps:
            counters.warnings.append("There are no counters, since they are taken from one step.")
        elif gpu and request.top and not status:
            limit = f", and measures one step for up to {scripts.COUNTER_SECONDS} s" if script else ""
            tell(f"Taking counters for the top hotspots, which runs the program again{limit}")
            counters = profilers.take_counters(
                script.command_for_counters() if script else command,
                folder,
                gpu,
                timeline.files,
                runner=runner,
                top=request.top,
                clock_control=request.clock_control,
                traced_steps_only=is_own,
            )
            counters = script.explain(counters) if script else counters
        manifest.warnings = failure + timeline.warnings + counters.warnings
        bundles.write(request.output, manifest, bundles.named(timeline.files + counters.files, folder))
    return status


def calls_profile(command: Sequence[str]) -> bool:
    """Guesses whether the program calls `kernelscope.profile`, from the scripts that the command names."""
    scripts = [Path(word) for word in command if word.endswith(".py") and os.access(word, os.R_OK)]
    texts = [*command[1:], *(script.read_text(errors="replace") for script in scripts if script.is_file())]
    return any("kernelscope.profile" in text or "from kernelscope import profile" in text for text in texts)


def visible_gpu() -> gpus.Gpu | None:
    """Returns the GPU that a program takes by default."""
    return next(iter(gpus.visible()), None)


def _with_memory_history(runner: Runner) -> Runner:
    return lambda command, variables: runner(command, {RECORD_MEMORY: "1", **variables})


def _own_timeline(command: Sequence[str], folder: Path, runner: Runner) -> Capture:
    capture = scripts.first_recording(folder, Capture(outcome=runner(command, {COLLECTING_FOLDER: str(folder)})))
    capture.warnings += [] if capture.files else ["The program saved no profile of its own."]
    return capture


def _status(capture: Capture) -> int:
    return capture.outcome.returncode if capture.outcome else 0

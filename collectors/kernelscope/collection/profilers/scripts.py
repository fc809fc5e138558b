"""A timeline of an unedited PyTorch program, from a recorder that is injected into it."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kernelscope.collection.profilers.runner import Capture, Runner, written
from kernelscope.collection.recording.progress import WINDOW_SECONDS, Progress, RecordingOptions
from kernelscope.collection.recording.snapshots import FAILURE_SUFFIX
from kernelscope.collection.recording.tracing import COLLECTING_FOLDER
from kernelscope.harness.injection import injected

COUNTER_SECONDS = 40
MIN_STEPS = 2  # the first only marks where the second begins

_NOT_LOADED = (
    "The program never imported PyTorch, or its Python is older than 3.10 or ignores PYTHONPATH, as with `-I`."
)
_UNUSED_OPTIMIZER = (
    "The program's optimizer made no updates, so a step is a call of its model. If it trains after a long "
    "evaluation, raise `--wait`."
)
_CUT_SHORT = (
    f"The counters were stopped after {COUNTER_SECONDS} seconds, so hotspots may lack them. They take far longer "
    "while other processes use the GPU."
)


def may_be_python(command: Sequence[str]) -> bool:
    """Returns whether the command names Python or a script, which includes launchers such as `torchrun`."""
    if any(re.fullmatch(r"python[\d.]*|.*\.(py|sh)", Path(word).name) for word in command):
        return True
    try:
        with Path(shutil.which(command[0]) or command[0]).open("rb") as program:
            return program.read(2) == b"#!"
    except OSError:
        return False


@dataclass
class ScriptRecording:
    command: Sequence[str]
    options: RecordingOptions
    python_path: str  # the PYTHONPATH that it runs with
    progress: Progress | None = None  # of the process that came furthest; None if none imported PyTorch

    def take_timeline(self, runner: Runner, tell: Callable[[str], None]) -> Capture:
        """Runs the program, and once more if it ended before it could be recorded, which shows what to do instead."""
        capture = self._record(runner)
        for _ in range(2):  # its calls may turn out to be too few, after its optimizer has turned out to be unused
            if capture.files or (capture.outcome and capture.outcome.returncode) or not self._plan_again(tell):
                break
            capture = self._record(runner)
        if capture.files and self.options.ignore_optimizers:
            capture.warnings.append(_UNUSED_OPTIMIZER)
        if not (capture.files or (capture.outcome and capture.outcome.returncode)):
            idle = "PyTorch did no work that could be traced."
            capture.warnings.append(self.progress.error or idle if self.progress else _NOT_LOADED)
        return capture

    @property
    def has_steps(self) -> bool:
        return bool(self.progress and self.progress.steps >= MIN_STEPS)

    def command_for_counters(self) -> list[str]:
        """Returns a command that marks the first steady step for a counter tool, and then stops."""
        assert self.progress
        folder = Path(self.options.folder, "counters")
        folder.mkdir(exist_ok=True)
        options = replace(self.options, folder=str(folder), let_run=False, steps=None)
        return self._command(replace(options, counter_seconds=COUNTER_SECONDS, warmup=self.progress.warmup))

    def explain(self, counters: Capture) -> Capture:
        """Says so if the counters ran out of time. The tool then takes the program's end for a failure."""
        if any(each.is_cut_short for each in Progress.read_all(Path(self.options.folder, "counters"))):
            counters.warnings = [_CUT_SHORT]
        return counters

    def _record(self, runner: Runner) -> Capture:
        folder = Path(self.options.folder)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        outcome = runner(self._command(self.options), {COLLECTING_FOLDER: str(folder)})
        processes = Progress.read_all(folder)
        self.progress = max(processes, key=lambda each: (each.steps, each.model_calls, each.seconds), default=None)
        if any(each.has_stopped for each in processes):
            outcome = outcome._replace(returncode=0, failure=None)
        return first_recording(folder, Capture(outcome=outcome))

    def _plan_again(self, tell: Callable[[str], None]) -> bool:
        progress, options = self.progress, replace(self.options, let_run=False)
        if (
            not progress
            or progress.error
            or progress.calls_profile
            or options.steps
            or options.window_after is not None
        ):
            return False
        if self.has_steps:
            tell(f"The program ended after {progress.steps} steps, so it runs again, for a shorter recording")
            self.options = replace(options, steps=progress.steps - 1)
        elif progress.model_calls > MIN_STEPS + 1 and not options.ignore_optimizers:
            tell("The program's optimizer made no updates, so it runs again, with its model's calls as steps")
            self.options = replace(options, ignore_optimizers=True)
        else:
            tell("No steps were found, so the program runs again, for a window of time")
            middle = progress.seconds / 2 if progress.seconds > 2 * WINDOW_SECONDS else 0
            self.options = replace(options, window_after=middle)
        return True

    def _command(self, options: RecordingOptions) -> list[str]:
        return injected(
            self.command, "kernelscope.collection.recording.script:start", asdict(options), self.python_path
        )


def first_recording(folder: Path, capture: Capture) -> Capture:
    """Adds each rank's first bundle in the folder to the capture, and any snapshots of running out of memory."""
    saved = sorted(written(folder, "**/*.zip"), key=lambda path: -path.stat().st_mtime_ns)
    capture.files += (failures := [path for path in saved if path.name.endswith(FAILURE_SUFFIX)])
    saved = [path for path in saved if path not in failures]
    first = {path.name if path.parent != folder else "": path for path in saved}
    capture.files += sorted(first.values())
    if len(saved) > len(first):
        capture.warnings.append("The program recorded more than once. This is its first recording.")
    return capture

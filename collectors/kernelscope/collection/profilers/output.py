"""What the user sees of a program under a profiler: its own output and the progress, but not the profiler's."""

import re
from collections.abc import Callable, Mapping, Sequence

from kernelscope.collection.profilers.runner import run_here, show
from kernelscope.harness.sandbox import CommandResult

# How the lines of Nsight Compute, Nsight Systems, rocprofv3 and PyTorch's profiler begin.
_PROFILERS_LINE = re.compile(
    rb"==(PROF|WARNING)==|Collecting data\.\.\.|Generating '|Generated:|\t/.*\.nsys-rep|\[\d/\d\] \[.*\] report\."
    rb"|[IWE]\d{8} [\d:.]+ +\d+ \w+\.cpp:|(STAGE|USDT):\d{4}-"
)
_MEASURED_LAUNCH = b"==PROF== Profiling"
LINES_OF_AN_ERROR = 20


class QuietRunner:
    """Runs commands here. Only the first one's output is shown, since later ones repeat it, unless one fails."""

    def __init__(self, on_launch: Callable[[int], None], verbose: bool) -> None:
        self._on_launch, self._verbose = on_launch, verbose
        self._is_first, self._launches, self._is_hiding_line = True, 0, False

    def __call__(self, command: Sequence[str], variables: Mapping[str, str], /) -> CommandResult:
        self._launches = 0
        outcome = run_here(command, {"PYTHONUNBUFFERED": "1", **variables}, show if self._verbose else self._filter)
        if outcome.returncode > 0 and not (self._verbose or self._is_first):
            show("".join(outcome.output.splitlines(keepends=True)[-LINES_OF_AN_ERROR:]).encode())
        self._is_first = False
        return outcome

    def _filter(self, output: bytes) -> None:
        for part in output.splitlines(keepends=True):
            if part.startswith(_MEASURED_LAUNCH):
                self._launches += 1
                self._on_launch(self._launches)
            is_hidden = self._is_hiding_line or bool(_PROFILERS_LINE.match(part))
            self._is_hiding_line = is_hidden and not part.endswith((b"\n", b"\r"))
            if self._is_first and not is_hidden:
                show(part)

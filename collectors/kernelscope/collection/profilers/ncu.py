"""Counters from Nsight Compute, and kernel times from it where nothing else can take a timeline."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from kernelscope.collection.profilers.hotspots import functions_pattern, mangled_pattern
from kernelscope.collection.profilers.runner import Capture, CommandResult, Runner, written
from kernelscope.collection.profilers.tools import ask
from kernelscope.collection.recording.tracing import OUTER_PROFILER
from kernelscope.harness.sandbox import Limits
from kernelscope.harness.sandbox.reports import report_of
from kernelscope_analysis import InputError
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.nvidia.ncu_source import hot_lines

# Sections, and not metrics: each lists the chips that have its metrics, so `ncu` asks only for this chip's.
SECTIONS = re.compile(
    r"SpeedOfLight\w*|(Compute|Memory)WorkloadAnalysis\w*|(Instruction|Launch|Scheduler|WarpState)Stats"
    r"|Occupancy|SourceCounters|WorkloadDistribution"
)
INVOCATIONS = "1|2|3"  # of each kernel and launch shape; each is replayed some forty times
STEADY_INVOCATIONS = "1"  # after a warm-up, where the time is better spent on reaching the step's later kernels
LAUNCHES_PER_KERNEL = 20
SURVEYED_LAUNCHES = 5000
MAX_SOURCE_BYTES = 256 << 20  # it is read in this process, and the program could have written it

DENIED = (
    "The driver keeps its counters from this user (ERR_NVGPUCTRPERM). Run as root (in Docker, with "
    "`--cap-add SYS_ADMIN`), or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in "
    "/etc/modprobe.d/nvidia-profiling.conf and reboot. A worker's sandbox always needs the latter."
)
_REMEDIES = {
    "ERR_NVGPUCTRPERM": DENIED,
    "resource was unavailable": "Another tool holds the counters. Pause it: for DCGM, `dcgmi profile --pause`.",
    "LibraryNotLoaded": "This machine does not pass the driver's profiling interface on, as under gVisor. Use another.",
    "failed to connect to the CUDA driver": "`ncu` finds no NVIDIA driver. `kernelscope doctor` says what is missing.",
    "not supported on": "This Nsight Compute does not support this GPU. Install the release that its CUDA came with.",
    "driver is not compatible": "This Nsight Compute does not suit the driver. Install the one of its CUDA version.",
}
_NO_MATCH = "No kernels were profiled"
_SURVEYED = (
    f"There is no timeline: Nsight Compute timed the kernels one at a time, up to the first {SURVEYED_LAUNCHES:,}. "
    "For steps and idle time, install Nsight Systems, or call `kernelscope.profile` in the program."
)


def counters(
    ncu: str,
    command: Sequence[str],
    folder: Path,
    runner: Runner,
    kernels: Sequence[str],
    clock_control: str,
    traced_steps_only: bool,
) -> Capture:
    flags = [*sections(ncu), "--import-source", "yes", "--launch-count", str(LAUNCHES_PER_KERNEL * len(kernels))]
    flags += ["--profile-from-start", "off"] if traced_steps_only else []
    for chosen in filters(kernels, STEADY_INVOCATIONS if traced_steps_only else INVOCATIONS):
        outcome = _profile(ncu, [*flags, *chosen], command, folder, runner, clock_control)
        if _NO_MATCH not in outcome.output or outcome.returncode:
            break
    if not (raw := _export(ncu, folder, runner, "raw.csv", "--page", "raw", "--print-units", "base")):
        return Capture(warnings=[f"There are no counters, only times. {_reason(outcome)}"], outcome=outcome)
    for view in ("cuda,sass", "sass"):  # by source line where the kernels were built with line numbers
        source = _export(ncu, folder, runner, "source.csv", "--page", "source", "--print-source", view)
        if source and _has_lines(source):
            return Capture([raw, source], outcome=outcome)
    return Capture([raw], outcome=outcome)


def survey(
    ncu: str, command: Sequence[str], folder: Path, runner: Runner, clock_control: str, limits: Limits | None = None
) -> Capture:
    """Times each launch in one pass with warm caches. It keeps totals, since the counters measure some again."""
    flags = ["--metrics", "gpu__time_duration.sum", "--cache-control", "none", "--launch-count", str(SURVEYED_LAUNCHES)]
    flags += ["--kernel-name", "regex:^(?!nccl)"]  # a collective that runs alone never ends
    outcome = _profile(ncu, flags, command, folder, runner, clock_control)
    raw = _export(ncu, folder, runner, "raw.csv", "--page", "raw", "--print-units", "base")
    try:
        hotspots = report_of([raw], limits).hotspots if raw else []
    except InputError:
        hotspots = []
    if not hotspots:
        return Capture(warnings=[f"Nsight Compute timed no kernel. {_reason(outcome)}"], outcome=outcome)
    kernels = [{"name": spot.name, "calls": spot.calls, "total_ns": spot.total_ns or 0} for spot in hotspots]
    (totals := folder / "totals.json").unlink(missing_ok=True)
    with totals.open("x") as file:
        json.dump({"kernelscope_totals": 1, "kernels": kernels}, file)
    return Capture([totals], [_SURVEYED], outcome)


def sections(ncu: str) -> list[str]:
    """Returns the wanted sections that this release of `ncu` has."""
    listed = re.findall(r"^\w+", ask(ncu, "--list-sections"), re.MULTILINE)
    return [word for name in listed if SECTIONS.fullmatch(name) for word in ("--section", name)] or ["--set", "full"]


def filters(kernels: Sequence[str], invocations: str = INVOCATIONS) -> list[list[str]]:
    """Returns the exact kernel filter, and a looser one in case that matches nothing."""
    return [
        ["--kernel-name-base", "mangled", "--kernel-id", f"::regex:^({mangled_pattern(kernels)})$:{invocations}"],
        ["--kernel-name-base", "function", "--kernel-name", f"regex:{functions_pattern(kernels)}"],
    ]


def _profile(
    ncu: str, flags: Sequence[str], command: Sequence[str], folder: Path, runner: Runner, clock_control: str
) -> CommandResult:
    common = ["--clock-control", clock_control, "--target-processes", "all", "--force-overwrite"]
    return runner([ncu, *common, *flags, "--export", str(folder / "report.ncu-rep"), *command], {OUTER_PROFILER: "ncu"})


def _export(ncu: str, folder: Path, runner: Runner, name: str, *flags: str) -> Path | None:
    """Exports the report as CSV: the report holds the command line, and only `ncu` can read it."""
    for report in written(folder, "report.ncu-rep"):
        command = [ncu, "--import", str(report), "--csv", *flags, "--log-file", str(folder / name)]
        if runner(command, {"LC_ALL": "C"}).returncode == 0:
            return next(iter(written(folder, name)), None)
    return None


def _has_lines(page: Path) -> bool:
    try:
        return page.stat().st_size <= MAX_SOURCE_BYTES and bool(hot_lines(Source(page, page.name)))
    except (InputError, ValueError, LookupError):
        return False


def _reason(outcome: CommandResult) -> str:
    """Explains the failure without quoting the tool, whose output includes the program's."""
    if known := next((remedy for sign, remedy in _REMEDIES.items() if sign in outcome.output), None):
        return known
    if outcome.returncode:
        return f"Under `ncu` the program ended with status {outcome.returncode}. Its output says why."
    return "The program launched none of the kernels that `ncu` was to measure."

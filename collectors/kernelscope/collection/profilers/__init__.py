"""Runs a program under its GPU vendor's profiler: a timeline first, then counters for the top hotspots.

>>> timeline = take_timeline(["./app"], folder, gpu)
>>> counters = take_counters(["./app"], folder, gpu, timeline.files)
>>> analyze(timeline.files + counters.files)

A missing tool or a refusal gives a warning and no files, never an exception. Everything that runs the program, or a
tool on what the program could write, goes through the `runner`, so that a worker can put it in a sandbox.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

from kernelscope.collection.profilers import ncu, nsys, rocprof
from kernelscope.collection.profilers.runner import Capture, CommandResult, Runner, run_here
from kernelscope.collection.profilers.tools import HOW_TO_GET, find_tool
from kernelscope.gpus import Gpu
from kernelscope.harness.sandbox import Limits
from kernelscope.harness.sandbox.reports import report_of
from kernelscope_analysis import InputError

__all__ = ["Capture", "CommandResult", "Runner", "find_tool", "take_counters", "take_timeline"]

TOP_HOTSPOTS = 5

_COLLECTIVES = (
    "There are no counters, only times: a counter tool runs kernels one at a time, so ranks that wait for each other "
    "can hang. Record the program on one GPU for its counters."
)


def take_timeline(
    command: Sequence[str],
    folder: Path,
    gpu: Gpu,
    *,
    runner: Runner = run_here,
    clock_control: str = "none",
    limits: Limits | None = None,
) -> Capture:
    """Records a timeline. If Nsight Systems is missing or makes no report, Nsight Compute totals each kernel's time."""
    if gpu.vendor == "amd":
        tool = find_tool("rocprofv3")
        return rocprof.timeline(tool, command, _fresh(folder, "timeline"), runner) if tool else _lacking("rocprofv3")
    tool = find_tool("nsys")
    traced = nsys.timeline(tool, command, _fresh(folder, "timeline"), runner) if tool else _lacking("nsys")
    has_failed = traced.outcome and traced.outcome.returncode and traced.warnings == [nsys.NO_KERNELS]
    if traced.files or has_failed or not (tool := find_tool("ncu")):
        return traced
    surveyed = ncu.survey(tool, command, _fresh(folder, "times"), runner, clock_control, limits)
    surveyed.warnings += [] if surveyed.files else traced.warnings
    return surveyed


def take_counters(
    command: Sequence[str],
    folder: Path,
    gpu: Gpu,
    timeline: Sequence[Path],
    *,
    runner: Runner = run_here,
    top: int = TOP_HOTSPOTS,
    clock_control: str = "none",
    traced_steps_only: bool = False,
    limits: Limits | None = None,
) -> Capture:
    """Collects counters for the hotspots of `timeline`: any input of the analysis, read under `limits` if untrusted.

    Set `traced_steps_only` where a recorder in the program marks steps: `ncu` then skips its start and warm-up.
    """
    name = "rocprofv3" if gpu.vendor == "amd" else "ncu"
    if not (tool := find_tool(name)):
        return _lacking(name, "counters")
    try:
        hotspots = report_of(timeline, limits).hotspots
    except InputError as error:
        return Capture(warnings=[f"There are no counters, since no hotspot is known. {error}"])
    if any(spot.kind == "communication" for spot in hotspots):
        return Capture(warnings=[_COLLECTIVES])
    if not (kernels := [spot.name for spot in hotspots[:top]]):
        return Capture()
    if gpu.vendor == "amd":
        return rocprof.counters(tool, command, _fresh(folder, "counters"), runner, kernels, gpu.architecture)
    return ncu.counters(tool, command, _fresh(folder, "counters"), runner, kernels, clock_control, traced_steps_only)


def _fresh(folder: Path, name: str) -> Path:
    """Makes a new folder, so that an earlier run of the program cannot have left anything in it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / name).mkdir()
    except FileExistsError:
        return Path(mkdtemp(prefix=f"{name}-", dir=folder)).absolute()
    return (folder / name).absolute()


def _lacking(tool: str, what: str = "timeline") -> Capture:
    return Capture(warnings=[f"`{tool}` is not installed, so no {what} could be taken. {HOW_TO_GET[tool]}"])

"""Compare runs of one model along a numeric parameter, such as the batch size."""

import math
from collections.abc import Sequence

from msgspec import Struct

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import duration, percent
from kernelscope_analysis.report import Report
from kernelscope_analysis.report.step import Bound


class SweepRun(Struct, kw_only=True):
    index: int  # into the runs given
    x: float
    latency_ms: float  # the real step
    throughput: float  # x per second
    tklqt_ms: float | None  # per step, as recorded
    bound: Bound


class SweepResult(Struct, kw_only=True):
    points: list[SweepRun]
    transition: float | None  # the least x from which every run is GPU-bound, after one that is not
    summary: str


def sweep(runs: Sequence[tuple[float, Report]]) -> SweepResult:
    points = sorted((_point(index, x, report) for index, (x, report) in enumerate(runs)), key=lambda point: point.x)
    if len({point.x for point in points}) < 2:
        raise InputError("A sweep needs runs at two or more different values.")
    if len(devices := {report.device for _, report in runs}) > 1:
        raise InputError(f"A sweep's runs must share one GPU model, and these have {' and '.join(sorted(devices))}.")
    last_host_bound = max((at for at, point in enumerate(points) if point.bound == "host"), default=None)
    later = points if last_host_bound is None else points[last_host_bound + 1 :]
    if other := next((point for point in later if point.bound != "gpu"), None):
        limit = "communication limits the step" if other.bound == "communication" else "the trace shows no limit"
        return SweepResult(points=points, transition=None, summary=f"At {other.x:g}, {limit}.")
    if last_host_bound is None:
        return SweepResult(points=points, transition=None, summary="The step is GPU-bound at every value.")
    if last_host_bound == len(points) - 1:
        summary = f"The step is still host-bound at {points[-1].x:g}, so a larger value adds little latency."
        return SweepResult(points=points, transition=None, summary=summary)
    knee = points[last_host_bound + 1]
    summary = (
        f"The step turns from host- to GPU-bound at {knee.x:g}, where it takes {duration(knee.latency_ms)} and reaches "
        f"{percent(knee.throughput / max(point.throughput for point in points))} of the best throughput."
    )
    return SweepResult(points=points, transition=knee.x, summary=summary)


def _point(index: int, x: float, report: Report) -> SweepRun:
    if not (math.isfinite(x) and x > 0):
        raise InputError(f"A sweep's values must be positive numbers, not {x}.")
    if not report.step:
        raise InputError(f"The run at {x:g} has no timeline, and so no step time.")
    return SweepRun(
        index=index,
        x=x,
        latency_ms=report.step.real_ms,
        throughput=x * 1e3 / report.step.real_ms,
        tklqt_ms=report.launch.tklqt_per_step_ns / 1e6 if report.launch else None,
        bound=report.step.bound,
    )

"""Measure how launches reach the GPU: TKLQT, its two parts, and the depth of the queue."""

import numpy as np

from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.steps import Steps
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.report import Launch

CHART_POINTS = 800


def launch_metrics(timeline: Timeline, steps: Steps) -> Launch | None:
    gpu, issued = timeline.gpu, timeline.issued_ns
    counted = timeline.launched & timeline.is_kernel
    if not counted.any():
        return None
    total = gpu.start_ns - issued
    queued = (_stream_free_at(timeline) - issued).clip(0, total.clip(min=0))
    steady, at_once = steps.steady_rows(len(gpu)), counted & (queued == 0)
    times, depths = queue_depth(issued[timeline.launched], gpu.start_ns[timeline.launched])
    chart_times, chart_depths = thin(times, depths)
    return Launch(
        tklqt_ns=int(total[counted].sum()),
        launch_delay_ns=int((total - queued)[counted].sum()),
        queue_wait_ns=int(queued[counted].sum()),
        launched_kernels=int(counted.sum()),
        tklqt_per_step_ns=int(total[counted & steady].sum() / steps.steady_count),
        kernels_per_step=float((timeline.is_kernel & steady).sum() / steps.steady_count),
        average_kernel_ns=float(
            gpu.duration_ns[timeline.is_kernel & steady].sum() / max((timeline.is_kernel & steady).sum(), 1)
        ),
        median_call_ns=float(np.median(timeline.profile.calls.duration_ns[gpu.call[counted]])),
        median_delay_ns=float(np.median(total[at_once])) if at_once.any() else None,
        max_queue_depth=int(depths.max()),
        queue_time_ms=((chart_times - times[0]) / 1e6).tolist(),
        queue_depth=chart_depths.tolist(),
        step_starts_ms=((issued[steps.bounds[:-1]] - times[0]) / 1e6).tolist()[:CHART_POINTS],
    )


def queue_depth(issued_ns: Ints, started_ns: Ints) -> tuple[Ints, Ints]:
    """Return each moment at which the queue changes, and how much is launched and not yet started from then on."""
    times = np.r_[issued_ns, np.maximum(started_ns, issued_ns)]
    order = np.argsort(times, kind="stable")
    return times[order], np.cumsum(np.where(order < len(issued_ns), 1, -1))


def _stream_free_at(timeline: Timeline) -> Ints:
    """Return when the work ahead of each row in its stream had ended."""
    ends, free = timeline.gpu.end_ns, np.zeros(len(timeline), np.int64)
    for rows in groups(np.argsort(timeline.gpu.start_ns, kind="stable"), timeline.gpu.stream):
        free[rows[1:]] = np.maximum.accumulate(ends[rows])[:-1]
    return free


def thin(times: Ints, depths: Ints) -> tuple[Ints, Ints]:
    """Downsample for a chart, to the greatest value in each of CHART_POINTS equal stretches."""
    if len(times) <= CHART_POINTS:
        return times, depths
    edges = np.linspace(times[0], times[-1], CHART_POINTS).astype(np.int64)
    return edges, np.maximum.reduceat(depths, np.searchsorted(times, edges, side="right") - 1)

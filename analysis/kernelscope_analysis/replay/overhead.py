"""Take the profiler's overhead out of a step."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernelscope_analysis.formatting import duration, percent
from kernelscope_analysis.metrics.slowdown import Slowdown
from kernelscope_analysis.profile import Floats
from kernelscope_analysis.replay.edit import UNCHANGED, TimeScale
from kernelscope_analysis.replay.graph import Graph
from kernelscope_analysis.replay.simulation import step_times_ns

# How far each time scale strays from the expected one, as a standard deviation of its logarithm.
SPREAD = TimeScale(dispatch=0.25, plain=0.10, gpu=0.06)
HOST_TIME_SPREAD = 0.05  # likewise, of a mean of a few steps
TIMED_WAIT_SPREAD = 0.01  # of the step; a loader's wait is timed in the same steps, so little is left to fit
GPU_CLOCK_RANGE = (0.96, 1.15)  # a short trace mostly runs at a higher clock than sustained work
MAX_GPU_SAG = 1.18  # the most that sustained work was slower than a short trace, in the recordings
WARNING_DEVIATIONS, MAX_DEVIATIONS = 5, 10


@dataclass
class TimeScaleFit:
    time_scale: TimeScale
    alternative_scales: list[TimeScale]  # others that would fit what is known
    note: str
    measured_ms: float | None = None
    warning: str | None = None


def _unprofiled(factors: Floats) -> TimeScale:
    dispatch, plain, gpu = factors.tolist()
    return TimeScale(dispatch, plain, gpu, profiler=0)


def estimate_scale(slowdown: Slowdown) -> TimeScaleFit:
    fast, slow = GPU_CLOCK_RANGE
    note = (
        f"Estimated: recording {slowdown.setting} makes dispatch about {slowdown.usual:.1f} times slower."
        if slowdown.usual > 1
        else "As recorded: without launch calls, the profiler's overhead cannot be told apart."
    )
    return TimeScaleFit(
        time_scale=TimeScale(dispatch=1 / slowdown.usual, profiler=0),
        alternative_scales=[TimeScale(1 / slowdown.high, 0.9, fast, 0), TimeScale(1 / slowdown.low, 1.1, slow, 0)],
        note=f"{note} Enter the step time without the profiler for surer figures.",
    )


def fit_scale(
    graph: Graph, slowdown: Slowdown, step_ms: float, on_cpu: bool = False, host_ms: float | None = None
) -> TimeScaleFit:
    """Return the likeliest time scale at which the replay takes the measured time.

    Scaling every pace scales the step, so each mix of host and GPU pace meets the time at exactly one size.
    `host_ms` is the measured time to issue a step. It may hold waits, so the host's own work takes at most that.
    """
    wait_share = (graph.input_ns * (graph.unrecorded_input_ns != 0)).sum() / graph.steps / (step_ms * 1e6)
    plain_points = 6 * max(math.ceil(6 * min(wait_share, 1)), 1) + 1  # a longer timed wait must be met more closely
    grids = np.meshgrid(np.exp(np.linspace(-1.2, 1.0, 56)), np.exp(np.linspace(-0.3, 0.6, plain_points)))
    dispatch, plain = (grid.ravel() for grid in grids)
    mixes = np.stack([dispatch / slowdown.usual, plain, np.ones(len(plain))], axis=1)
    times = step_times_ns(graph, ((_unprofiled(mix), UNCHANGED) for mix in mixes))
    scales = mixes * (step_ms * 1e6 / times)[:, None]
    spread = SPREAD._replace(gpu=SPREAD.plain) if on_cpu else SPREAD  # a CPU's operators are host code too
    chi_squared = ((np.log(scales * (slowdown.usual, 1, 1)) / spread[:3]) ** 2).sum(axis=1)
    deviations = 0 if on_cpu else np.sqrt(chi_squared.min())  # a CPU's speed varies with its other work
    warning = (
        f"A step time of {duration(step_ms)} does not fit this trace. "
        "Check its unit, that it times the same step, and that nothing else used the GPU."
    )
    if deviations > MAX_DEVIATIONS:
        return replace(estimate_scale(slowdown), warning=f"{warning} It was not used.")
    # A profiler never speeds dispatch up, and a clock sags only so far. Other host code has no such bound.
    chi_squared += ((np.log(scales[:, ::2] / (1, MAX_GPU_SAG)).clip(min=0) / 0.03) ** 2).sum(axis=1)
    if host_ms:
        own_ns = scales[:, :2] @ (graph.dispatch_ns.sum(), (graph.plain_ns + graph.input_ns).sum()) / graph.steps
        chi_squared += (np.log((own_ns / (host_ms * 1e6)).clip(min=1)) / HOST_TIME_SPREAD) ** 2
    chi_squared += ((scales[:, 1] - 1) * wait_share / TIMED_WAIT_SPREAD) ** 2

    best = _unprofiled(scales[np.argmin(chi_squared)])
    plausible = scales[chi_squared <= chi_squared.min() + 2]
    alternative_scales = [_unprofiled(plausible[pick(plausible[:, 2])]) for pick in (np.argmin, np.argmax)]
    clock = f", and GPU work at {percent(best.gpu)}, as its clock varies" if abs(best.gpu - 1) >= 0.02 else ""
    fitted = f" To meet it, dispatch is replayed at {percent(best.dispatch)} of its recorded time{clock}."
    note = f"Measured without the profiler.{'' if on_cpu else fitted}"
    return TimeScaleFit(best, alternative_scales, note, step_ms, warning if deviations > WARNING_DEVIATIONS else None)

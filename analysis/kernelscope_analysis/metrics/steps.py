"""Find a timeline's steps, and the steady ones. GPU work belongs to the step that launched it, whenever it ran."""

from dataclasses import dataclass

import numpy as np

from kernelscope_analysis.formatting import plural
from kernelscope_analysis.metrics.host_activity import compilations, loader_time
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.step_bounds import StepBounds, step_bounds
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Floats, Ints, Mask
from kernelscope_analysis.report.step import StepSource

WARM_UP_FACTOR = 1.5  # of the median period
STALL_FACTOR = 2.0
MAX_STALL_SHARE = 1 / 8  # of the steps; more slow ones than that are how the program runs
MAX_UNKNOWN_SHARE = 0.01  # of a step that counts as recorded whole

_FOUND: dict[StepSource, str] = {
    "named_range": "from the range that you named",
    "markers": "from the profiler's markers",
    "annotations": "from a repeated annotation",
    "kernel_sequence": "from the repeating sequence of kernels",
    "prefills": "each from one prefill to the next",
}


@dataclass
class Steps:
    source: StepSource
    bounds: Ints  # timeline rows: step i is bounds[i]:bounds[i + 1]
    host_began_ns: int  # of the first step
    began_ns: int  # likewise, once the GPU had done all earlier work
    periods_ns: Floats  # from the end of one step's GPU work to the end of the next one's
    steady: Mask
    micro_batches: int  # how many of the marked steps were joined into each
    note: str

    @property
    def behind_backlog(self) -> bool:
        """Return whether the first step's work waited for earlier work."""
        return self.began_ns > self.host_began_ns

    @property
    def steady_count(self) -> int:
        return int(self.steady.sum())

    @property
    def period_ns(self) -> float:
        return max(float(self.periods_ns[self.steady].mean()), 1.0)

    def of_rows(self, rows: Ints) -> Ints:
        """Return the step of each timeline row; -1 before the first."""
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def steady_rows(self, count: int) -> Mask:
        rows = np.zeros(count, bool)
        rows[self.bounds[0] : self.bounds[-1]] = np.repeat(self.steady, np.diff(self.bounds))
        return rows


def find_steps(timeline: Timeline, step_ms: float | None = None, step_range: str | None = None) -> Steps:
    return steps_within(timeline, step_bounds(timeline, step_ms, step_range))


def steps_within(timeline: Timeline, found: StepBounds) -> Steps:
    source, bounds, host_began, micro_batches = found
    gpu = timeline.gpu
    host_began = min(host_began, int(gpu.start_ns[bounds[0] : bounds[1]].min()))
    ends = np.maximum.accumulate(np.maximum.reduceat(gpu.end_ns[: bounds[-1]], bounds[:-1]))
    earlier = gpu.end_ns[: bounds[0]]
    began = int(earlier[earlier < ends[0]].max(initial=host_began))
    periods = np.diff(ends, prepend=began).astype(float)
    steady, remarks = _steady(timeline, bounds, ends, periods)
    if source == "whole_trace":
        note = "No steps were found, so the whole trace counts as one. Call `prof.step()` after each step to mark them."
    else:
        joined = [f"Each is one update, of {micro_batches} marked micro-batches."] * (micro_batches > 1)
        note = " ".join([f"{plural(len(periods), 'step')}, {_FOUND[source]}.", *joined, *remarks])
    return Steps(source, bounds, host_began, began, periods, steady, micro_batches, note)


def _steady(timeline: Timeline, bounds: Ints, ends: Ints, periods: Floats) -> tuple[Mask, list[str]]:
    steady, remarks = np.ones(len(periods), bool), []
    sizes = np.diff(bounds)
    if len(sizes) > 1 and sizes[-1] < 0.9 * sizes[:-1].min():
        steady[-1] = False
        remarks.append("The last is incomplete and left out.")
    if steady.sum() == 1:
        return steady, remarks

    # The first step starts on an empty GPU, so its time is a latency and not a period.
    warm_up = 1
    while len(later := periods[warm_up + 1 : steady.sum()]) and periods[warm_up] > WARM_UP_FACTOR * np.median(later):
        usual = float(np.median(later))
        if warm_up >= len(periods) // 2 or _is_explained(timeline, bounds, ends, periods, warm_up, usual):
            break
        warm_up += 1
    steady[:warm_up] = False
    remarks.append(f"The first {'is' if warm_up == 1 else f'{warm_up} are'} warm-up, and left out of per-step figures.")

    unknown_ns = np.add.reduceat((timeline.gpu.duration_ns * timeline.is_unknown)[: bounds[-1]], bounds[:-1])
    is_whole = unknown_ns <= MAX_UNKNOWN_SHARE * periods
    if (steady & is_whole).any() and (partial := int((steady & ~is_whole).sum())):
        steady &= is_whole
        remarks.append(f"So {'is' if partial == 1 else 'are'} {plural(partial, 'step')} that the trace holds in part.")

    usual = float(np.median(periods[steady]))
    slow = np.flatnonzero(steady & (periods > STALL_FACTOR * usual) & (sizes <= WARM_UP_FACTOR * np.median(sizes)))
    is_regular = len(slow) > 2 and not np.ptp(np.diff(slow))
    if len(slow) <= max(1, MAX_STALL_SHARE * steady.sum()) and steady.sum() >= 3 and not is_regular:
        stalls = [step for step in slow.tolist() if not _is_explained(timeline, bounds, ends, periods, step, usual)]
        steady[stalls] = False
        if stalls:
            remarks.append(
                f"So {'is' if len(stalls) == 1 else 'are'} {plural(len(stalls), 'step')} with a one-off pause."
            )
    return steady, remarks


def _is_explained(timeline: Timeline, bounds: Ints, ends: Ints, periods: Floats, step: int, usual: float) -> bool:
    """Return whether a step is slow for a recurring reason: input, more work, or compiling after warm-up."""
    recurring, compiling = loader_time(timeline), compilations(timeline)
    if (periods[1:step] <= WARM_UP_FACTOR * usual).any():
        recurring |= Intervals.union(compiling.start_ns, compiling.end_ns)
    waited = recurring.within(ends[step - 1 : step], ends[step : step + 1])[0]
    rows = np.arange(bounds[step], bounds[step + 1])
    worked = timeline.busy(rows[~timeline.is_communication[rows]]).length if step > 1 else 0
    return bool(max(waited, worked - usual) > (periods[step] - usual) / 2)

"""Find what the host did between its calls, and which calls made it wait."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.calls import GRAPH_LAUNCH
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.host_activity import batch_fetches, loader_time
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.launch import queue_depth
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Floats, Ints, Mask, RangeKind

# Dispatch records an event every few microseconds. A longer silence is other code, which no profiler slows.
MAX_DISPATCH_NS = 100_000
BATCH_PREPARATION_NS = 1_000_000
MAX_DISPATCH_PER_LAUNCH_NS = 2_000_000  # about fifty times the usual
USUAL_QUEUE_LIMIT = 1024  # launches; the driver blocks the next one
MIN_QUEUE_LIMIT = 500  # events and waits take slots too, and are not counted


class HostTime(NamedTuple):
    dispatch: Floats
    plain: Floats
    input: Floats
    profiler: Floats


class HostActivity:
    def __init__(self, timeline: Timeline, began_ns: int, ended_ns: int) -> None:
        profile = timeline.profile
        calls, ranges = profile.calls, profile.ranges
        kernel_calls = np.flatnonzero(np.bincount(timeline.gpu.call[timeline.launched & timeline.is_kernel]))
        is_graph = where_text(profile.strings, calls.name, GRAPH_LAUNCH.search)
        launches = calls.take(kernel_calls[~is_graph[kernel_calls]])
        self.queue_limit, is_full = _queue(timeline, launches.start_ns)

        # A launch that meets a full queue is waiting, which the replay works out for itself.
        usual = int(np.median(launches.duration_ns[~is_full])) if not is_full.all() else 0
        self._blocked = _beyond(launches.start_ns[is_full], launches.end_ns[is_full], usual)
        # Without a profiler and past warm-up, no other launch is slow.
        overhead = ranges.take(ranges.kind == RangeKind.OVERHEAD)
        self._profiler = self._blocked | _beyond(launches.start_ns, launches.end_ns, MAX_DISPATCH_NS)
        self._profiler |= Intervals.union(overhead.start_ns, overhead.end_ns)

        work = timeline.gpu.call[timeline.launched]
        edges = (calls.start_ns[work], calls.end_ns[work], ranges.start_ns, ranges.end_ns)
        inside = [edge[(edge > began_ns) & (edge < ended_ns)] for edge in edges]
        moments = np.sort(np.concatenate([[began_ns, ended_ns], *inside]))
        self._quiet = self._profiler | _beyond(moments[:-1], moments[1:], MAX_DISPATCH_NS)
        self._graph_launches = Intervals.union(calls.start_ns[is_graph], calls.end_ns[is_graph])
        self._loader = loader_time(timeline)

    def split(self, began: Ints, ended: Ints, slowdown: float) -> HostTime:
        def covered(intervals: Intervals) -> Floats:
            return intervals.within(began, ended)

        blocked, profiler, loader = covered(self._blocked), covered(self._profiler), covered(self._loader)
        # Tracing a graph's launch costs time for each of its kernels, so that is dispatch however long it takes.
        plain = covered(self._quiet | self._graph_launches) - covered(self._profiler | self._graph_launches)
        plain_in_loader = (covered(self._quiet) + loader - covered(self._quiet | self._loader)).clip(0, plain)
        dispatch = ((ended - began).clip(min=0) - plain - profiler).clip(min=0)
        dispatch_in_loader = (loader - plain_in_loader).clip(0, dispatch)
        return HostTime(
            dispatch=dispatch - dispatch_in_loader,
            plain=plain - plain_in_loader,
            input=plain_in_loader + dispatch_in_loader / slowdown,
            profiler=profiler - blocked + dispatch_in_loader * (1 - 1 / slowdown),
        )


def unrecorded_waits(timeline: Timeline, began: Ints, ended: Ints, input_ns: Floats) -> Floats:
    """Return how much longer than `input_ns` each stretch waits for a DataLoader in the steps without a profiler."""
    if (wait_ms := timeline.profile.batch_wait_ms) is None:
        return np.zeros(len(began))
    fetches, launches = batch_fetches(timeline), timeline.issued_ns[timeline.launched]
    # The timed wait of a loader that uses the GPU holds its launches and syncs, which the replay has already.
    if fetches.within(launches, launches + 1).any():
        return np.zeros(len(began))
    count = np.searchsorted(fetches.starts, ended) - np.searchsorted(fetches.starts, began)
    share = fetches.within(began, ended) / loader_time(timeline).within(began, ended).clip(min=1)
    return count * wait_ms * 1e6 - input_ns * share


def with_unnamed_loader(time: HostTime, uploads: Mask, slowdown: float) -> HostTime:
    """Count a long stretch of host work that ends in an upload as input, with or without a DataLoader."""
    prepares = uploads & (time.plain + time.dispatch / slowdown > BATCH_PREPARATION_NS)
    plain, dispatch = time.plain * prepares, time.dispatch * prepares
    return HostTime(
        dispatch=time.dispatch - dispatch,
        plain=time.plain - plain,
        input=time.input + plain + dispatch / slowdown,
        profiler=time.profiler + dispatch * (1 - 1 / slowdown),
    )


def without_long_dispatch(time: HostTime, in_optimizer: Mask, slowdown: float) -> HostTime:
    """Count many operators or Python calls that launch nothing as the program's own work on the CPU."""
    excess = (time.dispatch - MAX_DISPATCH_PER_LAUNCH_NS).clip(min=0) * ~in_optimizer
    return HostTime(
        time.dispatch - excess, time.plain + excess / slowdown, time.input, time.profiler + excess * (1 - 1 / slowdown)
    )


def _beyond(starts: Ints, ends: Ints, allowance: int) -> Intervals:
    long = ends - starts > allowance
    return Intervals.union(starts[long] + allowance, ends[long])


def _queue(timeline: Timeline, at: Ints) -> tuple[int, Mask]:
    """Return the queue's size, and whether it was full at each moment. A full queue stays at its maximum depth."""
    rows = np.flatnonzero(timeline.launched)
    rows = rows[distinct(timeline.gpu.call[rows])[0]]
    if len(rows):
        times, depths = queue_depth(timeline.issued_ns[rows], timeline.gpu.start_ns[rows])
        deepest = int(depths.max())
        is_full = depths[np.searchsorted(times, at, side="right") - 1] >= 0.9 * deepest
        if deepest >= MIN_QUEUE_LIMIT and is_full.any():
            call_ends = np.sort(timeline.profile.calls.end_ns[timeline.gpu.call[rows]])
            lasted = call_ends[np.searchsorted(call_ends, at).clip(max=len(rows) - 1)] - at
            if not is_full.all() and lasted[is_full].mean() > 2 * np.median(lasted[~is_full]):
                return deepest, is_full
        return max(USUAL_QUEUE_LIMIT, deepest), np.zeros(len(at), bool)
    return USUAL_QUEUE_LIMIT, np.zeros(len(at), bool)

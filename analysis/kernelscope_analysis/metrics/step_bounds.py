"""Find where one step ends and the next begins, from the best evidence that a trace has."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.metrics.attribution import OPTIMIZER_STEP
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.periodicity import LENGTH_TOLERANCE, repeat_starts
from kernelscope_analysis.metrics.slowdown import slowdown_of
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.names import without_numbers
from kernelscope_analysis.profile import ABSENT, Ints, RangeKind, mapped
from kernelscope_analysis.report.step import StepSource

RANGE_COVER = 0.8  # of the GPU work
MIN_STEP_SHARE = 0.85  # of the measured step time: a profiler slows a step, and a clock sags by less than this
MAX_UPDATES_PER_STEP = 512
MAX_MISFIT = 1.6  # between a measured step and its estimate: about the spread of the profiler's slowdown

_LAYER = re.compile(r"layer|block", re.IGNORECASE)


class StepBounds(NamedTuple):
    source: StepSource
    rows: Ints  # step i is rows[i]:rows[i + 1] of the timeline
    began_ns: int  # on the host
    micro_batches: int = 1  # how many of the marked steps were joined into each


def step_bounds(timeline: Timeline, step_ms: float | None, step_range: str | None) -> StepBounds:
    ranges, issued = timeline.profile.ranges, timeline.issued_ns
    first = int(np.argmax(issued >= 0))
    began = int(ranges.start_ns[ranges.kind == RangeKind.OPERATOR].min(initial=issued[first]))
    whole = StepBounds("whole_trace", np.array([first, len(timeline)]), began)
    if step_range:
        return _by_named_range(timeline, step_range)
    if timeline.launched.any():
        updates = _optimizer_ends(timeline)
        if found := _by_marks(timeline, "markers", np.flatnonzero(ranges.kind == RangeKind.STEP)):
            return _join_micro_batches(timeline, found, updates)
        if found := _by_marks(timeline, "annotations", _step_annotations(timeline)):
            found = _join_micro_batches(timeline, found, updates)
            return found if len(updates) else _fit_to_step_time(timeline, found, step_ms) or whole
        if len(updates):
            found = _by_edges(timeline, "annotations", np.r_[began, updates]) if len(updates) > 1 else None
            return (found and _fit_to_step_time(timeline, _in_cycles(found), step_ms)) or whole
        if len(calls := _model_calls(timeline)):
            found = _by_marks(timeline, "annotations", calls) if len(calls) > 1 else None
            return (found and _fit_to_step_time(timeline, found, step_ms)) or whole
    if (timeline.gpu.step != ABSENT).any():
        return _by_device_marks(timeline)
    found = _by_sequence(timeline)
    return (found and _fit_to_step_time(timeline, found, step_ms)) or whole


def _by_marks(timeline: Timeline, source: StepSource, marks: Ints) -> StepBounds | None:
    """Return steps that each run from one mark's start to the next one's."""
    ranges = timeline.profile.ranges.take(marks)
    return _by_edges(timeline, source, np.r_[np.sort(ranges.start_ns), ranges.end_ns.max() + 1]) if len(marks) else None


def _by_device_marks(timeline: Timeline) -> StepBounds:
    step = np.maximum.accumulate(timeline.gpu.step)
    rows = np.r_[np.flatnonzero(np.diff(step, prepend=ABSENT)), len(step)]
    return StepBounds("markers", rows, int(timeline.issued_ns[rows[0]]))


def _by_edges(timeline: Timeline, source: StepSource, edges: Ints) -> StepBounds | None:
    """Return the steps between these host times, without those that launch no kernel."""
    rows = np.asarray(np.searchsorted(timeline.issued_ns, edges))
    has_work = np.diff(np.r_[0, np.cumsum(timeline.is_kernel | timeline.is_unknown)][rows]) > 0
    if not has_work.any():
        return None
    return StepBounds(source, np.r_[rows[:-1][has_work], rows[1:][has_work][-1]], int(edges[:-1][has_work][0]))


def _by_named_range(timeline: Timeline, name: str) -> StepBounds:
    """Return the steps of the ranges of that name. If it does not repeat, numbers in the name may differ."""
    ranges, strings, wanted = timeline.profile.ranges, timeline.strings, without_numbers(name)
    marks = np.flatnonzero(where_text(strings, ranges.name, lambda text: text == name))
    if len(marks) < 2:
        marks = np.flatnonzero(where_text(strings, ranges.name, lambda text: without_numbers(text) == wanted))
    if not len(marks):
        named = ranges.name[np.isin(ranges.kind, (RangeKind.ANNOTATION, RangeKind.STEP))]
        known = [repr(text) for text, _ in Counter(without_numbers(strings[code]) for code in named).most_common(8)]
        has = f"Its most frequent are {', '.join(known)}." if known else "It has no named ranges."
        raise InputError(f"The trace has no range called {name!r} to mark a step. {has}")
    spans = Intervals.union(ranges.start_ns[marks], ranges.end_ns[marks] - 1)  # a range may nest in itself
    if not (found := _by_edges(timeline, "named_range", np.r_[spans.starts, spans.ends[-1] + 2])):
        raise InputError(f"No kernel is launched in the range {name!r}, so it cannot mark a step.")
    return found


def _step_annotations(timeline: Timeline) -> Ints:
    """Return the least frequent annotation that holds nearly all the work. Numbers in its name may vary."""
    ranges, strings = timeline.profile.ranges, timeline.strings
    is_part = where_text(strings, ranges.name, lambda name: OPTIMIZER_STEP.match(name) or _LAYER.search(name))
    rows = np.flatnonzero((ranges.kind == RangeKind.ANNOTATION) & ~is_part)
    label = np.zeros(len(ranges), np.int32)
    label[rows] = mapped(ranges.name[rows], lambda code: strings.code(without_numbers(strings[code])))
    candidates = [same for same in groups(rows, label) if len(same) > 1 and _holds_the_work(timeline, same)]
    return min(candidates, key=len, default=rows[:0])


def _model_calls(timeline: Timeline) -> Ints:
    """Return the calls of the one module instance that holds nearly all the work."""
    ranges = timeline.profile.ranges
    modules = groups(np.flatnonzero(ranges.kind == RangeKind.MODULE), ranges.name)
    longest = max(modules, key=lambda same: ranges.duration_ns[same].sum(), default=np.zeros(0, np.int64))
    return longest if len(longest) and _holds_the_work(timeline, longest) else longest[:0]


def _holds_the_work(timeline: Timeline, marks: Ints) -> bool:
    """Return whether these ranges follow each other, and launch nearly everything."""
    ranges = timeline.profile.ranges
    spans = Intervals.union(ranges.start_ns[marks], ranges.start_ns[marks] + ranges.duration_ns[marks] - 1)
    held = np.searchsorted(timeline.issued_ns, spans.ends) - np.searchsorted(timeline.issued_ns, spans.starts)
    return len(marks) == len(spans.starts) and held.sum() >= RANGE_COVER * len(timeline)


def _optimizer_ends(timeline: Timeline) -> Ints:
    """Return when each optimizer step ends. Of several optimizers, the one that steps last counts."""
    ranges = timeline.profile.ranges
    updates = ranges.take(where_text(timeline.strings, ranges.name, OPTIMIZER_STEP.match))
    if len(updates):
        updates = updates.take(updates.name == updates.name[updates.end_ns.argmax()])
    return np.sort(updates.end_ns)


def _join_micro_batches(timeline: Timeline, marked: StepBounds, updates: Ints) -> StepBounds:
    """Join the marked steps into updates, if only every few of them run the optimizer."""
    last_rows = np.searchsorted(timeline.issued_ns, updates) - 1
    ends = np.unique(np.searchsorted(marked.rows, last_rows, side="right"))
    ends = ends[(ends > 0) & (ends < len(marked.rows))]
    if len(ends) < 2 or (size := int(np.median(np.diff(ends)))) < 2:
        return marked
    return marked._replace(rows=marked.rows[np.r_[0, ends]], micro_batches=size)


def _in_cycles(updates: StepBounds) -> StepBounds:
    """Join updates into their cycle, since a step may make several, as a GAN does, or many after one rollout."""
    launches = np.diff(updates.rows)
    for size in range(1, min(len(launches) // 2, MAX_UPDATES_PER_STEP) + 1):
        # The first may hold set-up, or be cut.
        if np.allclose(launches[1:-size], launches[1 + size :], rtol=LENGTH_TOLERANCE):
            ends = updates.rows[::-size][::-1]
            return updates._replace(rows=np.union1d(updates.rows[:1], ends))
    return updates


def _by_sequence(timeline: Timeline) -> StepBounds | None:
    kernels, gpu = np.flatnonzero(timeline.is_kernel), timeline.gpu
    # A collective lasts as long as it waits, which at start-up can be seconds.
    own_ns = np.where(timeline.is_communication, 0, gpu.duration_ns)[kernels]
    repeats = repeat_starts(gpu.name[kernels], timeline.issued_ns[kernels], own_ns)
    if repeats is None:
        return None
    # Copies and memsets go with the kernel that follows them.
    rows = np.r_[0, kernels + 1][repeats]
    return StepBounds("kernel_sequence", rows, max(int(timeline.issued_ns[rows[0]]), 0))


def _fit_to_step_time(timeline: Timeline, repeats: StepBounds, step_ms: float | None) -> StepBounds | None:
    """Join as many repeats as make up the measured step. Return None if that leaves fewer than two steps."""
    if not step_ms:
        return repeats
    rows, count = repeats.rows, len(repeats.rows) - 1
    ends = np.maximum.accumulate(timeline.gpu.end_ns)[rows[1:] - 1]
    period = float(np.median(np.diff(ends, prepend=repeats.began_ns)))
    busy = timeline.busy(slice(rows[0], rows[-1])).length / count
    # The profiler slows the host and not the GPU.
    wanted = step_ms * 1e6 / max(min(busy, period), period / slowdown_of(timeline.profile).usual, 1)
    if wanted > MAX_MISFIT**2 * count:
        return repeats  # the time is of no step in this trace, which the replay will say
    divisors = np.flatnonzero(count % np.arange(1, count + 1) == 0) + 1
    size = int(divisors[np.abs(np.log(divisors / wanted)).argmin()])
    if not 1 / MAX_MISFIT < size / wanted < MAX_MISFIT:
        size = max(round(wanted), 1)
    if period >= MIN_STEP_SHARE * step_ms * 1e6 and wanted < MAX_MISFIT**2:
        size = 1  # the repeat is long enough, and the profiler slowed it less than is usual
    return repeats._replace(rows=rows[::size]) if count >= 2 * size else None

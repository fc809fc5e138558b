"""Turn recorded steps into a Graph whose unchanged replay repeats them."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.metrics.steps import Steps
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, Direction, Floats, Ints, Mask
from kernelscope_analysis.replay.dependencies import MAX_GAP_NS, STAGED_AT_ONCE_BYTES, GraphRow, trace_rows
from kernelscope_analysis.replay.graph import NONE, Graph
from kernelscope_analysis.replay.host import (
    MAX_DISPATCH_NS,
    HostActivity,
    unrecorded_waits,
    with_unnamed_loader,
    without_long_dispatch,
)

MAX_STEPS, MAX_UNLIKE_STEPS = 8, 64
CLOSE_ENOUGH = 0.005
ROWS_WANTED = 12_000  # more steps than fill this add time, not accuracy
MAX_ROWS = 40_000  # of a longer step, only the middle is replayed
# For traces that never show one or the other: benchmarks/gpu/constants.py
USUAL_GAP_NS = 900
USUAL_LATENCY_NS = 7_000


class ReplayWindow(NamedTuple):
    """The replayed cycle is the timeline rows first:last, and lead:first is what came just before it."""

    lead: int
    first: int
    last: int
    steps: float


def build_graph(timeline: Timeline, steps: Steps, slowdown: float, window: ReplayWindow | None = None) -> Graph:
    """Build the graph of a few steady steps. The profiler made dispatch `slowdown` times slower."""
    window = window or choose_window(timeline, steps)
    rows = trace_rows(timeline, window.lead, window.last)
    # The cycle begins right after the previous step's last launch. So the waits that end each step are in it, and
    # the one that closes the trace is not.
    inside = next((index for index, row in enumerate(rows) if row.work >= window.first), len(rows))
    skipped = 1 + next((index for index in reversed(range(inside)) if _belongs_before(rows, index, window.first)), -1)
    if skipped:
        began = max(steps.host_began_ns, *(row.resumed for row in rows[:skipped]))
    else:
        began = steps.began_ns
        rows, skipped = _after_a_drain(rows, began)
    backlog = {row.stream: row.end - began for row in rows[:skipped]}
    _fold_into_cycle(rows, skipped)
    return _measure(timeline, rows[skipped:], began, backlog, window.steps, slowdown)


def choose_window(
    timeline: Timeline, steps: Steps, max_steps: int = MAX_UNLIKE_STEPS, max_rows: int = MAX_ROWS
) -> ReplayWindow:
    """Return the run of steady steps that is most like all of them, in time and in launches."""
    bounds, sizes = steps.bounds, np.diff(steps.bounds)
    usual = sizes[steps.steady].mean()
    # Steps that differ, as under gradient accumulation, need a longer run to hold each kind in proportion.
    work = np.add.reduceat(timeline.gpu.duration_ns[: bounds[-1]], bounds[:-1])[steps.steady]
    are_alike = not np.ptp(sizes[steps.steady]) or np.ptp(work) <= 0.02 * work.mean()
    most = min(ROWS_WANTED // usual, MAX_STEPS) if are_alike else min(MAX_ROWS // usual, MAX_UNLIKE_STEPS)
    runs = []
    for count in range(int(np.clip(most, 1, min(len(sizes), max_steps))), 0, -1):
        steady, time, size = (
            np.convolve(each, np.ones(count) / count, "valid") for each in (steps.steady, steps.periods_ns, sizes)
        )
        unlike = np.abs(time / steps.period_ns - 1) + np.abs(size / usual - 1)
        unlike[(steady < 0.999) | ((size * count > MAX_ROWS) & (count > 1))] = np.inf
        runs.append((max(unlike.min(), CLOSE_ENOUGH), count, int(unlike.argmin())))
    _, count, step = min(runs, key=lambda run: run[0])
    first, last = int(bounds[step]), int(bounds[step + count])
    if last - first <= max_rows:
        return window_of_steps(steps, step, count)
    first = (first + last - MAX_ROWS) // 2
    ends = np.maximum.accumulate(timeline.gpu.end_ns[: first + MAX_ROWS])
    share = max(ends[-1] - ends[first - 1], 1) / steps.period_ns
    return ReplayWindow(max(first - ROWS_WANTED, 0), first, first + MAX_ROWS, float(share))


def window_of_steps(steps: Steps, step: int, count: int) -> ReplayWindow:
    first = int(steps.bounds[step])
    lead = steps.bounds[step - 1] if step else 0 if steps.behind_backlog else first
    return ReplayWindow(max(int(lead), first - ROWS_WANTED), first, int(steps.bounds[step + count]), count)


def _belongs_before(rows: list[GraphRow], index: int, first_work: int) -> bool:
    """Return whether a row precedes the cycle. A blocking copy's wait goes with its copy."""
    row = rows[index]
    owner = rows[index - 1] if row.work == ABSENT and rows[index - 1].call == row.call else row
    return ABSENT < owner.work < first_work


def _after_a_drain(rows: list[GraphRow], began: int) -> tuple[list[GraphRow], int]:
    """Prepend a wait for every stream, since a single step starts on an idle GPU."""
    streams = sorted({row.stream for row in rows} - {ABSENT})
    before = [GraphRow(0, ABSENT, stream, began, began, end=began) for stream in streams]
    drains = [GraphRow(ABSENT, ABSENT, ABSENT, began, began, after=index, ahead=began) for index in range(len(streams))]
    for row in rows:
        row.after += 0 if row.after == NONE else 2 * len(streams)
    return before + drains + rows, len(streams)


def _fold_into_cycle(rows: list[GraphRow], skipped: int) -> None:
    """Renumber dependencies. Work before the cycle becomes its counterpart, as far from the end of its stream."""
    before: dict[int, list[int]] = {}
    within: dict[int, list[int]] = {}
    for index, row in enumerate(rows):
        (before if index < skipped else within).setdefault(row.stream, []).append(index)
    counterpart = {
        old: new - len(rows)
        for stream, indices in before.items()
        for old, new in zip(reversed(indices), reversed(within.get(stream, [])), strict=False)
    }
    for row in rows[skipped:]:
        row.after = row.after - skipped if row.after >= skipped else counterpart.get(row.after, NONE)


def _measure(
    timeline: Timeline, rows: list[GraphRow], began: int, backlog: dict[int, int], steps: float, slowdown: float
) -> Graph:
    def column(name: str) -> Ints:
        return np.fromiter(map(attrgetter(name), rows), np.int64, len(rows))

    work, call, stream, called, resumed, start = map(column, ("work", "call", "stream", "called", "resumed", "start"))
    is_wait, is_launch = work == ABSENT, (work != ABSENT) & (call != ABSENT)
    ahead = np.array([np.nan if row.ahead is None else row.ahead for row in rows])
    latency, gap = _latencies_and_gaps(start - called, start - ahead, is_launch, is_wait)
    latency[is_wait] = (resumed - np.fmax(called, ahead))[is_wait]

    # All threads make one chain: a program's threads take turns, as the forward and backward ones do.
    host_began = np.maximum.accumulate(np.r_[began, resumed[:-1]])
    host_ended = np.maximum(called, host_began) if is_launch.any() else host_began
    host = HostActivity(timeline, int(host_began[0]), int(host_ended[-1]))
    gpu = timeline.gpu
    uploads = ~is_wait & (gpu.direction[work] == Direction.TO_DEVICE)
    is_bulk = uploads & ((gpu.bytes[work] > STAGED_AT_ONCE_BYTES) | (gpu.bytes[work] == ABSENT))
    # A batch's labels may go just before its data.
    uploads &= np.convolve(is_bulk, np.ones(4))[3:] > 0
    time = host.split(host_began, host_ended, slowdown)
    unrecorded = unrecorded_waits(timeline, host_began, host_ended, time.input)
    time = with_unnamed_loader(time, uploads, slowdown)
    time = without_long_dispatch(time, ~is_wait & timeline.sites.in_optimizer[work], slowdown)
    # A launch call that is slow to load its kernel already counts as the profiler's time, and does not come again.
    launches_in_call = np.bincount(call[is_launch], minlength=call.max() + 2)[call]
    is_lone_kernel = is_launch & timeline.is_kernel[work] & (launches_in_call == 1)
    in_call = np.where(is_lone_kernel, np.append(timeline.profile.calls.duration_ns, 0)[call], 0)
    streams = np.unique(stream[~is_wait])
    return Graph(
        steps=steps,
        backlog_ns=np.array([backlog.get(each, 0) for each in streams], float),
        work=work,
        call=call,
        stream=np.where(is_wait, ABSENT, np.searchsorted(streams, stream)),
        kind=np.where(is_wait, ABSENT, timeline.kind[work]),
        after=column("after"),
        slot=_slots(np.flatnonzero(is_launch & (call != np.r_[ABSENT, call[:-1]])), len(rows), host.queue_limit),
        dispatch_ns=time.dispatch,
        plain_ns=time.plain,
        input_ns=time.input + unrecorded,
        profiler_ns=time.profiler,
        host_began_ns=host_began,
        host_ended_ns=host_ended,
        latency_ns=latency.clip(max=MAX_DISPATCH_NS),
        delay_ns=(latency - in_call.clip(min=MAX_DISPATCH_NS)).clip(min=0),
        gap_ns=gap,
        duration_ns=(column("end") - start).astype(float),
        unrecorded_input_ns=unrecorded,
        is_on_cpu=timeline.profile.is_on_cpu,
    )


def _latencies_and_gaps(since_call: Ints, since_ahead: Floats, is_launch: Mask, is_wait: Mask) -> tuple[Floats, Floats]:
    """Return launch latencies and gaps. Whichever of the launch and the work ahead came later keeps its distance."""
    queued = since_ahead <= MAX_GAP_NS
    by_launch = is_launch & ~queued & ((since_call <= MAX_DISPATCH_NS) | ~(since_call > since_ahead))
    usual_latency = np.median(since_call[by_launch]) if by_launch.any() else USUAL_LATENCY_NS
    usual_gap = np.median(since_ahead[queued & ~is_wait].clip(min=0)) if (queued & ~is_wait).any() else USUAL_GAP_NS
    latency = np.where(by_launch, since_call, np.minimum(since_call, min(usual_latency, MAX_DISPATCH_NS)))
    gap = np.where(by_launch, usual_gap, np.nan_to_num(since_ahead))
    return np.where(is_launch, latency, 0.0), np.where(is_wait, 0.0, gap)


def _slots(launches: Ints, rows: int, limit: int) -> Ints:
    slots = np.full(rows, NONE)
    if len(launches) >= limit:
        earlier = np.arange(len(launches)) - limit
        slots[launches] = launches[earlier] - np.where(earlier < 0, rows, 0)
    return slots

"""Read one replay: the cause of each idle gap, and the critical path."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.profile import Floats
from kernelscope_analysis.replay.dependencies import MAX_GAP_NS
from kernelscope_analysis.replay.edit import Edit, TimeScale
from kernelscope_analysis.replay.graph import NONE, Graph
from kernelscope_analysis.replay.simulation import CYCLES, Simulation, simulate

TIE_NS = 0.01  # rounding in the replay's sums


class Explanation(NamedTuple):
    """This explains the last cycle of a replay. Times are in nanoseconds."""

    cycle: float
    start: Floats  # by row, as are the rest
    end: Floats
    idle: dict[str, Floats]  # the GPU's idle time just before the row, by cause
    critical_work: Floats  # the row's GPU time, where it is on the critical path
    critical_host: float


def explain(graph: Graph, scale: TimeScale, edit: Edit) -> Explanation:
    run = simulate(graph, [(scale, edit), (scale, edit & Edit(waits=0.0))])
    rows = len(graph)
    idle, idle_without_waits = _idle_before(run, graph, 0), _idle_before(run, graph, 1)
    start, called = run.start[0, -rows:], run.called[0]

    held_by_host = start <= called[-rows:] + run.latency[0] + TIE_NS
    held_by_host &= graph.call >= 0
    waiting = np.where(held_by_host, idle, 0)
    gaps = (idle - waiting).clip(max=MAX_GAP_NS)
    # A sync is to blame for the idle time that would not be there without it.
    lost_to_syncs = 0 if graph.is_on_cpu else max(idle.sum() - idle_without_waits.sum(), 0)
    longer = (waiting - idle_without_waits).clip(min=0)
    by_sync = longer * min(lost_to_syncs / max(longer.sum(), 1), 1)

    def share_of_wait(host_ns: Floats) -> Floats:
        """Return the share of each gap that the host spent on this, which is taken to follow the previous call."""
        host_ns, began = np.tile(host_ns, CYCLES), np.r_[0, called[:-1]]
        before = np.cumsum(host_ns) - host_ns
        moments = np.stack([began, began + host_ns], axis=1).ravel()
        spent = np.stack([before, before + host_ns], axis=1).ravel()
        until = np.where(waiting > 0, start, 0)
        return (np.interp(until, moments, spent) - np.interp(until - waiting, moments, spent)) / waiting.clip(min=1)

    loading = share_of_wait(graph.input_at(scale) * edit.input)
    computing = np.minimum(share_of_wait(graph.plain_ns * scale.plain * edit.plain), 1 - loading)
    rest = waiting - by_sync
    causes = {
        "idle_launch": rest * (1 - loading - computing),
        "idle_sync": by_sync,
        "idle_input": rest * loading,
        "idle_host": rest * computing,
        "idle_gaps": gaps,
        "idle_other": idle - gaps - waiting,
    }
    return Explanation(float(run.cycle_ns()[0]), start, run.end[0, -rows:], causes, *_critical_path(run, graph))


def _idle_before(run: Simulation, graph: Graph, scenario: int) -> Floats:
    rows = len(graph)
    start, end = run.start[scenario], run.end[scenario]
    order = np.flatnonzero(np.tile(~graph.is_wait, CYCLES))
    order = order[np.argsort(start[order], kind="stable")]
    idle = np.zeros(CYCLES * rows)
    idle[order[1:]] = (start[order[1:]] - np.maximum.accumulate(end[order])[:-1]).clip(min=0)
    return idle[-rows:]


def _critical_path(run: Simulation, graph: Graph) -> tuple[Floats, float]:
    """Walk back from the last work for one period, always to whatever held things up."""
    rows = len(graph)
    called, start, end = run.called[0].tolist(), run.start[0].tolist(), run.end[0].tolist()
    latency, host_ns = run.latency[0].tolist(), run.host[0].tolist()
    previous = _previous_in_stream(graph)
    work, host = np.zeros(rows), 0.0
    at, on_gpu = int(np.argmax(run.end[0])), True
    horizon = end[at] - float(run.cycle_ns()[0])

    while at > 0 and (end if on_gpu else called)[at] > horizon:
        row, offset = at % rows, at - at % rows
        after, slot = offset + int(graph.after[row]), offset + int(graph.slot[row])
        if on_gpu:
            work[row] += end[at] - max(start[at], horizon)
            if start[at] <= called[at] + latency[row] + TIE_NS:
                host += max(start[at] - max(called[at], horizon), 0)
                on_gpu = False
            else:
                at = max((offset + previous[row], after), key=lambda other: end[other] if other >= 0 else -np.inf)
            continue
        reached = called[at - 1] + host_ns[row]
        if after >= 0 and graph.work[row] < 0 and end[after] > reached and called[at] > reached + TIE_NS:
            host += max(called[at] - max(end[after], horizon), 0)
            at, on_gpu = after, True
        elif slot >= 0 and called[at] > reached + TIE_NS:
            # The queue was full, so the launch waited for the work ahead of that slot to end.
            at, on_gpu = slot - slot % rows + previous[slot % rows], True
        else:
            host += called[at] - max(called[at - 1], horizon)
            at -= 1
    return work, host


def _previous_in_stream(graph: Graph) -> list[int]:
    previous = np.full(len(graph), NONE)
    for stream in np.unique(graph.stream[~graph.is_wait]):
        rows = np.flatnonzero(graph.stream == stream)
        previous[rows] = np.r_[rows[-1] - len(graph), rows[:-1]]
    return previous.tolist()

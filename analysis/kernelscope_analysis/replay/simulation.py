"""Run a Graph in steady state, for many scenarios at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from kernelscope_analysis.profile import Floats
from kernelscope_analysis.replay.dependencies import MAX_GAP_NS
from kernelscope_analysis.replay.edit import AS_RECORDED, UNCHANGED, Edit, Factor, TimeScale
from kernelscope_analysis.replay.graph import NONE, Graph
from kernelscope_analysis.replay.peers import Arrivals, edit_of

CYCLES = 3  # the first fills the queues, and the last two give the period
CELLS_AT_ONCE = 400_000  # rows times scenarios; bounds the memory

Scenario = tuple[TimeScale, Edit]


@dataclass
class Simulation:
    """Each array is indexed by scenario and row. Timestamps cover all cycles in turn; costs cover one cycle."""

    called: Floats  # when the host reached the row, or for a wait, left it
    start: Floats
    end: Floats
    host: Floats
    latency: Floats

    def cycle_ns(self) -> Floats:
        """Return the cycle's time, which is the longer of the host's period and the GPU's."""
        rows = self.host.shape[1]
        host = self.called[:, -1] - self.called[:, -1 - rows]
        return np.maximum(host, self.end[:, -rows:].max(axis=1) - self.end[:, -2 * rows : -rows].max(axis=1))


def scenarios_at_once(graph: Graph) -> int:
    graphs = graph.with_peers
    # A job has many short segments, whose cost hardly grows with the number of scenarios.
    return max(CELLS_AT_ONCE * min(len(graphs), 3) // sum(map(len, graphs)), 4)


def step_times_ns(graph: Graph, scenarios: Iterable[Scenario]) -> Floats:
    remaining, times = iter(scenarios), list[Floats]([np.zeros(0)])
    while batch := list(islice(remaining, scenarios_at_once(graph))):
        times.append(simulate(graph, batch).cycle_ns() / graph.steps)
    return np.concatenate(times).clip(min=1)


def recorded_step_ns(graph: Graph) -> float:
    """Replay the unchanged step from the recorded queues, so that it is comparable with a short recording."""
    return recorded_steps_ns(graph)[0]


def recorded_steps_ns(graph: Graph) -> list[float]:
    """Return that step for each rank of the job, by its place."""
    runs, began = _simulate_job(graph, [(AS_RECORDED, UNCHANGED)], as_recorded=True), _began_ns(graph)
    return [
        float((run.end[0, : len(each)].max() - origin - each.backlog_ns.max()) / each.steps)
        for run, each, origin in zip(runs, graph.with_peers, began, strict=True)
    ]


def simulate(graph: Graph, scenarios: list[Scenario]) -> Simulation:
    """Return the analysed rank's part of the replay."""
    return _simulate_job(graph, scenarios)[0]


def _began_ns(graph: Graph) -> Floats:
    return graph.job.began_ns if graph.job else np.zeros(1)


def _simulate_job(graph: Graph, scenarios: list[Scenario], as_recorded: bool = False) -> list[Simulation]:
    """Run each rank until it needs a collective that another has yet to reach, and then turn to the next."""
    arrivals, runs, running = Arrivals(graph.job, CYCLES, len(scenarios)), [], []
    for place, (each, began) in enumerate(zip(graph.with_peers, _began_ns(graph), strict=True)):
        own_ns = graph.own_durations_ns[place]
        costs = np.stack(
            [_costs(each, own_ns, scale, edit_of(graph, place, edit)) for scale, edit in scenarios], axis=1
        )
        times = np.full((3, len(scenarios), CYCLES * len(each) + 1), -np.inf)  # the spare last row never happens
        before = began + each.backlog_ns if as_recorded else np.full(len(each.backlog_ns), -np.inf)
        runs.append(Simulation(times[0, :, :-1], times[1, :, :-1], times[2, :, :-1], costs[0], costs[1]))
        running.append(_run(each, costs, times, began, before, arrivals, arrivals.calls_of(place)))
    while running:
        progress = arrivals.progress
        running = [rank for rank in running if next(rank, False)]
        arrivals.is_stuck = arrivals.progress == progress
    return runs


def _run(
    graph: Graph, costs: Floats, times: Floats, began: float, before: Floats, arrivals: Arrivals, joined: dict[int, int]
) -> Iterator[bool]:
    """Fill in one rank's times, and yield whenever it must let the other ranks catch up."""
    rows, (host, latency, gap, duration, waits), (called, start, end) = len(graph), costs, times
    clock: Floats = np.full((len(host), 1), began)
    free = list(before)
    host_chain, gpu_chain, launch_to_end = _Chain(host), _Chain(gap + duration), latency + duration
    segments, is_limited = _segments(graph, list(joined)), (graph.slot != NONE).any()
    unfinished = dict[int, int]()  # by stream: its last row, where that is a joined call whose end is not yet needed

    def finish(stream: int) -> Iterator[bool]:
        cycle, row = divmod(at := unfinished.pop(stream), rows)
        while (latest := arrivals.latest(cycle, joined[row])) is None:
            yield True
        end[:, at] = latest + duration[:, row]
        free[stream] = end[:, at, None]

    for offset in range(0, CYCLES * rows, rows):
        slots = (offset + graph.slot).clip(min=-1)
        for first, last, after, stream in segments:
            here, now, after = np.s_[:, first:last], np.s_[:, offset + first : offset + last], offset + after
            if unfinished:
                for needed in [each for each, at in unfinished.items() if each == stream or at == after]:
                    yield from finish(needed)
            ahead = end[:, after, None] if after >= 0 else before[graph.stream[after]] if after >= -rows else -np.inf
            if stream < 0:
                clock = clock + host[here]
                waited = np.maximum(np.maximum(clock, ahead) + latency[here], clock)
                called[now] = clock = np.where(waits[here] > 0, waited, clock)
                continue
            has_room = start.take(slots[first:last], axis=1) if is_limited else -np.inf
            called[now] = calls = host_chain.solve(first, last, clock, has_room)
            end[now] = ends = gpu_chain.solve(first, last, np.maximum(ahead, free[stream]), calls + launch_to_end[here])
            start[now] = ends - duration[here]
            clock, free[stream] = calls[:, -1:], ends[:, -1:]
            if last - 1 in joined:
                unfinished[stream] = offset + last - 1
                arrivals.add(offset // rows, joined[last - 1], start[:, offset + last - 1])
    for stream in list(unfinished):
        yield from finish(stream)


class _Chain:
    """This solves t[i] = max(t[i - 1] + steps[i], floors[i]) without a loop."""

    def __init__(self, steps: Floats) -> None:
        self._totals = np.c_[np.zeros(len(steps)), np.cumsum(steps, axis=1)]

    def solve(self, first: int, last: int, origin: Floats, floors: Factor) -> Floats:
        """Return the moments of rows first:last, given that t[first - 1] = origin."""
        totals = self._totals[:, first + 1 : last + 1]
        leads = np.maximum(floors - totals, origin - self._totals[:, first, None])
        return totals + np.maximum.accumulate(leads, axis=1)


def _costs(graph: Graph, duration_ns: Floats, scale: TimeScale, edit: Edit) -> Floats:
    dispatch = scale.dispatch * edit.dispatch
    host = (
        graph.dispatch_ns * dispatch
        + graph.plain_ns * scale.plain * edit.plain
        + graph.input_at(scale) * edit.input
        + graph.profiler_ns * scale.profiler
    )
    # Host work that a fix adds before a launch does not make the launch itself slower.
    latency = graph.latency_ns * scale.dispatch * np.minimum(edit.dispatch, 1) + graph.delay_ns * scale.plain * edit.gap
    # Kernels can overlap their predecessor's tail, which shows as a negative gap, but never by more than they last.
    duration = duration_ns * scale.gpu * edit.duration
    # A gap too long to be the cost of starting a kernel has an unknown cause, so no fix shortens the rest of it.
    changed = graph.gap_ns + graph.gap_ns.clip(max=MAX_GAP_NS) * (edit.gap - 1)
    gap = np.where(graph.gap_ns < 0, np.maximum(graph.gap_ns * scale.gpu, -duration), changed * scale.gpu)
    return np.stack([host, latency, gap, duration, np.broadcast_to(edit.waits, len(graph))])


def _segments(graph: Graph, joined: list[int]) -> list[tuple[int, int, int, int]]:
    """Return the runs of launches on one stream that depend only on each other and on earlier segments.

    Each is its first row, the row past its last, and the first row's `after` and `stream`. A call that is joined to
    other ranks ends its segment.
    """
    opens = graph.is_wait | (graph.after != NONE) | (graph.stream != np.r_[NONE, graph.stream[:-1]])
    opens[[row + 1 for row in joined if row + 1 < len(graph)]] = True
    limited = np.flatnonzero(graph.slot != NONE)
    if len(limited):
        opens[:: int((limited - graph.slot[limited]).min())] = True
    firsts = np.flatnonzero(opens).tolist()
    lasts = [*firsts[1:], len(graph)]
    return list(zip(firsts, lasts, graph.after[firsts].tolist(), graph.stream[firsts].tolist(), strict=True))

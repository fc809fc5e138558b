"""Join the graphs of several ranks at their collectives, and at their sends and receives."""

from dataclasses import replace

import numpy as np

from kernelscope_analysis.metrics.collectives import RankCollectives, World, waiting_by_call
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.matching import Matches
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, Ints, mapped
from kernelscope_analysis.replay.builder import build_graph, choose_window, window_of_steps
from kernelscope_analysis.replay.graph import Graph, Job

# These bound the time that an analysis takes, whatever the size of the job.
MAX_RANKS = 16
MAX_JOB_ROWS = 320_000
JOB_ROWS_WANTED, JOINED_CALLS_WANTED = 48_000, 1_500
MAX_PERIOD_RATIO = 2  # beyond it, two ranks' steps are not the same steps


def build_job(world: World, slowdown: float) -> Graph:
    """Return the typical rank's graph, joined to those of the ranks that it waits for."""
    own, index = world.typical, world.index(world.typical)
    rows = float(np.diff(own.steps.bounds)[own.steps.steady].mean())
    count = min(len(world.ranks), MAX_RANKS, int(MAX_JOB_ROWS / rows))
    if world.matches is None or count < 2 or np.isnan(own.waiting_ns).all():
        return build_graph(own.timeline, own.steps, slowdown)
    calls = max(own.steady_rows[own.rows].sum() / own.steps.steady_count, 1)
    most = int(min(JOB_ROWS_WANTED / rows, JOINED_CALLS_WANTED / calls) / count)
    window = choose_window(own.timeline, own.steps, max(most, 1), max_rows=len(own.timeline))
    steps = own.first_step + int(own.steps.of_rows(np.array(window.first))) + np.arange(int(window.steps))

    step_of_call = [rank.first_step + rank.steps.of_rows(rank.rows) for rank in world.ranks]
    step = np.concatenate(step_of_call)[
        np.cumsum([0, *map(len, step_of_call)])[world.matches.member] + world.matches.call
    ]
    has_steps = np.array([rank is own or _has_steps(rank, steps, own.steps.period_ns) for rank in world.ranks])
    matches = world.matches.take(np.isin(step, steps) & has_steps[world.matches.member])
    chosen = _pacing_ranks(matches, index, count)
    if len(chosen) < 2:
        return build_graph(own.timeline, own.steps, slowdown)
    ranks = [world.ranks[index] for index in chosen]
    windows = (window_of_steps(rank.steps, int(steps[0]) - rank.first_step, len(steps)) for rank in ranks)
    graphs = [build_graph(rank.timeline, rank.steps, slowdown, each) for rank, each in zip(ranks, windows, strict=True)]
    return replace(graphs[0], job=_join(world, chosen, graphs, matches.take(np.isin(matches.member, chosen))))


def _has_steps(rank: RankCollectives, steps: Ints, period_ns: float) -> bool:
    is_recorded = rank.first_step <= steps[0] and steps[-1] < rank.first_step + len(rank.steps.steady)
    return bool(is_recorded and 1 / MAX_PERIOD_RATIO < rank.steps.period_ns / period_ns < MAX_PERIOD_RATIO)


def _pacing_ranks(matches: Matches, first: int, count: int) -> list[int]:
    """Start with one rank, and keep adding the one for which those so far wait longest."""
    chosen, arrival, size = [first], -matches.waiting_ns(), int(matches.member.max(initial=first)) + 1
    latest = np.full(int(matches.number.max(initial=0)) + 1, -np.inf)
    while len(chosen) < count:
        added = matches.member == chosen[-1]
        latest[matches.number[added]] = np.maximum(latest[matches.number[added]], arrival[added])
        meets = np.isfinite(latest[matches.number]) & ~np.isin(matches.member, chosen)
        if not meets.any():
            break
        member, behind = matches.member[meets], (arrival - latest[matches.number])[meets]
        # Once no wait is left to explain, the next latest rank matters: it sets the pace after a fix.
        delay, lateness = (np.bincount(member, each, size) for each in (behind.clip(min=0), behind))
        chosen.append(max(np.unique(member).tolist(), key=lambda each: (delay[each], lateness[each])))
    return chosen


def _join(world: World, chosen: list[int], graphs: list[Graph], matches: Matches) -> Job:
    ranks, waiting = [world.ranks[index] for index in chosen], waiting_by_call(world.ranks, matches)
    calls = [np.flatnonzero(~np.isnan(waiting[index])) for index in chosen]
    rows, joined = list[Ints](), np.zeros(len(matches), np.int64)
    for index, rank, graph, own in zip(chosen, ranks, graphs, calls, strict=True):
        is_own = matches.member == index
        joined[is_own] = sum(map(len, rows)) + np.searchsorted(own, matches.call[is_own])
        launches = np.flatnonzero(~graph.is_wait)
        rows.append(launches[np.searchsorted(graph.work[launches], rank.rows[own])])
    first, last = matches.awaited()
    awaited = np.concatenate([joined[low:high] for low, high in zip(first.tolist(), last.tolist(), strict=True)])
    began = np.array([graph.host_began_ns[0] + rank.clock_ns for rank, graph in zip(ranks, graphs, strict=True)])
    return Job(
        ranks=np.array(chosen),
        began_ns=(began - began.min()).astype(float),
        peers=graphs[1:],
        counterparts=[
            _counterparts(ranks[0].timeline, graphs[0], r.timeline, g)
            for r, g in zip(ranks[1:], graphs[1:], strict=True)
        ],
        place=np.repeat(np.arange(len(chosen)), list(map(len, calls))),
        row=np.concatenate(rows),
        waiting_ns=np.concatenate([waiting[index][own] for index, own in zip(chosen, calls, strict=True)]),
        waits=np.stack([np.repeat(joined, last - first), awaited]),
    )


def _counterparts(timeline: Timeline, graph: Graph, other: Timeline, peer: Graph) -> Ints:
    """Return the row of the graph that does the same as each row of its peer, by the surest clue, or ABSENT."""
    texts = dict[str, int]()

    def clues(timeline: Timeline, work: Ints) -> list[Ints]:
        columns = (timeline.gpu.name, timeline.sites.operator, timeline.sites.inputs)
        coded = [
            mapped(each[work], lambda code: texts.setdefault(timeline.strings[code], len(texts))) for each in columns
        ]
        return [*coded, timeline.kind[work]]

    ours, theirs = np.flatnonzero(~graph.is_wait), np.flatnonzero(~peer.is_wait)
    name, operator, inputs, kind = map(
        np.concatenate, zip(clues(timeline, graph.work[ours]), clues(other, peer.work[theirs]), strict=True)
    )
    found = np.full(len(peer), ABSENT)
    # Libraries may choose another kernel for the same operator on each rank.
    for key in ((name, operator, inputs), (name, operator), (operator, kind)):
        for same in groups(np.r_[np.arange(len(ours)), len(ours) + np.flatnonzero(found[theirs] == ABSENT)], *key):
            own, others = np.split(same, [np.searchsorted(same, len(ours))])
            if len(own) and len(others):
                found[theirs[others - len(ours)]] = ours[own[np.arange(len(others)) * len(own) // len(others)]]
    is_wait = np.r_[graph.is_wait, False]
    for row in np.flatnonzero(peer.is_wait).tolist():
        before = found[row - 1] if row else ABSENT
        if before != ABSENT or not row:
            found[row] = before + 1 if is_wait[before + 1] else before if is_wait[before] else ABSENT
    return found

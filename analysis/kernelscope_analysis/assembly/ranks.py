"""Describe the ranks, the process groups and the collectives of a run on many GPUs."""

from collections import defaultdict

import numpy as np

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed import straggler
from kernelscope_analysis.findings.proposal import MIN_FIX_SPEEDUP
from kernelscope_analysis.formatting import duration, list_numbered, percent, plural
from kernelscope_analysis.metrics.collectives import RankCollectives, World
from kernelscope_analysis.metrics.communication import ProcessGroup
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.profile import ABSENT, Floats, Mask
from kernelscope_analysis.replay.simulation import recorded_steps_ns
from kernelscope_analysis.report import Hardware
from kernelscope_analysis.report.ranks import PARALLELISM, Collective, Group, Rank, Ranks
from kernelscope_analysis.workload.bandwidth import expected_bandwidth

MAX_COLLECTIVES = 50
MAX_GROUPS = 64
MAX_STEPS = 100  # in the heat map


def describe_ranks(evidence: Evidence) -> Ranks | None:
    world, typical = evidence.world, evidence.world.typical
    if len(world.ranks) < 2 and not len(typical.rows):
        return None
    steps = np.flatnonzero(world.steady_steps & ~np.isnan(world.lateness_ns).all(axis=0))[:MAX_STEPS]
    errors = _replay_errors(evidence)
    ranks = [_rank(rank, world.lateness_ns[index, steps], errors.get(index)) for index, rank in enumerate(world.ranks)]
    world_size = typical.timeline.profile.world_size
    used = {key for rank in world.ranks for key in np.unique(rank.calls.parallelism)}
    return Ranks(
        world_size=world_size,
        analysed_rank=typical.rank,
        stragglers=[rank.rank for rank in world.stragglers],
        summary=" ".join([_summary(world, ranks, world_size), *_why_late(evidence)]),
        ranks=ranks,
        collectives=_collectives(typical, evidence.hardware),
        parallelism=[key for key in PARALLELISM if key in used],
        groups=_groups(world),
        steps=(steps + 1).tolist(),
        caveats=_caveats(world, world_size, len(errors)),
    )


def _replay_errors(evidence: Evidence) -> dict[int, float]:
    """Return each joined rank's unchanged replay against the same steps of its recording, by its index."""
    graph, errors = evidence.graph, {}
    if graph.job:
        for index, own, replayed_ns in zip(
            graph.job.ranks.tolist(), graph.with_peers, recorded_steps_ns(graph), strict=True
        ):
            steps = evidence.world.ranks[index].steps
            recorded_ns = steps.periods_ns[np.unique(steps.of_rows(own.work[~own.is_wait]))].mean()
            errors[index] = float(replayed_ns / max(recorded_ns, 1) - 1)
    return errors


def _rank(rank: RankCollectives, lateness_ns: Floats, replay_error: float | None) -> Rank:
    timeline, steps, steady = rank.timeline, rank.steps, rank.steady_rows
    busy, memory = slices.recorded_busy(timeline, steady), timeline.profile.memory
    total, exposed, waiting = _times_ms(rank, steady[rank.rows]).tolist()
    return Rank(
        rank=rank.rank,
        step_ms=steps.period_ns / 1e6,
        breakdown=slices.breakdown(busy, steps.period_ns * steps.steady_count, {"idle": 1}, steps.period_ns / 1e6),
        communication_ms=total,
        exposed_ms=exposed,
        waiting_ms=_known(waiting),
        peak_memory_bytes=int(memory.allocated_bytes.max()) if len(memory) else None,
        stage=rank.stage,
        lateness_ms=[_known(each) for each in (lateness_ns / 1e6).round(4).tolist()],
        late_ms=None if np.isnan(lateness_ns).all() else max(float(np.nanmean(lateness_ns)) / 1e6, 0),
        replay_error=replay_error,
    )


def _times_ms(rank: RankCollectives, chosen: Mask) -> Floats:
    """Return these calls' time per step, its exposed part, and the part in which they only wait, or NaN."""
    calls, waits = rank.calls, rank.waiting_ns[chosen]
    total = Intervals.union(calls.start_ns[chosen], calls.end_ns[chosen])
    transfer = Intervals.union(calls.start_ns[chosen] + np.nan_to_num(waits), calls.end_ns[chosen])
    exposed = total.length - rank.computing.within(total.starts, total.ends).sum()
    waiting = np.nan if np.isnan(waits).all() else total.length - transfer.length
    return np.array([total.length, exposed, waiting]) / rank.steps.steady_count / 1e6


def _groups(world: World) -> list[Group]:
    members = defaultdict[tuple[ProcessGroup, int], list[tuple[RankCollectives, Mask]]](list)
    for rank in world.ranks:
        calls = rank.calls
        for same in groups(np.flatnonzero(rank.steady_rows[rank.rows]), calls.group, calls.group_size):
            key = calls.groups[calls.group[same[0]]], int(calls.group_size[same[0]])
            members[key].append((rank, np.isin(np.arange(len(calls)), same)))
    found = []
    for (group, size), parts in members.items():
        times = np.array([_times_ms(rank, chosen) for rank, chosen in parts])
        is_matched = ~np.isnan(times[:, 2])
        total, exposed, waiting = times[is_matched if is_matched.any() else slice(None)].mean(axis=0).tolist()
        used = {key for rank, chosen in parts for key in np.unique(rank.calls.parallelism[chosen])}
        found.append(
            Group(
                name=group.name or None,
                description=None if group.description in ("", "undefined") else group.description,
                parallelism=[key for key in PARALLELISM if key in used],
                size=None if size == ABSENT else size,
                ranks=[rank.rank for rank, _ in parts],
                calls_per_step=float(np.mean([chosen.sum() / rank.steps.steady_count for rank, chosen in parts])),
                total_ms=total,
                hidden_ms=total - exposed,
                exposed_ms=exposed,
                waiting_ms=_known(waiting),
                transfer_ms=_known(total - waiting),
            )
        )
    return sorted(found, key=lambda each: -each.exposed_ms)[:MAX_GROUPS]


def _collectives(rank: RankCollectives, hardware: Hardware) -> list[Collective]:
    calls, found, (expected_gb_s, _) = rank.calls, [], expected_bandwidth(rank, hardware)
    operation = np.unique(calls.names, return_inverse=True)[1]
    for same in groups(
        np.flatnonzero(rank.steady_rows[rank.rows]), operation, calls.bytes, calls.group, calls.group_size
    ):
        waits, first = rank.waiting_ns[same], same[0]
        own_ns = max(float((calls.duration_ns[same] - np.nan_to_num(waits)).mean()), 1)
        # An unmatched receive is mostly waiting, and says nothing of the link.
        has_bandwidth = calls.bus_bytes[first] > 0 and (
            not calls.is_point_to_point[first] or rank.has_all_peers[same].all()
        )
        found.append(
            Collective(
                name=str(calls.names[first]),
                bytes=None if calls.bytes[first] == ABSENT else int(calls.bytes[first]),
                group_size=None if calls.group_size[first] == ABSENT else int(calls.group_size[first]),
                calls_per_step=len(same) / rank.steps.steady_count,
                ms_per_call=own_ns / 1e6,
                waiting_ms_per_call=None if np.isnan(waits).all() else float(np.nanmean(waits) / 1e6),
                bus_gb_s=float(calls.bus_bytes[first] / own_ns) if has_bandwidth else None,
                group=calls.groups[calls.group[first]].name or None,
                link_gb_s=_known(float(expected_gb_s[first])),
            )
        )
    found.sort(key=lambda each: -each.calls_per_step * (each.ms_per_call + (each.waiting_ms_per_call or 0)))
    return found[:MAX_COLLECTIVES]


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value


def _summary(world: World, ranks: list[Rank], world_size: int | None) -> str:
    total, exposed = (
        float(np.mean([getattr(rank, key) for rank in ranks])) for key in ("communication_ms", "exposed_ms")
    )
    of_world = f" of {world_size}" if world_size and world_size > len(ranks) else ""
    over = f"Over {plural(len(ranks), 'rank')}{of_world}"
    if not total:
        return f"{over}, the steps hold no communication."
    share = percent(exposed / float(np.mean([rank.step_ms for rank in ranks])))
    words = f"{over}, communication takes {duration(total)} per step, and is exposed for {share} of the profiled step."
    if len(ranks) == 1:
        return f"{words} That includes waiting for the others: add their traces to the run to tell it apart."
    if all(rank.waiting_ms is None for rank in ranks):
        return f"{words} The ranks' collectives could not be matched, so waiting cannot be told apart."
    waiting = duration(float(np.mean([rank.waiting_ms or 0 for rank in ranks])))
    if world.stragglers:
        whom = f"mostly for {list_numbered('rank', [rank.rank for rank in world.stragglers])}"
    elif world.lateness_moves:
        whom = "for another rank in each step"
    else:
        whom = "for other stages of the pipeline" if len(world.stages) > 1 else "with no rank late in most steps"
    return f"{words} Of that communication, {waiting} is waiting, {whom}."


def _why_late(evidence: Evidence) -> list[str]:
    if not evidence.world.stragglers or not (late := straggler.diagnose(evidence)):
        return []
    words = [evidence.hardware.platform.translate(f"Rank {late.rank.rank} has {straggler.REASONS[late.reason]}.")]
    if evidence.real.speedups(late.edits[:1])[0] < MIN_FIX_SPEEDUP:
        words.append(f"Fixing that would gain under {MIN_FIX_SPEEDUP - 1:.0%}, as other ranks then set the pace.")
    return words


def _caveats(world: World, world_size: int | None, replayed: int) -> list[str]:
    count, found = len(world.ranks), []
    if world_size and count < world_size:
        found.append(
            f"The run lacks {world_size - count:,} of the job's {world_size:,} ranks. Waiting for those counts as "
            "transfer, none of them can be named as a straggler, and gains assume that this waiting stays as it is."
        )
    if count > 1 and not replayed:
        found.append("One rank is replayed alone, so gains assume that its waiting for the others stays as it is.")
    elif 0 < replayed < count:
        found.append(f"Gains come from a joined replay of {replayed} of the {count:,} ranks: those that set the pace.")
    own = world.typical
    unmatched = np.isnan(own.waiting_ns) & own.steady_rows[own.rows]
    if world.matches and unmatched.any():
        names = ", ".join(f"`{name}`" for name in np.unique(own.calls.names[unmatched]))
        calls = plural(unmatched.sum() / own.steps.steady_count, "call")
        found.append(f"No other rank's call matches {calls} per step ({names}), so waiting there counts as transfer.")
    return found

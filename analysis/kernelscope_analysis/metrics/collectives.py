"""Compare the ranks of a run: how long each waits for the others, and which ones are late."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelscope_analysis.metrics.communication import Communication, communication_of
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.matching import Matches, Member, match
from kernelscope_analysis.metrics.step_bounds import StepBounds
from kernelscope_analysis.metrics.steps import Steps, find_steps, steps_within
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask

STRAGGLER_SHARE = 0.5  # of the median rank's waiting
MIN_LATENESS = 0.02  # of the step


@dataclass
class RankCollectives:
    """This is one rank of a run. The arrays have an entry for each of its calls."""

    rank: int
    timeline: Timeline
    steps: Steps
    calls: Communication
    waiting_ns: Floats  # for the last rank; NaN where the call could not be matched
    straggler_ns: Floats  # the part of that for which only stragglers were missing
    has_all_peers: Mask  # every other rank of the call is matched, so none of its waiting is unknown
    clock_ns: int = 0  # what puts its times on the run's common clock
    first_step: int = 0  # the run's number for its step 0
    stage: int | None = None  # in its pipeline

    @property
    def rows(self) -> Ints:
        return self.calls.rows

    @property
    def steady_rows(self) -> Mask:
        return self.steps.steady_rows(len(self.timeline))

    def waiting(self, calls: Mask) -> Intervals:
        """Return when these calls wait for other ranks."""
        start = self.calls.start_ns[calls]
        return Intervals.union(start, start + np.nan_to_num(self.waiting_ns[calls]))

    @cached_property
    def computing(self) -> Intervals:
        """Return when the steady steps' compute kernels run."""
        return self.timeline.busy(self.steady_rows & self.timeline.is_kernel & ~self.timeline.is_communication)

    @property
    def compute_ns(self) -> float:
        return self.computing.length / self.steps.steady_count


@dataclass
class World:
    ranks: list[RankCollectives]
    matches: Matches | None = None

    @cached_property
    def typical(self) -> RankCollectives:
        """Return the rank that waits the median time, or of two the one that waits longer. A pipeline is
        represented by its busiest stage."""
        ranks = self.ranks
        if any(rank.stage for rank in ranks):
            ranks = [ranks[index] for index in max(self.stages, key=self.usual_compute_ns)]
        ranks = [rank for rank in ranks if not np.isnan(rank.waiting_ns).all()] or ranks
        return sorted(ranks, key=lambda rank: (np.nansum(rank.waiting_ns), rank.calls.duration_ns.sum()))[
            len(ranks) // 2
        ]

    @cached_property
    def stages(self) -> list[Ints]:
        """Return the indices of the ranks that do the same work: each stage of a pipeline, or else all ranks."""
        stage = np.array([rank.stage or 0 for rank in self.ranks])
        return [np.flatnonzero(stage == each) for each in np.unique(stage)]

    def usual_compute_ns(self, indices: Ints) -> float:
        return float(np.median([self.ranks[index].compute_ns for index in indices]))

    @cached_property
    def waiting_by_step(self) -> Floats:
        """Return the waiting by rank and by the run's step. It is NaN where a rank has no matched call."""
        count = max(rank.first_step + len(rank.steps.steady) for rank in self.ranks)
        table = np.full((len(self.ranks), count), np.nan)
        for row, rank in zip(table, self.ranks, strict=True):
            matched, steps = ~np.isnan(rank.waiting_ns), rank.steps
            ends = steps.began_ns + np.cumsum(steps.periods_ns)
            has_calls = np.isin(np.arange(len(ends)), steps.of_rows(rank.rows[matched]))
            waiting = rank.waiting(matched).within(ends - steps.periods_ns, ends)
            row[rank.first_step : rank.first_step + len(ends)] = np.where(has_calls, waiting, np.nan)
        return table

    @cached_property
    def steady_steps(self) -> Mask:
        """Select the run's steps that are steady on most ranks."""
        votes = np.zeros(self.waiting_by_step.shape[1])
        for rank in self.ranks:
            votes[rank.first_step : rank.first_step + len(rank.steps.steady)] += rank.steps.steady
        return votes > votes.max() / 2

    @cached_property
    def _usual_waiting_ns(self) -> Floats:
        """Return the median waiting of each rank's stage, by rank and step. A rank that is alone gets the job's."""
        waiting = self.waiting_by_step
        usual = np.tile(_upper_median(waiting), (len(waiting), 1))
        for indices in self.stages:
            if len(indices) > 1:
                usual[indices] = _upper_median(waiting[indices])
        return usual

    @cached_property
    def lateness_ns(self) -> Floats:
        """Return how much less each rank waits than is usual, by rank and step.

        Lateness spreads from one process group to the next, but only the rank that causes it waits in none of them.
        """
        return self._usual_waiting_ns - self.waiting_by_step

    @cached_property
    def _min_lateness_ns(self) -> Floats:
        least = np.maximum(STRAGGLER_SHARE * self._usual_waiting_ns, MIN_LATENESS * self.typical.steps.period_ns)
        # Stages differ by design, so a rank can only be late beside others of its stage.
        least[[indices[0] for indices in self.stages if len(indices) == 1]] = np.inf
        return least

    @cached_property
    def is_late(self) -> Mask:
        """Select the steady steps in which a rank is late, by rank and step."""
        return (self.lateness_ns > self._min_lateness_ns) & self.steady_steps

    @cached_property
    def stragglers(self) -> list[RankCollectives]:
        """Return the ranks that are late in most steps and on the whole, latest first."""
        beyond = np.nansum((self.lateness_ns - self._min_lateness_ns)[:, self.steady_steps], axis=1)
        late = np.flatnonzero((self.is_late.sum(axis=1) > self.steady_steps.sum() / 2) & (beyond > 0))
        return [self.ranks[index] for index in late[np.argsort(-beyond[late], kind="stable")]]

    @cached_property
    def latest_ranks(self) -> list[int]:
        """Return the latest rank of each steady step in which any is late."""
        latest = np.where(self.is_late, self.lateness_ns, 0).argmax(axis=0)[self.is_late.any(axis=0)]
        return [self.ranks[index].rank for index in latest]

    @property
    def lateness_moves(self) -> bool:
        """Return whether most steps have a late rank, but no rank is late in most of them."""
        latest = self.latest_ranks
        return not self.stragglers and len(set(latest)) > 1 and len(latest) >= self.steady_steps.sum() / 2

    def in_lockstep(self, steps: Steps) -> "World | None":
        """Return the world with these steps of the typical rank on every rank, or None if some rank lacks them.

        A step begins on each rank as many launches before the next collective as it does on the typical one.
        """
        if not (matches := self.matches):
            return None
        own, ranks = self.typical, []
        is_own, row_of_match = matches.member == self.index(own), np.full(matches.number.max() + 1, ABSENT)
        row_of_match[matches.number[is_own]] = own.rows[matches.call[is_own]]
        for index, rank in enumerate(self.ranks):
            shared = (matches.member == index) & (row_of_match[matches.number] != ABSENT)
            ours = np.sort(np.r_[row_of_match[matches.number[shared]], len(own.timeline)])
            theirs = np.sort(np.r_[rank.rows[matches.call[shared]], len(rank.timeline)])
            following = np.searchsorted(ours, steps.bounds)
            bounds = (theirs[following] - (ours[following] - steps.bounds)).clip(min=0)
            if not shared.any() or (np.diff(bounds) <= 0).any():
                return None
            began = max(int(rank.timeline.issued_ns[bounds[0]]), 0)
            found = steps_within(rank.timeline, StepBounds("markers", bounds, began))
            ranks.append(
                replace(
                    rank, steps=replace(found, source=steps.source, steady=steps.steady, note=steps.note), first_step=0
                )
            )
        return World(ranks, matches)

    def index(self, rank: RankCollectives) -> int:
        return next(index for index, each in enumerate(self.ranks) if each is rank)


def match_ranks(timelines: Sequence[Timeline], step_ms: float | None, step_range: str | None) -> World:
    ranks = [_rank(each, index, find_steps(each, step_ms, step_range)) for index, each in enumerate(timelines)]
    _number_stages(ranks)
    if len(ranks) < 2:
        return World(ranks)
    earliest = min(timeline.profile.origin_ns for timeline in timelines)
    members = [_member(rank, earliest) for rank in ranks]
    matches, clock_ns, first_step = match(members, timelines[0].profile.world_size or len(ranks))
    for index, (rank, waiting) in enumerate(zip(ranks, waiting_by_call(ranks, matches), strict=True)):
        rank.waiting_ns, rank.clock_ns, rank.first_step = waiting, int(clock_ns[index]), int(first_step[index])
    others = np.bincount(matches.number)[matches.number] - 1
    for index, rank in enumerate(ranks):
        calls, own = rank.calls, matches.member == index
        wanted = np.where(
            calls.is_point_to_point, np.bincount(calls.messages.call, minlength=len(calls)), calls.group_size - 1
        )
        rank.has_all_peers = np.bincount(matches.call[own], others[own], len(calls)) >= wanted.clip(min=1)
    world = World(ranks, matches if len(matches) else None)
    if world.stragglers:
        punctual = ~np.isin(matches.member, [world.index(rank) for rank in world.stragglers])
        for rank, waiting in zip(ranks, waiting_by_call(ranks, matches.take(punctual)), strict=True):
            rank.straggler_ns = (np.nan_to_num(rank.waiting_ns) - np.nan_to_num(waiting)).clip(min=0)
    return world


def waiting_by_call(ranks: Sequence[RankCollectives], matches: Matches) -> list[Floats]:
    """Return how long each call of each rank waits in these matches, or NaN if it has none."""
    firsts = np.cumsum([0, *(len(rank.calls) for rank in ranks)])
    waiting = np.full(firsts[-1], np.nan)
    np.fmax.at(waiting, firsts[matches.member] + matches.call, matches.waiting_ns())
    return np.split(waiting, firsts[1:-1])


def _upper_median(table: Floats) -> Floats:
    """Return each column's median without its NaNs. Of two middle values it takes the larger."""
    return np.sort(table, axis=0)[(~np.isnan(table)).sum(axis=0) // 2, np.arange(table.shape[1])]


def _rank(timeline: Timeline, index: int, steps: Steps) -> RankCollectives:
    rank, calls = timeline.profile.rank, communication_of(timeline)
    unmatched = np.full(len(calls), np.nan)
    return RankCollectives(
        index if rank is None else rank, timeline, steps, calls, unmatched, np.zeros(len(calls)), unmatched > 0
    )


def _member(rank: RankCollectives, earliest_ns: int) -> Member:
    timeline = rank.timeline
    is_launched = np.maximum.accumulate(timeline.launched[rank.rows]) | ~timeline.launched[rank.rows].any()
    step = rank.steps.of_rows(rank.rows)
    return Member(rank.rank, timeline.profile.origin_ns - earliest_ns, rank.calls, step, is_launched)


def _number_stages(ranks: Sequence[RankCollectives]) -> None:
    """Number the ranks of each pipeline in order. Neighbours count even where their traces are missing."""
    pipelines = dict[int, set[int]]()
    for rank in ranks:
        call, _, peer = rank.calls.messages
        if neighbours := set(peer[rank.calls.parallelism[call] == "pipeline"].tolist()):
            joined = set[int]().union(*(pipelines.get(each, {each}) for each in (rank.rank, *neighbours)))
            pipelines |= dict.fromkeys(joined, joined)
    for rank in ranks:
        rank.stage = sorted(pipelines[rank.rank]).index(rank.rank) if rank.rank in pipelines else None

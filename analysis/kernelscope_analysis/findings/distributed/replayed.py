"""Give the rules each replayed rank's rows, and the analysed rank's transfers in the real step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.profile import Floats, Ints, Mask
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.replay.graph import Graph


@dataclass
class ReplayedRank:
    """The arrays are by the rows of its graph."""

    place: int
    rank: RankCollectives
    graph: Graph

    @cached_property
    def launch(self) -> Ints:
        """Return the timeline row that each row launches; for a wait, that of the next launch."""
        return np.minimum.accumulate(np.where(self.graph.is_wait, self.graph.work.max(), self.graph.work)[::-1])[::-1]

    @cached_property
    def step(self) -> Ints:
        """Return the run's number of each row's step."""
        return self.rank.first_step + self.rank.steps.of_rows(self.launch)

    @cached_property
    def computes(self) -> Mask:
        timeline = self.rank.timeline
        return self.graph.pick(~timeline.is_communication & ~timeline.is_unknown)


@cached
def replayed_ranks(evidence: Evidence) -> list[ReplayedRank]:
    """Return the ranks of the joined replay by their places, or none where one rank is replayed alone."""
    graph, ranks = evidence.graph, evidence.world.ranks
    indices = graph.job.ranks.tolist() if graph.job else []
    return [ReplayedRank(place, ranks[index], graph.with_peers[place]) for place, index in enumerate(indices)]


@dataclass
class Transfers:
    """The arrays have an entry for each replayed call of the analysed rank. Times are of the real step."""

    graph: Graph
    row: Ints  # in the graph
    call: Ints  # in the rank's Communication
    replayed_ns: Floats  # what an edit scales, which holds any waiting for ranks that are not replayed
    transfer_ns: Floats  # without the waiting for other ranks, where that is known
    exposed_ns: Floats  # the part of that in which no compute kernel runs

    def shortened(self, by_ns: Floats, kept: Floats | float = 1.0) -> Edit:
        """Return an edit that takes this much off each transfer on every rank, and leaves `kept` of their launches."""
        factor, gap = np.ones((2, len(self.graph)))
        factor[self.row], gap[self.row] = (1 - by_ns / self.replayed_ns.clip(min=1)).clip(0, 1), kept
        return Edit(duration=factor, gap=gap)


@cached
def transfers_of(evidence: Evidence) -> Transfers:
    graph, own, replay = evidence.graph, evidence.world.typical, evidence.real.explanation
    row = np.flatnonzero(graph.pick(own.timeline.is_communication))
    call = np.searchsorted(own.rows, graph.work[row])
    transfer_ns = (graph.duration_ns[row] - np.nan_to_num(own.waiting_ns[call])) * evidence.real.time_scale.gpu
    computes = graph.pick(own.timeline.is_kernel & ~own.timeline.is_communication)
    hidden_ns = Intervals.union(replay.start[computes], replay.end[computes]).within(
        replay.end[row] - transfer_ns, replay.end[row]
    )
    return Transfers(
        graph,
        row,
        call,
        graph.own_durations_ns[0][row] * evidence.real.time_scale.gpu,
        transfer_ns,
        transfer_ns - hidden_ns,
    )


def uses_megatron(evidence: Evidence) -> bool:
    return any("_PARALLEL_GROUP" in group.description for group in evidence.world.typical.calls.groups)

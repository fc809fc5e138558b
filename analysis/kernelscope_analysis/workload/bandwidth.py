"""Find the bus bandwidth that each of a rank's collectives should reach."""

import re

import numpy as np

from kernelscope_analysis.hardware.links import GATHER_SHARE, GPUS_PER_NODE, SIZES, Link, link_of
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import Floats
from kernelscope_analysis.report import Hardware


def expected_bandwidth(rank: RankCollectives, hardware: Hardware) -> tuple[Floats, list[Link | None]]:
    """Return each call's bandwidth in GB/s, and its link. It is NaN for a small call, which latency limits."""
    calls = rank.calls
    expected, links = np.full(len(calls), np.nan), list[Link | None]([None] * len(calls))
    is_judged = calls.named("all_reduce", "all_gather", "reduce_scatter") & (calls.group_size > 1)
    for same in groups(np.flatnonzero(is_judged), calls.group, calls.group_size):
        size, members = int(calls.group_size[same[0]]), calls.groups[calls.group[same[0]]].members
        if link := link_of(hardware.name, size, _ranks_per_node(members, size, rank.timeline.profile.world_size)):
            large = same[calls.bytes[same] * min(link.size_scale, 1) >= SIZES[0]]
            expected[large] = link.bus_gb_s(calls.bytes[large]) * np.where(
                calls.names[large] == "all_reduce", 1, GATHER_SHARE
            )
            for call in large.tolist():
                links[call] = link
    return expected, links


def _ranks_per_node(members: str, size: int, world_size: int | None) -> int:
    """Return how many of a group's ranks share a node. Where that is unknown, each is taken to have its own."""
    if nodes := [int(rank) // GPUS_PER_NODE for rank in re.findall(r"\d{1,9}", members)]:
        return nodes.count(nodes[0])
    return min(size, GPUS_PER_NODE) if size == world_size or (world_size and world_size <= GPUS_PER_NODE) else 1

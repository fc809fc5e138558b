"""Choose what the Ranks tab shows, so that the ranks that matter are in view however large the job is."""

from typing import Any

from kernelscope_analysis.formatting import list_numbered
from kernelscope_analysis.report import Report
from kernelscope_analysis.report.ranks import PARALLELISM
from kernelscope_web.runs.charts.lateness import lateness_heat_map

MAX_LISTED = 16
MAX_LISTED_GROUPS = 8
CAUSES = (
    "straggler",
    "rank_jitter",
    "uneven_stages",
    "pipeline_bubble",
    "uneven_experts",
    "slow_collectives",
    "exposed_communication",
)


def context(report: Report) -> dict[str, Any]:
    assert report.ranks is not None
    world, ranks = report.ranks, report.ranks.ranks
    latest = sorted(
        ranks,
        key=lambda rank: (rank.rank != world.analysed_rank, rank.rank not in world.stragglers, -(rank.late_ms or 0)),
    )
    groups = [
        {
            "group": group,
            "members": list_numbered("rank", group.ranks, limit=4),
            "parallelism": ", ".join(PARALLELISM[key] for key in group.parallelism),
        }
        for group in world.groups
    ]
    errors = [abs(rank.replay_error) for rank in ranks if rank.replay_error is not None]
    return {
        "figure": lateness_heat_map(world),
        "findings": [finding for finding in report.findings if finding.cause in CAUSES],
        "parallelism": [PARALLELISM[key] for key in world.parallelism],
        "listed": ranks if len(ranks) <= MAX_LISTED else [*latest[1:MAX_LISTED], latest[0]],
        "others": sorted(latest[MAX_LISTED:], key=lambda rank: rank.rank),
        "groups": groups[:MAX_LISTED_GROUPS],
        "other_groups": groups[MAX_LISTED_GROUPS:],
        "replay_error": max(errors, default=None),
        "longest_ms": max(rank.step_ms for rank in ranks),
        "parts": {part.key: part for rank in ranks for part in rank.breakdown if part.ms}.values(),
        "has_stages": any(rank.stage is not None for rank in ranks),
        "has_waiting": any(rank.waiting_ms is not None for rank in ranks),
        "has_sizes": any(collective.bytes is not None for collective in world.collectives),
        "has_links": any(collective.link_gb_s for collective in world.collectives),
        "has_groups": len({collective.group for collective in world.collectives}) > 1,
        "has_memory": any(rank.peak_memory_bytes is not None for rank in ranks),
    }

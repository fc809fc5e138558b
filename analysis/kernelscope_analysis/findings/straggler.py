"""Some ranks reach the collectives late, and the others wait inside them."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.formatting import duration, list_numbered
from kernelscope_analysis.metrics.collectives import RankCollectives


def find(evidence: Evidence) -> Proposal | None:
    world = evidence.world
    if not world.stragglers:
        return None
    late, own = world.stragglers[0], world.typical
    whom = list_numbered("rank", [rank.rank for rank in world.stragglers])
    waits = np.zeros((2, len(own.timeline)))
    waits[:, own.rows] = own.straggler_ns, np.nan_to_num(own.waiting_ns)
    rows = evidence.replayed(waits[1] > 0)
    (late_ms, own_ms), durations = map(_compute_ms, (late, own)), own.timeline.gpu.duration_ns[rows]
    reason = (
        "It has more GPU work, or a slower GPU: balance the shards and the batches' lengths, and check its clocks."
        if late_ms > 1.05 * own_ms
        else "Its GPU does no more work than the others, so look at its host: loading, logging, or sharing its cores."
    )
    return Proposal(
        cause="straggler",
        title=f"The others wait for {whom}",
        fix=f"Bringing {whom} up to speed",
        advice=f"A collective cannot end before its last rank arrives, which is mostly rank {late.rank}. {reason}",
        evidence=[
            f"Rank {own.rank} waits {duration(evidence.gpu_ms(rows, waits[1]))} per step inside collectives, "
            f"{duration(evidence.gpu_ms(rows, waits[0]))} of it for {whom} alone.",
            f"Rank {late.rank} computes for {duration(late_ms)} per step, and rank {own.rank} for {duration(own_ms)}.",
        ],
        code=f"# Analyse rank {late.rank}'s trace alone, to see what holds it up. On its machine:\n"
        f"# {evidence.hardware.platform.remedies['clocks']}",
        effort="medium",
        # The next slowest rank then sets the pace, unless the fix evens them all out.
        edits=[retimed(evidence, rows, durations - saved[rows]) for saved in (waits[0], waits[0] * 0.5, waits[1])],
        rows=rows,
    )


def _compute_ms(rank: RankCollectives) -> float:
    timeline = rank.timeline
    rows = rank.steps.steady_rows(len(timeline)) & timeline.is_kernel & ~timeline.is_communication
    return timeline.busy(rows).length / rank.steps.steady_count / 1e6

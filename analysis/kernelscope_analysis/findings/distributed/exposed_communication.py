"""Collectives transfer data while no compute kernel runs. Each cause of that has a fix of its own."""

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed import exposure
from kernelscope_analysis.findings.distributed.replayed import transfers_of
from kernelscope_analysis.findings.distributed.slow_collectives import slow_groups
from kernelscope_analysis.findings.proposal import Proposal


def find(evidence: Evidence) -> Proposal | None:
    own = evidence.world.typical
    if not len(own.calls):
        return None
    transfers, is_matched = transfers_of(evidence), own.has_all_peers
    # Overlap cures neither a slow link nor a pipeline's bubble, which an unmatched receive holds.
    counts = is_matched | (own.calls.parallelism != "pipeline")
    for group in slow_groups(evidence):
        counts[group.calls] = False
    counts = counts[transfers.call]
    causes = [
        cause for rule in exposure.CAUSES if (cause := rule(evidence, transfers, counts)) and cause.saved_ns.any()
    ]
    if not causes:
        return None
    # A fix that keeps the numerics and rests on no assumption goes first, unless it gains less than half as much.
    gains = evidence.real.speedups(transfers.shortened(cause.saved_ns) for cause in causes) - 1
    cause = next(cause for cause, gain in zip(causes, gains, strict=True) if gain >= gains.max() / 2)
    chosen = cause.saved_ns > 0
    exposed = evidence.describe_time(evidence.real.per_step_ms(transfers.exposed_ns[counts].sum()))
    return Proposal(
        cause="exposed_communication",
        title=cause.title,
        fix=cause.fix,
        advice=cause.advice,
        evidence=[
            f"Transfers are exposed for {exposed}.",
            cause.fact,
            "Waiting for slower ranks is not counted."
            if is_matched[transfers.call[chosen]].all()
            else "That may include waiting for slower ranks.",
        ],
        code=cause.code,
        effort=cause.effort,
        changes_numerics=cause.changes_numerics,
        edits=[transfers.shortened(cause.saved_ns * share, cause.kept) for share in cause.spread],
        rows=evidence.graph.work[transfers.row[chosen]],
    )

"""Choose the few fixes that are worth making, each priced on top of those before it."""

from collections.abc import Mapping

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.findings.proposal import MIN_FIX_SPEEDUP, Proposal
from kernelscope_analysis.replay.edit import UNCHANGED, Edit
from kernelscope_analysis.replay.model import RealStep
from kernelscope_analysis.report import Finding, Hardware, Plan, PlannedFix

MAX_FIXES = 5


def make_plan(
    real: RealStep, hardware: Hardware, first: Finding | None, proposals: Mapping[str, Proposal]
) -> Plan | None:
    """Start with the first finding, then keep adding the fix that gains most on top of those before it."""
    if not first:
        return None
    edit, fixes, left = UNCHANGED, list[PlannedFix](), dict(proposals)
    chosen: str | None = first.cause
    gains = _gains(real, edit, {cause: left[cause] for cause in left[first.cause].needs if cause in left})
    while chosen and len(fixes) < MAX_FIXES:
        # A fix's own price includes what it needs, so that is a step of its own only where it gains by itself.
        needs = [cause for cause in left[chosen].needs if cause in left and gains[cause] >= MIN_FIX_SPEEDUP]
        for cause in [*needs, chosen]:
            proposal = left.pop(cause)
            edit &= proposal.edits[0]
            speedup = float(real.speedups([edit])[0])
            fixes.append(
                PlannedFix(
                    cause=cause,
                    fix=proposal.fix,
                    scope=proposal.scope,
                    changes_numerics=proposal.changes_numerics,
                    step_ms=real.ms / speedup,
                    speedup=speedup,
                )
            )
        made = [proposals[fix.cause] for fix in fixes]
        left = {cause: each for cause, each in left.items() if not any(_conflict(each, other) for other in made)}
        gains = _gains(real, edit, left)
        chosen = max((cause for cause in gains if gains[cause] >= MIN_FIX_SPEEDUP), key=gains.__getitem__, default=None)
    after = slices.predict(real, edit)
    return Plan(fixes=fixes, bound=after.bound, next_limit=hardware.describe_limit(after.next_limit))


def _conflict(one: Proposal, other: Proposal) -> bool:
    return one.cause in other.excludes or other.cause in one.excludes


def _gains(real: RealStep, made: Edit, proposals: Mapping[str, Proposal]) -> dict[str, float]:
    """Return the speedup of each fix on top of those that are made."""
    before, *after = real.speedups([made, *(made & each.edits[0] for each in proposals.values())])
    return {cause: speedup / before for cause, speedup in zip(proposals, after, strict=True)}

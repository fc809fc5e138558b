"""Choose the rules that hold on a platform, and put their proposals into its terms."""

from collections.abc import Iterable
from dataclasses import replace

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.native_code import native_code
from kernelscope_analysis.findings.proposal import Proposal, Rule
from kernelscope_analysis.platforms.description import HOST_RULES, RANK_RULES

_WITHOUT_RATES = HOST_RULES | RANK_RULES | {"allocator_calls"}
BORROWED_RATES = "The gain rests on rates that were measured on NVIDIA's GPUs, so it is less sure here."


def propose(rules: Iterable[Rule], evidence: Evidence) -> list[Proposal]:
    """Run the rules that were made for this platform. A rule's module is named after its cause."""
    platform = evidence.hardware.platform
    holding = [rule for rule in rules if platform.holds(rule.__module__.rpartition(".")[2])]
    return [_translated(found, evidence) for rule in holding if (found := rule(evidence))]


def _translated(proposal: Proposal, evidence: Evidence) -> Proposal:
    platform = evidence.hardware.platform
    native = None if evidence.timeline.is_pytorch else native_code(proposal.cause, platform)
    say, is_borrowed = platform.translate, not (platform.has_own_rates or proposal.cause in _WITHOUT_RATES)
    return replace(
        proposal,
        title=say(proposal.title),
        fix=say(proposal.fix),
        advice=say(proposal.advice),
        evidence=[*map(say, proposal.evidence), *[BORROWED_RATES] * is_borrowed],
        code=native or platform.respell(proposal.code),
        obstacle=proposal.obstacle and say(proposal.obstacle),
    )

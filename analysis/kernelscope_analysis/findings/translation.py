"""Choose the rules that hold on a platform and in an engine, and put their proposals into the terms of both."""

from collections.abc import Iterable
from dataclasses import replace

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.native_code import native_code
from kernelscope_analysis.findings.proposal import Proposal, Rule, ServerRule
from kernelscope_analysis.findings.xla_remedies import REMEDIES
from kernelscope_analysis.platforms.description import HOST_RULES, RANK_RULES

_WITHOUT_RATES = HOST_RULES | RANK_RULES | {"allocator_calls", "slow_collectives"}
BORROWED_RATES = "The gain rests on rates that were measured on NVIDIA's GPUs, so it is less sure here."


def propose(rules: Iterable[Rule], server_rules: Iterable[ServerRule], evidence: Evidence) -> list[Proposal]:
    """Run the rules that hold on this platform and in this engine. A rule's module is named after its cause."""
    served, found = evidence.serving, list[Proposal | None]()
    if served and served.engine.is_server:
        found += [rule(evidence, served) for rule in server_rules if evidence.hardware.platform.holds(_cause(rule))]
    if evidence.engine and evidence.engine.is_server:
        rules = [rule for rule in rules if _cause(rule) in (evidence.engine.usual_causes or ())]
    if framework := evidence.timeline.profile.framework:
        rules = [rule for rule in rules if _cause(rule) in REMEDIES[framework]]
    for rule in rules:
        if evidence.hardware.platform.holds(_cause(rule)) and (proposal := rule(evidence)):
            found.append(_in_framework(proposal, evidence))
    return [_translated(proposal, evidence) for proposal in found if proposal]


def _cause(rule: Rule | ServerRule) -> str:
    return rule.__module__.rpartition(".")[2]


def _in_framework(proposal: Proposal, evidence: Evidence) -> Proposal | None:
    """Return the proposal with the remedy that its user can apply, or None if there is none."""
    if framework := evidence.timeline.profile.framework:
        return replace(proposal, **REMEDIES[framework][proposal.cause])
    usual = evidence.serving.engine.usual_causes if evidence.serving else None
    if usual is not None and proposal.cause not in usual:
        remedy = remedy_for(evidence, proposal.cause)
        is_ruled_out = proposal.obstacle and not len(proposal.rows)
        return replace(proposal, **remedy.texts()) if remedy else proposal if is_ruled_out else None
    native = None if evidence.timeline.is_pytorch else native_code(proposal.cause, evidence.hardware.platform)
    return replace(proposal, code=native or proposal.code)


def _translated(proposal: Proposal, evidence: Evidence) -> Proposal:
    platform = evidence.hardware.platform
    say, is_borrowed = platform.translate, not (platform.has_own_rates or proposal.cause in _WITHOUT_RATES)
    return replace(
        proposal,
        title=say(proposal.title),
        fix=say(proposal.fix),
        advice=say(proposal.advice),
        evidence=[*map(say, proposal.evidence), *[BORROWED_RATES] * is_borrowed],
        code=platform.respell(proposal.code),
        obstacle=proposal.obstacle and say(proposal.obstacle),
    )

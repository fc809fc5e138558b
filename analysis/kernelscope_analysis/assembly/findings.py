"""Price the rules' proposals, and put them in the order in which to fix them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import structs

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.assembly.plan import make_plan
from kernelscope_analysis.assembly.totals import KernelSum
from kernelscope_analysis.counters import with_roofline
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import FINDINGS, OPTIONS, kernel_causes, translation
from kernelscope_analysis.findings.engines.rules import SERVER_FINDINGS, SERVER_OPTIONS
from kernelscope_analysis.findings.proposal import MIN_FIX_SPEEDUP, Proposal
from kernelscope_analysis.names import stable_id
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.report import Finding, Hotspot, Plan, RuledOut
from kernelscope_analysis.report.counters import KernelCounters

MIN_SHOWN_SPEEDUP = 1.002
# A cause goes above its symptoms, unless its fix gives less than this share of the speedup that treating one does.
MIN_ROOT_CAUSE_SHARE = 0.8


class Recommendations(NamedTuple):
    findings: list[Finding]
    minor: list[Finding]
    options: list[Finding] = []
    fixes: dict[str, Edit] = {}  # by cause, as each most likely turns out
    plan: Plan | None = None
    ruled_out: list[RuledOut] = []


def advise(
    evidence: Evidence | None, diagnoses: Mapping[str, KernelCounters], sums: Mapping[str, KernelSum]
) -> Recommendations:
    total_ns = {name: kernel.total_ns or 0 for name, kernel in sums.items()}
    if not evidence:
        return Recommendations(*rank(kernel_causes.of_kernel_time(diagnoses, total_ns), {}))
    usual = translation.propose(FINDINGS, SERVER_FINDINGS, evidence)
    bolder = translation.propose(OPTIONS, SERVER_OPTIONS, evidence)
    usual += kernel_causes.propose(evidence, diagnoses, total_ns)
    proposals = {proposal.cause: proposal for proposal in usual}
    explains = {proposal.cause: proposal.explains for proposal in usual}
    findings, minor = rank([_price(evidence, proposal) for proposal in usual], explains)
    # A fix that could cover too little of the step to matter is not offered at all.
    blocked = {each.cause: each.obstacle for each in usual if each.obstacle}
    blocked = {cause: why for cause, why in blocked.items() if cause not in {each.cause for each in findings}}
    minor = [finding for finding in minor if finding.cause not in blocked]
    shown = {finding.cause: proposals[finding.cause] for finding in findings + minor}
    is_host_bound = slices.bound(slices.replayed_breakdown(evidence.graph, evidence.real.explanation)) == "host"
    return Recommendations(
        findings,
        minor,
        options=rank([_price(evidence, proposal) for proposal in bolder], {})[0],
        fixes={proposal.cause: proposal.edits[0] for proposal in usual + bolder},
        plan=make_plan(evidence.real, evidence.hardware, next(iter(findings), None), shown),
        ruled_out=[
            RuledOut(cause=cause, fix=proposals[cause].fix, reason=why)
            for cause, why in blocked.items()
            if is_host_bound
        ],
    )


def name_causes(hotspots: list[Hotspot], diagnoses: Mapping[str, KernelCounters], findings: list[Finding]) -> None:
    # Launch overhead touches every kernel, and says nothing of any one.
    touched = {finding.cause: set(finding.kernel_ids) for finding in findings if finding.cause != "launch_overhead"}
    for spot in hotspots:
        spot.counters = with_roofline(diagnoses[spot.name], spot.roof) if spot.name in diagnoses else None
        own = [cause.cause for cause in spot.counters.causes] if spot.counters else []
        spot.causes = own + [cause for cause, ids in touched.items() if spot.id in ids and cause not in own]


def _price(evidence: Evidence, proposal: Proposal) -> Finding:
    timeline, real, rows = evidence.timeline, evidence.real, proposal.rows
    (speedup, least, most), durations = real.speedup(proposal.edits), timeline.gpu.duration_ns
    kernels = rows[timeline.is_kernel[rows]]
    names, each = np.unique(timeline.gpu.name[kernels], return_inverse=True)
    by_time = names[np.argsort(-np.bincount(each, durations[kernels]), kind="stable")]
    return Finding(
        cause=proposal.cause,
        title=proposal.title,
        fix=proposal.fix,
        advice=proposal.advice,
        evidence=proposal.evidence,
        where=(timeline.sites.callers(rows, durations) if proposal.where is None else proposal.where)[:5],
        kernel_ids=[stable_id(timeline.strings[name]) for name in by_time],
        code=proposal.code,
        effort=proposal.effort,
        changes_numerics=proposal.changes_numerics,
        speedup=speedup,
        speedup_range=(least, most),
        step_ms_after=real.ms / speedup,
        needs=proposal.needs,
        scope=proposal.scope,
        loader_workers=proposal.loader_workers,
    )


def rank(findings: list[Finding], explains: Mapping[str, list[str]]) -> tuple[list[Finding], list[Finding]]:
    """Split the findings into those worth fixing and the minor ones. `explains` gives each cause's symptoms."""
    by_gain = sorted((each for each in findings if each.speedup >= MIN_SHOWN_SPEEDUP), key=lambda each: -each.speedup)
    shown = {finding.cause for finding in by_gain}
    by_gain = [structs.replace(each, needs=[cause for cause in each.needs if cause in shown]) for each in by_gain]
    worthwhile, ranked = [each for each in by_gain if each.speedup >= MIN_FIX_SPEEDUP], dict[str, Finding]()
    for finding in worthwhile:
        for other in worthwhile:
            if (
                finding.cause in explains.get(other.cause, ())
                and other.speedup >= MIN_ROOT_CAUSE_SHARE * finding.speedup
            ):
                ranked.setdefault(other.cause, other)
        ranked.setdefault(finding.cause, finding)
    return list(ranked.values()), by_gain[len(worthwhile) :]

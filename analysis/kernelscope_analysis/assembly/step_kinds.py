"""Describe each kind of step in a serving run, and say what each fix gains for the whole run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from kernelscope_analysis.assembly.details import DescribedStep, describe_details
from kernelscope_analysis.assembly.findings import Recommendations, advise
from kernelscope_analysis.assembly.totals import KernelSum
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.report.counters import KernelCounters
from kernelscope_analysis.report.serving import StepKind
from kernelscope_analysis.serving.steps import KINDS
from kernelscope_analysis.workload.step_groups import ServingRun, StepGroup

MAX_SIZE_FACTOR = 2  # a step that is further than this from every replayed size is given no gain


class DescribedGroup(NamedTuple):
    group: StepGroup
    advice: Recommendations
    step: DescribedStep | None


def describe_groups(
    run: ServingRun, main: DescribedStep, diagnoses: Mapping[str, KernelCounters], sums: Mapping[str, KernelSum]
) -> list[DescribedGroup]:
    """Price the fixes in every group of like steps, and describe the first group of each kind in full."""
    found = []
    for group in run.groups:
        if group.evidence is main.evidence:
            found.append(DescribedGroup(group, main.advice, main))
            continue
        advice = advise(group.evidence, diagnoses, sums)
        is_first = group is run.main_group(group.kind)
        found.append(
            DescribedGroup(group, advice, describe_details(group.evidence, advice, diagnoses) if is_first else None)
        )
    _add_run_speedups(run, [each.advice for each in found], None if main.evidence.kind else main.advice)
    return found


def _add_run_speedups(run: ServingRun, advice: Sequence[Recommendations], whole: Recommendations | None) -> None:
    """Give each group's findings their speedup of all steps. A fix counts in every group that it helps."""
    nearest, factor = run.nearest_group
    saved_ms = defaultdict[tuple[str, str], float](float)
    findings = [[*each.findings, *each.minor, *each.options] for each in advice]
    for index, own in enumerate(findings):
        group_ms = run.real_ms[run.counted & (nearest == index) & (factor <= MAX_SIZE_FACTOR)].sum()
        for finding in own:
            saved_ms[finding.cause, finding.fix] += group_ms * (1 - 1 / finding.speedup)
    total_ms = run.real_ms[run.counted].sum()
    # A step that holds the others was replayed whole, which is surer than adding up its parts.
    for finding in (*whole.findings, *whole.minor, *whole.options) if whole else ():
        saved_ms[finding.cause, finding.fix] = total_ms * (1 - 1 / finding.speedup)
    for finding in (finding for own in findings for finding in own):
        finding.run_speedup = float(total_ms / (total_ms - saved_ms[finding.cause, finding.fix]))


def describe_kinds(run: ServingRun, groups: Sequence[DescribedGroup]) -> list[StepKind]:
    steps, details = run.steps, {each.group.kind: each.step.details for each in groups if each.step}
    return [
        StepKind(
            kind=kind,
            count=int((steps.kind == kind).sum()),
            profiled_ms=float(np.quantile(steps.periods_ns[own], 0.5, method="lower") / 1e6),
            real_ms=float(np.quantile(run.real_ms[own], 0.5, method="lower")),
            tokens=_median(steps.tokens[own]),
            requests=_median(steps.requests[own]),
            share=float(run.real_ms[own].sum() / run.real_ms[run.counted].sum()),
            details=structs.replace(
                details[kind], hotspots=[spot for spot in details[kind].hotspots if spot.calls_per_step]
            ),
        )
        for kind in KINDS
        if (own := run.counted & (steps.kind == kind)).any()
    ]


def _median(counts: Ints) -> int | None:
    return int(np.quantile(counts, 0.5, method="lower")) if (counts > 0).all() else None

"""Fill the parts of the report that describe one step: its time, its findings and its hotspots."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelscope_analysis.assembly import remarks
from kernelscope_analysis.assembly.findings import Recommendations, name_causes
from kernelscope_analysis.assembly.hotspots import grouped_hotspots, kernel_hotspots
from kernelscope_analysis.assembly.modules import module_tree
from kernelscope_analysis.assembly.phases import describe_phases
from kernelscope_analysis.assembly.step import describe_step
from kernelscope_analysis.assembly.summaries import describe_summed
from kernelscope_analysis.assembly.totals import KernelSum
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.metrics.launch import launch_metrics
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.report import Hardware, Ranks, Totals
from kernelscope_analysis.report.counters import KernelCounters
from kernelscope_analysis.report.serving import StepDetails


class DescribedStep(NamedTuple):
    evidence: Evidence
    advice: Recommendations
    details: StepDetails


def describe_details(
    evidence: Evidence, advice: Recommendations, diagnoses: Mapping[str, KernelCounters], ranks: Ranks | None = None
) -> DescribedStep:
    step, hotspots, is_cpu = describe_step(evidence), kernel_hotspots({}, evidence), evidence.hardware.is_cpu
    name_causes(hotspots, diagnoses, advice.findings)
    details = StepDetails(
        headline=remarks.of_step(step, evidence, hotspots, advice, ranks),
        step=step,
        launch=None if is_cpu else launch_metrics(evidence.timeline, evidence.steps),
        modelled_share=None if is_cpu else evidence.roofline.modelled_share(evidence.scope),
        hotspots=hotspots,
        groups=grouped_hotspots(evidence),
        findings=advice.findings,
        minor_findings=advice.minor,
        options=advice.options,
        plan=advice.plan,
        ruled_out=advice.ruled_out,
        phases=describe_phases(evidence),
        modules=module_tree(evidence),
    )
    return DescribedStep(evidence, advice, details)


def describe_sums(
    profiles: Sequence[Profile],
    hardware: Hardware,
    totals: Totals,
    sums: dict[str, KernelSum],
    advice: Recommendations,
    diagnoses: Mapping[str, KernelCounters],
) -> dict[str, Any]:
    """Return the same fields of the report for an input that has no timeline, and so no step."""
    hotspots = kernel_hotspots(sums, None)
    describe_summed(hotspots, profiles, hardware)
    name_causes(hotspots, diagnoses, advice.findings)
    return {
        **dict.fromkeys(("step", "launch")),
        "modelled_share": sum((spot.share or 0) * spot.roof.modelled_share for spot in hotspots if spot.roof) or None,
        "headline": hardware.platform.translate(remarks.of_sums(totals, hotspots, advice)) if hotspots else "",
        "hotspots": hotspots,
        "groups": {},
        "findings": advice.findings,
        "minor_findings": advice.minor,
        "options": [],
    }

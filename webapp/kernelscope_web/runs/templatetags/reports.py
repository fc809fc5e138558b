"""These look up parts of a report that a template cannot find by itself."""

from typing import TYPE_CHECKING

from django import template

from kernelscope_analysis.report import Finding, Hotspot, Report, Slice, Step
from kernelscope_web.runs.charts.serving import time_by_tokens
from kernelscope_web.ui.templatetags.widgets import is_visible

if TYPE_CHECKING:
    from kernelscope_web.runs.models import Run

register = template.Library()
MIN_SHOWN_GAIN = 1.005  # less is shown as 1.00×


@register.simple_tag
def run_url(run: "Run", page: str, *arguments: str) -> str:
    return run.url(page, *arguments)


@register.simple_tag
def kind_url(run: "Run", kind: str) -> str:
    return run.url("detail", step_kind=kind)


register.filter(time_by_tokens)


@register.filter
def all_findings(report: Report) -> list[Finding]:
    return [*report.findings, *report.options, *report.minor_findings]


@register.filter
def why_no_gain(report: Report) -> str:
    """Explain a column of speedups that are all 1.00×."""

    def is_flat(gains: list[float | None]) -> bool:
        return 0 < max(filter(None, gains), default=0) < MIN_SHOWN_GAIN

    if report.step and is_flat([spot.gain_if_free for spot in report.hotspots]):
        waits_for = {"host": "the host", "communication": "communication"}.get(report.step.bound, "something else")
        return f"Every speedup is 1.00× because the step waits for {waits_for}, so no faster kernel shortens it."
    if is_flat([spot.gain_at_roof for spot in report.hotspots]):
        return "No kernel gains at its roofline: each is near it already, or is not what the step waits for."
    return ""


@register.filter
def profiled_only(step: Step) -> list[Slice]:
    real = {part.key for part in step.breakdown if is_visible(part)}
    return [part for part in step.profiled_breakdown if is_visible(part) and part.key not in real]


@register.filter
def prerequisites(finding: Finding, report: Report) -> list[Finding]:
    return [other for other in all_findings(report) if other.cause in finding.needs]


@register.filter
def kernels_of(finding: Finding, report: Report) -> list[Hotspot]:
    by_id = {spot.id: spot for spot in report.hotspots}
    return [by_id[key] for key in finding.kernel_ids if key in by_id]

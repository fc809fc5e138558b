"""The run page's tabs and the kernel page's sections are listed here.

To add one, write its context function, list it here, and add templates/runs/tabs/SLUG.html or
templates/runs/kernel/SLUG.html. The function's result is `panel` in that template. A section with nothing to show
returns None, and is left out. The standalone report shows them too, with no database, so this imports no model.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelscope_analysis.report import Hotspot, Report
from kernelscope_web.runs import ranks_tab
from kernelscope_web.runs.charts import timing
from kernelscope_web.runs.charts.measured_roofline import measured_roofline
from kernelscope_web.runs.charts.memory import memory_over_time
from kernelscope_web.runs.charts.roofline import roofline
from kernelscope_web.runs.templatetags.reports import all_findings

if TYPE_CHECKING:
    from kernelscope_web.runs.models import Run

Context = dict[str, Any]


class Tab(NamedTuple):
    slug: str
    title: str
    context: Callable[[Run, Report], Context]
    applies: Callable[[Report], object] = lambda report: True
    is_one_card: bool = True  # or else its template has cards of its own

    @property
    def template(self) -> str:
        return f"runs/tabs/{self.slug}.html"


class Section(NamedTuple):
    slug: str
    context: Callable[[Report, Hotspot], Context | None]

    @property
    def template(self) -> str:
        return f"runs/kernel/{self.slug}.html"


def kernel_sections(report: Report, spot: Hotspot) -> list[tuple[Section, Context]]:
    return [(section, panel) for section in KERNEL_SECTIONS if (panel := section.context(report, spot))]


def _no_context(run: Run, report: Report) -> Context:
    return {}


def _missing(report: Report, *keys: str) -> Context:
    """Return the context of runs/_missing.html, which says how to collect what a panel needs."""
    return {"missing": [gap for gap in report.missing if gap.key in keys]}


def _roofline_tab(run: Run, report: Report) -> Context:
    figure = roofline(report.hotspots, report.hardware, lambda spot: run.url("kernel", spot.id))
    return {"figure": figure, **_missing(report, "shapes")}


def _launch_queue_tab(run: Run, report: Report) -> Context:
    return {"figure": report.launch and timing.queue_depth(report.launch)}


def _steps_tab(run: Run, report: Report) -> Context:
    step = report.step
    assert step is not None
    parts = {part.key: part for part in [*step.breakdown, *step.profiled_breakdown] if part.ms}
    real, profiled = ({part.key: part.ms for part in slices} for slices in (step.breakdown, step.profiled_breakdown))
    return {
        "figure": timing.step_periods(step),
        "parts": [(part, real.get(key), profiled.get(key)) for key, part in parts.items()],
    }


def _timeline_tab(run: Run, report: Report) -> Context:
    from kernelscope_web.runs.timelines import processes_of

    return {"processes": processes_of(run)}


def _counters_tab(run: Run, report: Report) -> Context:
    measured = [spot.counters for spot in report.hotspots if spot.counters]
    return {
        "kernels": [spot for spot in report.hotspots if spot.counters],
        "has_throughputs": any(counters.throughputs for counters in measured),
        "has_occupancy": any(counters.occupancy and counters.occupancy.achieved is not None for counters in measured),
        "has_causes": any(counters.causes for counters in measured),
    }


def _memory_tab(run: Run, report: Report) -> Context:
    return {"figure": report.memory and memory_over_time(report.memory)}


def _ranks_tab(run: Run, report: Report) -> Context:
    return ranks_tab.context(report)


def _input_tab(run: Run, report: Report) -> Context:
    lacks_counters = any(gap.key == "counters" for gap in report.missing)
    return {"missing": [gap for gap in report.missing if gap.key != "counters"], "lacks_counters": lacks_counters}


def _gauges_section(report: Report, spot: Hotspot) -> Context | None:
    return {"counters": spot.counters} if spot.counters else None


def _causes_section(report: Report, spot: Hotspot) -> Context | None:
    """Pair each cause with the finding that predicts its speedup. There is none if the whole run gains little."""
    findings = {finding.cause: finding for finding in all_findings(report)}
    causes = spot.counters.causes if spot.counters else []
    return {"causes": [(cause, findings.get(cause.cause)) for cause in causes]} if causes else None


def _findings_section(report: Report, spot: Hotspot) -> Context | None:
    shown = {cause.cause for cause in spot.counters.causes} if spot.counters else set()
    findings = [each for each in all_findings(report) if spot.id in each.kernel_ids and each.cause not in shown]
    return {"findings": findings} if findings else None


def _hot_lines_section(report: Report, spot: Hotspot) -> Context | None:
    return {"lines": spot.counters.hot_lines} if spot.counters and spot.counters.hot_lines else None


def _measured_roofline_section(report: Report, spot: Hotspot) -> Context | None:
    if not (spot.counters and (roof := spot.counters.roofline)):
        return None
    main = {point.level: point for point in roof.points if point.precision == roof.points[0].precision}
    levels = [
        (level, gb_s, roof.peak_gb_s.get(level), roof.of_peak(level), main.get(level))
        for level, gb_s in roof.gb_s.items()
    ]
    peak_tflops = roof.peak_tflops.get(roof.points[0].precision) if roof.points else None
    return {"roofline": roof, "figure": measured_roofline(roof), "levels": levels, "peak_tflops": peak_tflops}


def _durations_section(report: Report, spot: Hotspot) -> Context | None:
    return {"figure": timing.durations(spot.histogram, spot.kind)} if spot.histogram and spot.calls > 1 else None


def _roofline_section(report: Report, spot: Hotspot) -> Context | None:
    return {"figure": roofline([spot], report.hardware)} if spot.roof else None


def _callers_section(report: Report, spot: Hotspot) -> Context | None:
    callers = [caller for caller in spot.callers if caller.operator or caller.module or caller.annotation]
    has_places = any(caller.module or caller.annotation or caller.source for caller in callers)
    return {"callers": callers, "has_places": has_places} if callers else None


def _launches_section(report: Report, spot: Hotspot) -> Context | None:
    return {"configs": spot.configs} if spot.configs else None


def _unknowns_section(report: Report, spot: Hotspot) -> Context | None:
    """Questions that one command settles are listed together."""
    questions = defaultdict(list)
    for question in spot.counters.missing if spot.counters else []:
        questions[question.how].append(question)
    gaps = _missing(report, "timeline", "shapes", "stacks")
    return {"questions": dict(questions), **gaps} if questions or gaps["missing"] or not spot.counters else None


TABS = [
    Tab("overview", "Overview", _no_context, is_one_card=False),
    Tab("findings", "Findings", _no_context, lambda report: report.step or all_findings(report), is_one_card=False),
    Tab("hotspots", "Hotspots", _no_context, lambda report: report.hotspots, is_one_card=False),
    Tab("timeline", "Timeline", _timeline_tab, lambda report: report.step, is_one_card=False),
    Tab("roofline", "Roofline", _roofline_tab, lambda report: report.modelled_share),
    Tab("steps", "Steps", _steps_tab, lambda report: report.step),
    Tab("launch-queue", "Launch queue", _launch_queue_tab, lambda report: report.launch),
    Tab("counters", "Counters", _counters_tab, lambda report: any(spot.counters for spot in report.hotspots)),
    Tab("memory", "Memory", _memory_tab, lambda report: report.memory),
    Tab("ranks", "Ranks", _ranks_tab, lambda report: report.ranks),
    Tab("input", "Input", _input_tab),
]
KERNEL_SECTIONS = [
    Section("causes", _causes_section),
    Section("findings", _findings_section),
    Section("gauges", _gauges_section),
    Section("hot-lines", _hot_lines_section),
    Section("measured-roofline", _measured_roofline_section),
    Section("durations", _durations_section),
    Section("roofline", _roofline_section),
    Section("callers", _callers_section),
    Section("launches", _launches_section),
    Section("unknowns", _unknowns_section),
]

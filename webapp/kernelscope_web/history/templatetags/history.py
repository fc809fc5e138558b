"""Other apps' pages show the history through these tags."""

from typing import Any

from django import template

from kernelscope_analysis.comparison import Comparison, memory, wording
from kernelscope_web.history import charts, queries
from kernelscope_web.history.models import Regression
from kernelscope_web.history.standing import standing_of
from kernelscope_web.projects.models import Project
from kernelscope_web.runs.models import Run

register = template.Library()
register.filter(wording.signed_duration)
register.filter(wording.causes)
register.filter(wording.how_much)
register.filter(wording.memory_summary)
register.filter(wording.memory_holders)

MAX_REGRESSIONS = 20
TONES = {
    "regression": "error",
    "open": "error",
    "improvement": "success",
    "recovered": "success",
    "incomparable": "warning",
}


@register.filter
def tone(state: str) -> str:
    """Return the CSS class of a state's badge or notice."""
    return TONES.get(state, "")


@register.filter
def is_of_memory(headline: str) -> bool:
    """Return whether memory decided the verdict or the regression that has this headline."""
    return headline.startswith(memory.SUBJECT)


@register.filter
def signed_ns(ns: int) -> str:
    return wording.signed_duration(ns / 1e6)


@register.inclusion_tag("history/_trends.html")
def benchmark_trends(project: Project) -> dict[str, Any]:
    trends = queries.trends(project)
    return {
        "trends": [(trend, charts.sparkline(trend.verdicts)) for trend in trends if trend.verdicts],
        "others": [trend for trend in trends if not trend.verdicts],
    }


@register.inclusion_tag("history/_banner.html")
def verdict_banner(run: Run) -> dict[str, Any]:
    """Show the verdict, except for a run with no benchmark, or under a share link, which shows only the report."""
    if run.shared_as or not run.benchmark:
        return {}
    standing = standing_of(run)
    return {"run": run, "standing": standing, "comparison": standing.verdict and standing.verdict.comparison}


@register.inclusion_tag("history/_open_regressions.html", takes_context=True)
def open_regressions(context: template.Context) -> dict[str, Any]:
    """Show the open regressions of all the user's teams."""
    rows = Regression.objects.visible_to(context["request"].user).open()
    shown = list(rows.select_related("series__benchmark__project")[:MAX_REGRESSIONS])
    return {"regressions": shown, "more": max(rows.count() - len(shown), 0)}


@register.inclusion_tag("history/_badge.html")
def verdict_badge(run: Run) -> dict[str, Any]:
    """Show a badge unless the run is unchanged. Select a list's runs with `select_related("verdict")`."""
    verdict = getattr(run, "verdict", None) if run.benchmark else None
    return {"verdict": verdict if verdict and verdict.state in TONES else None}


@register.inclusion_tag("history/_waterfall.html")
def waterfall(comparison: Comparison) -> dict[str, Any]:
    return {"comparison": comparison, "rows": charts.waterfall(comparison)}

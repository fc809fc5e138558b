"""These views serve the run page, the parts of it that htmx replaces, and the kernel page."""

from typing import Any, get_args
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls.converters import StringConverter
from django_htmx.http import HttpResponseClientRefresh, replace_url

from kernelscope_analysis import ANALYSIS_VERSION, Report
from kernelscope_analysis.report.serving import Kind
from kernelscope_web.runs.access import get_report, get_run, kernel_of, report_of
from kernelscope_web.runs.hotspot_table import HotspotTable
from kernelscope_web.runs.models import Run
from kernelscope_web.runs.panels import TABS, kernel_sections, opening_tab
from kernelscope_web.runs.views.sharing import View
from kernelscope_web.runs.what_if import WhatIfForm


class KindConverter(StringConverter):
    regex = "|".join(get_args(Kind))


def of_kind(view: View) -> View:
    def narrowed(request: HttpRequest, run_id: UUID, kind: str, **arguments: Any) -> HttpResponseBase:
        vars(request)["step_kind"] = kind
        return view(request, run_id, **arguments)

    return narrowed


def detail(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id)
    if not run.results_folder:
        return render(request, "runs/unfinished.html", {"run": run})
    report = report_of(request, run)
    context = {
        **_tab_context(request, run, report),
        "table": HotspotTable(report, request.GET),
        "is_outdated": report.analysis_version < ANALYSIS_VERSION,
    }
    return render(request, "runs/detail.html", context)


def progress(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id)
    if not run.job.is_pending:
        return HttpResponseClientRefresh()
    return render(request, "runs/_progress.html", {"run": run})


def hotspots(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    context = {"run": run, "report": report, "table": HotspotTable(report, request.GET)}
    return _remembered(request, run, render(request, "runs/_hotspot_table.html", context))


def tabs(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    return _remembered(request, run, render(request, "runs/_tabs.html", _tab_context(request, run, report)))


def what_if(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    form = WhatIfForm(request.GET)
    return render(request, "runs/_what_if_result.html", {"report": report, "result": form.predict(run), "form": form})


def kernel(request: HttpRequest, run_id: UUID, kernel_id: str) -> HttpResponse:
    run, report = get_report(request, run_id)
    spot = kernel_of(report, kernel_id)
    sections = kernel_sections(report, spot)
    return render(request, "runs/kernel.html", {"run": run, "report": report, "spot": spot, "sections": sections})


def _tab_context(request: HttpRequest, run: Run, report: Report) -> dict[str, Any]:
    shown = {tab.slug: tab for tab in TABS if tab.applies(report)}
    tab = shown.get(request.GET.get("tab", "")) or shown[opening_tab(report)]
    return {"run": run, "report": report, "tabs": shown.values(), "current_tab": tab, "panel": tab.context(run, report)}


def _remembered(request: HttpRequest, run: Run, part: HttpResponse) -> HttpResponse:
    """The run page reads the same query as its parts, so the address bar can hold what the user chose."""
    return replace_url(part, f"{run.get_absolute_url()}?{request.GET.urlencode()}")

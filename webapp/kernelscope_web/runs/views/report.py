"""These views serve the run page, the parts of it that htmx replaces, and the kernel page."""

from collections.abc import Iterable
from typing import Any, get_args
from urllib.parse import urlencode, urlsplit
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls.converters import StringConverter
from django_htmx.http import HttpResponseClientRefresh, push_url, replace_url

from kernelscope_analysis import ANALYSIS_VERSION, Report
from kernelscope_analysis.report.serving import Kind
from kernelscope_web.runs.access import get_report, get_run, kernel_of, report_of
from kernelscope_web.runs.hotspot_table import HotspotTable
from kernelscope_web.runs.models import Run
from kernelscope_web.runs.panels import TABS, kernel_sections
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
    context = {**_tab_context(request.GET, run, report), "is_outdated": report.analysis_version < ANALYSIS_VERSION}
    return render(request, "runs/detail.html", context)


def progress(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id)
    if not run.job.is_pending:
        return HttpResponseClientRefresh()
    return render(request, "runs/_progress.html", {"run": run})


def hotspots(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    context = {"run": run, "report": report, "table": HotspotTable(report, request.GET)}
    part = render(request, "runs/_hotspot_table.html", context)
    return replace_url(part, _address(run, _page_query(request, HotspotTable.PARAMETERS)))


def tabs(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    query = request.GET = _page_query(request, ["tab"])  # type: ignore[assignment]
    return push_url(render(request, "runs/_tabs.html", _tab_context(query, run, report)), _address(run, query))


def what_if(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, report = get_report(request, run_id)
    form = WhatIfForm(request.GET)
    part = render(request, "runs/_what_if_result.html", {"report": report, "result": form.predict(run), "form": form})
    query = _page_query(request, form.fields)
    if not any(query.getlist("kernel")):
        query.setlist("times", [])
    return replace_url(part, _address(run, query))


def kernel(request: HttpRequest, run_id: UUID, kernel_id: str) -> HttpResponse:
    run, report = get_report(request, run_id)
    spot = kernel_of(report, kernel_id)
    sections = kernel_sections(report, spot)
    return render(request, "runs/kernel.html", {"run": run, "report": report, "spot": spot, "sections": sections})


def _tab_context(query: QueryDict, run: Run, report: Report) -> dict[str, Any]:
    shown = {tab.slug: tab for tab in TABS if tab.applies(report)}
    tab = shown.get(query.get("tab", ""), TABS[0])
    context = {"run": run, "report": report, "tabs": shown.values(), "current_tab": tab, "query": query}
    if tab.slug == "findings" and report.step:
        context |= {"what_if": (form := WhatIfForm(query)), "result": form.predict(run)}
    return context | {"panel": tab.context(run, report), "table": HotspotTable(report, query)}


def _page_query(request: HttpRequest, own: Iterable[str]) -> QueryDict:
    """Return the page's query, with the parameters of the part that is asked for in place of their old values.

    The run page reads the same query as its parts, so its address holds all that the user chose in any tab.
    """
    query = QueryDict(urlsplit(request.headers.get("HX-Current-URL", "")).query, mutable=True)
    for name in own:
        query.setlist(name, request.GET.getlist(name))
    return query


def _address(run: Run, query: QueryDict) -> str:
    chosen = {name: values for name, values in query.lists() if any(values)}
    return f"{run.get_absolute_url()}?{urlencode(chosen, doseq=True)}".removesuffix("?")

from collections.abc import Callable
from typing import Any
from uuid import UUID

import msgspec
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.gzip import gzip_page

from kernelscope_analysis.tracks import perfetto, queries
from kernelscope_analysis.tracks.store import StoredRank
from kernelscope_web.runs.access import get_report, get_run
from kernelscope_web.runs.models import Run
from kernelscope_web.runs.timeline_forms import EventForm, RankForm, SearchForm, WindowForm
from kernelscope_web.runs.timelines import open_rank, processes_of


def outline(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _answer(request, run_id, RankForm, lambda rank: rank.outline)


@gzip_page
def window(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _answer(request, run_id, WindowForm, queries.window)


def event(request: HttpRequest, run_id: UUID) -> HttpResponse:
    return _answer(request, run_id, EventForm, queries.event_at)


def search(request: HttpRequest, run_id: UUID) -> HttpResponse:
    def find(rank: StoredRank, text: str, **place: Any) -> queries.SearchResult:
        """A hotspot's name may be cut or numbered, so that it is part of no kernel's own."""
        kernel = next((spot.name for spot in get_report(request, run_id)[1].hotspots if spot.short_name == text), None)
        return queries.search(rank, kernel or text, is_exact=bool(kernel), **place)

    return _answer(request, run_id, SearchForm, find)


def download(request: HttpRequest, run_id: UUID) -> StreamingHttpResponse:
    return trace_of(get_run(request, run_id))


def trace_of(run: Run) -> StreamingHttpResponse:
    if not (processes := processes_of(run)):
        raise Http404("The run has no stored timeline.")
    name = f"{slugify(run.name, allow_unicode=True) or 'run'}-trace.json.gz"
    return StreamingHttpResponse(
        perfetto.chrome_trace(open_rank(run, number) for number in range(len(processes))),
        content_type="application/gzip",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


def _answer(request: HttpRequest, run_id: UUID, kind: type[RankForm], query: Callable[..., object]) -> HttpResponse:
    run, form = get_run(request, run_id), kind(request.GET)
    if not form.is_valid():
        problems = (f"{field}: {problem}" for field, problems in form.errors.items() for problem in problems)
        return JsonResponse({"detail": " ".join(problems)}, status=400)
    rank = open_rank(run, form.cleaned_data.pop("process") or 0)
    return HttpResponse(msgspec.json.encode(query(rank, **form.cleaned_data)), content_type="application/json")

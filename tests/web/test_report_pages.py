import csv
import io

import pytest
from django.urls import reverse
from django.utils.html import escape
from msgspec.structs import replace

from kernelscope_analysis import Report
from kernelscope_analysis.formatting import duration, speedup
from kernelscope_analysis.report import Missing, Totals
from kernelscope_web.runs import storage
from kernelscope_web.ui.templatetags.widgets import prose
from tests.web.pages import every_page
from tests.web.recordings import GPU_ONLY, HEALTHY, LAUNCH_BOUND, STACKS_AND_MEMORY


@pytest.fixture
def run(analyzed_run):
    return analyzed_run(LAUNCH_BOUND, step_ms=2.584)


@pytest.fixture
def report(run):
    return storage.read_report(run)


@pytest.fixture
def get(member, run):
    return lambda route, **query: member.get(reverse(f"runs:{route}", args=[run.pk]), query)


def test_the_run_page_leads_with_the_headline_and_the_best_fix(get, report):
    page = get("detail").text
    finding = report.findings[0]
    assert page.index(prose(report.headline)) < page.index(f"#finding-{finding.cause}") < page.index("Top hotspots")
    assert "Replay error" not in page
    assert all(prose(line) in get("detail", tab="findings").text for line in finding.evidence)
    assert speedup(finding.speedup) in page
    assert duration(report.step.profiled_ms) in page


def test_a_healthy_run_is_told_so(member, analyzed_run):
    assert "It is healthy" in member.get(analyzed_run(HEALTHY).get_absolute_url()).text


@pytest.mark.parametrize("trace", [GPU_ONLY, STACKS_AND_MEMORY])
def test_every_page_renders_and_says_how_to_collect_what_is_missing(member, analyzed_run, trace):
    run = analyzed_run(trace)
    pages = every_page(member, run)
    assert all(prose(gap.how) in pages for gap in storage.read_report(run).missing if gap.key != "counters")
    assert "ncu --set full" in pages
    assert ">None<" not in pages


def test_a_report_with_no_timeline_renders(member, run, report, monkeypatch):
    spot = report.hotspots[0]
    bare = type(spot)(id=spot.id, name=spot.name, short_name=spot.short_name, kind="other", calls=1, total_ns=None)
    counters_only = replace(
        report,
        step=None,
        launch=None,
        modelled_share=None,
        totals=Totals(kernels=1, kernel_ns=None),
        hardware=replace(report.hardware, known=False, tflops={}, bandwidth_gb_s=None),
        hotspots=[bare],
        groups={},
        findings=[replace(report.findings[0], step_ms_after=None)],
        missing=[Missing(key="timeline", what="No timeline.", how="Record one.")],
    )
    monkeypatch.setattr(storage, "read_report", lambda run: counters_only)
    pages = every_page(member, run)
    assert "Record one." in pages
    assert "What if" not in pages
    assert "None" not in pages


def test_hotspots_are_sorted_filtered_and_grouped(get, report):
    def spots(**query):
        return get("hotspots", **query).context["table"].matches

    assert spots() == spots(sort="nonsense", group="nonsense", kind="nonsense") == report.hotspots
    calls = sorted(spot.calls_per_step for spot in report.hotspots)
    assert [spot.calls_per_step for spot in spots(sort="calls")] == calls
    assert [spot.calls_per_step for spot in spots(sort="-calls")] == calls[::-1]
    assert {spot.kind for spot in spots(kind="matmul")} == {"matmul"}
    assert {spot.kind for spot in spots(q="LAYER_NORM")} == {"norm"}
    assert spots(group="kind") == report.groups["kind"]
    assert "Nothing matches" in get("hotspots", q="no such kernel").text


def test_the_csv_holds_the_filtered_table(get, report):
    _, *rows = csv.reader(io.StringIO(get("hotspots_csv", kind="matmul").text))
    names = [spot.name for spot in report.hotspots if spot.kind == "matmul"]
    assert len(rows) == len(names) > 0
    assert all(name in row for name, row in zip(names, rows, strict=True))


def test_the_json_is_the_report(get, report):
    assert Report.from_json(get("report_json").getvalue()) == report


def test_what_if_agrees_with_the_finding_and_combines_it_with_a_kernel(get, report):
    finding, kernel = report.findings[0], report.hotspots[0].id
    alone = get("what_if", cause=finding.cause, kernel="", times=2).context["result"]
    both = get("what_if", cause=finding.cause, kernel=kernel, times=2)
    assert alone.speedup == pytest.approx(finding.speedup, rel=0.01)
    assert both.context["result"].speedup > alone.speedup
    assert prose(both.context["result"].next_limit) in both.text


@pytest.mark.parametrize(
    "query", [{"cause": "gremlins"}, {"kernel": "unknown", "times": 2}, {"kernel": "k", "times": 0}, {"kernel": "k"}]
)
def test_a_bad_what_if_is_explained(get, query):
    response = get("what_if", **query)
    assert response.context["result"] is None
    assert "notice error" in response.text


def test_a_kernel_cannot_have_two_speeds(get, report):
    assert "Choose each kernel once." in get("what_if", kernel=[report.hotspots[0].id] * 2, times=[2, 3]).text


def test_only_backticked_spans_become_markup():
    assert prose("<i> `a<b>` `") == f"{escape('<i>')} <code>a&lt;b&gt;</code> `"

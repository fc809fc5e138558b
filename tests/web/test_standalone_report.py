"""`kernelscope analyze --html`, opened from disk in Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from kernelscope_analysis import analyze
from kernelscope_web.runs.hotspot_table import FIRST_ROWS, HotspotTable
from kernelscope_web.standalone import page as standalone
from tests.analysis.machine import Machine
from tests.analysis.readers.samples import SAMPLES, SECRET
from tests.web.processes import PATIENCE_SECONDS
from tests.web.recordings import BLOCK_COUNTERS, BLOCK_TIMELINE, HEALTHY, STACKS_AND_MEMORY
from tests.web.test_browser import browser  # noqa: F401

expect.set_options(timeout=PATIENCE_SECONDS * 1000)
MARKUP = "</template></script><img src=x onerror=alert(1)>{{7}}"


@contextmanager
def opened(browser, file):  # noqa: F811
    """An error in the console, or a request for anything but the file, fails the test."""
    with browser.new_context(offline=True) as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text[:300]))
        page.on("request", lambda sent: sent.url.startswith((file.as_uri(), "blob:")) or problems.append(sent.url))
        page.goto(file.as_uri())
        yield page
    assert problems == []


def write_report(processes, *inputs):
    done = processes.run("analyze", *inputs, "--html", "report.html", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return processes.folder / "report.html", json.loads(done.stdout)


def assert_nothing_is_dead(text):
    targets = {"#top", *(f"#{name}" for name in re.findall(r' id="([^"]+)"', text))}
    targets |= {f"?tab={slug}" for slug in re.findall(r'<template id="panel-([^"]+)"', text)}
    targets |= {f"?tab=findings{target}" for target in targets if target.startswith("#finding-")}
    links = set(re.findall(r'(?:href|src|action)="(?!data:)([^"]*)"', text))
    assert links
    assert links <= targets
    assert not re.search(r"hx-(get|post)|method=", text)


@pytest.mark.wheel
def test_it_needs_no_data_folder_or_settings(processes):
    processes.env |= {"KERNELSCOPE_DATA_DIR": str(processes.folder / "data"), "DATABASE_URL": "nonsense"}
    file, report = write_report(processes, HEALTHY)
    assert [path.name for path in processes.folder.iterdir()] == [file.name]
    assert report["device"] in file.read_text()
    assert str(HEALTHY.parent) not in file.read_text()


@pytest.mark.parametrize("sample", ["kineto", "nsys_summary", "ncu_raw", "rocprof_counters"])
def test_every_link_leads_somewhere_in_the_file(tmp_path, sample):
    (tmp_path / "upload").write_bytes(SAMPLES[sample])
    text = standalone.render(analyze(tmp_path / "upload").report, ["upload"])
    assert_nothing_is_dead(text)
    assert SECRET not in text


def test_kernels_past_the_limit_keep_their_summary(monkeypatch):
    monkeypatch.setattr(standalone, "DETAILED_KERNELS", 2)
    report = analyze(STACKS_AND_MEMORY).report
    text = standalone.render(report, ["trace"])
    assert text.count("only for the first 2 hotspots") == len(report.hotspots) - 2
    assert_nothing_is_dead(text)


def test_findings_tabs_kernels_and_the_theme_work(browser, processes):  # noqa: F811
    file, report = write_report(processes, BLOCK_TIMELINE, BLOCK_COUNTERS)
    assert_nothing_is_dead(file.read_text())
    with opened(browser, file) as page:
        minor = report["minor_findings"][0]
        page.locator("#tab-findings").click()
        page.locator(".fold.line summary").first.click()
        expect(page.locator(f"#finding-{minor['cause']} pre")).to_have_text(minor["code"], use_inner_text=True)
        page.locator("#tab-roofline").click()
        expect(page.locator("#panel .point").first).to_be_visible()
        paper = page.locator("#panel .main-svg").first
        expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
        page.get_by_role("button", name="Switch between light and dark").click()
        expect(paper).not_to_have_css("background-color", "rgb(255, 255, 255)")

        for tab in page.locator(".tabs a").all():
            tab.click()
            expect(tab).to_have_attribute("aria-current", "true")
            expect(page.locator("#panel .chart:not(:has(.main-svg))")).to_have_count(0)
        expect(page.locator("#panel")).to_contain_text(BLOCK_COUNTERS.name)

        page.get_by_role("link", name="Counters", exact=True).click()
        page.locator("table.counters tbody td:last-child").first.click()
        measured = next(spot for spot in report["hotspots"] if spot["counters"])
        for _ in range(2):  # a kernel's address can be passed on
            expect(page.get_by_role("heading", level=1)).to_have_text(measured["short_name"])
            expect(page.locator("#kernel .main-svg").first).to_be_visible()
            page.reload()
        page.go_back()
        expect(page.locator("table.counters")).to_be_visible()


def test_the_table_is_filtered_grouped_and_sorted_as_on_the_server(browser, processes):  # noqa: F811
    file, _ = write_report(processes, STACKS_AND_MEMORY)
    report = analyze(STACKS_AND_MEMORY).report
    assert len(report.hotspots) > FIRST_ROWS
    with opened(browser, file) as page:

        def expect_rows(**query):
            names = [row.spot.short_name for row in HotspotTable(report, query).rows]
            assert names
            expect(page.locator(".hotspots td:first-child :is(summary, td > a)")).to_have_text(names)

        page.locator("#tab-hotspots").click()
        expect_rows()
        for order in ("-of_roof", "of_roof", ""):
            page.locator("#sort-of_roof").click()
            expect_rows(sort=order)
        page.get_by_role("link", name="Show all").click()
        expect_rows(rows="all")
        page.get_by_role("searchbox").fill("ATEN:: add")
        expect_rows(rows="all", q="aten:: add")
        page.get_by_label("Grouping").select_option("operator")
        page.get_by_label("Kind of work").select_option("elementwise")
        expect_rows(rows="all", q="aten:: add", group="operator", kind="elementwise")
        page.get_by_role("searchbox").fill("no such kernel")
        expect(page.get_by_text("Nothing matches this filter.")).to_be_visible()


def test_ranks_show_and_users_text_stays_text(browser, processes):  # noqa: F811
    job = processes.folder / "<img src=x>"
    job.mkdir()
    for rank in range(2):

        def step(machine, compute_us=4000 + 3000 * rank):
            with machine.range(MARKUP):
                machine.launch(MARKUP, compute_us)
            machine.launch("ncclDevKernel_AllReduce", 10_000 - compute_us)

        machine = Machine(device={"id": 0, "name": MARKUP}, distributedInfo={"rank": rank, "world_size": 2})
        machine.run(step).save(job / f"{rank}.json")
    file, report = write_report(processes, job)
    assert "<img src=x" not in file.read_text()
    with opened(browser, file) as page:
        expect(page.get_by_role("heading", level=1)).to_have_text(job.name)
        page.get_by_role("link", name="See ranks and collectives").click()
        expect(page.locator("table.ranks tbody tr")).to_have_count(2)
        spot = next(spot for spot in report["hotspots"] if spot["name"] == MARKUP)
        page.locator("#tab-hotspots").click()
        page.locator(f".hotspots a[href='#kernel-{spot['id']}']").click()
        expect(page.get_by_label("Full name")).to_have_text(MARKUP)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--html", "trace.json.gz"], "would be overwritten"),
        (["--html", "absent/report.html"], "there is no folder absent"),
        (["--html", "out", "--perfetto", "./out"], "need a file each"),
        (["--html", "/dev/full"], "No space left"),
    ],
)
def test_a_file_that_cannot_be_written_gets_one_message(processes, options, words):
    trace = shutil.copy(HEALTHY, processes.folder / "trace.json.gz")
    done = processes.run("analyze", trace.name, *options)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
    assert trace.read_bytes() == HEALTHY.read_bytes()

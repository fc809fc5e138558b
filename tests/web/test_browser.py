"""A user's walk through a real server, in Chromium."""

import gzip
import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.processes import PASSWORD, PATIENCE_SECONDS, Processes
from tests.web.recordings import (
    BLOCK_COUNTERS,
    BLOCK_TIMELINE,
    ELEMENTWISE,
    HEALTHY,
    KERNEL_COUNTERS,
    KERNEL_SOURCE,
    LAUNCH_BOUND,
    batch,
)

expect.set_options(timeout=PATIENCE_SECONDS * 1000)
# The headless shell is Chromium without its toolbar, which takes as much CPU time as the pages do.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
# Emulating a GPU is slow, and no page stays open for long enough to repay the optimizing compilers.
OPTIONS = ["--disable-gpu", "--disable-software-rasterizer", "--js-flags=--no-opt --no-maglev"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OPTIONS)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("server")) as processes:
        server = processes.serve("--workers", "1")
        server.create_account()
        yield server


@contextmanager
def watched_page(browser, server):
    """An error in the console, or a request to another host, fails the test."""
    with browser.new_context(base_url=server.url) as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(server.url) or problems.append(sent.url))
        yield page
    assert problems == []


@pytest.fixture
def page(browser, server, request):
    """Signed in, on a new project's page."""
    with watched_page(browser, server) as page:
        page.context.add_cookies(
            [{"name": each.name, "value": each.value, "url": server.url} for each in server.cookies]
        )
        page.goto(server.post("/projects/new/", name=request.node.name, team=1))
        yield page


def drop(page, files):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [[name, list(content)] for name, content in files.items()],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})


def drag_from_disk(page, *paths):
    """A drag as the desktop makes it, which is the only kind that can hold a folder."""
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})


def test_from_signing_in_to_a_new_project(browser, server):
    with watched_page(browser, server) as page:
        page.goto("/")
        page.get_by_label("Username").fill("owner")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="New project").click()
        page.get_by_label("Name").fill("Decoder")
        page.get_by_role("button", name="Create project").click()
        expect(page.get_by_text("No runs yet")).to_be_visible()
        page.wait_for_load_state()


def test_from_upload_to_report_to_kernel(page):
    page.get_by_label("Choose files").set_input_files(LAUNCH_BOUND)
    page.get_by_label("Step time").fill("2.584")
    page.get_by_role("button", name="Analyse").click()
    expect(page.locator(".headline")).to_contain_text("CUDA graphs")

    page.locator(".plan a").first.click()
    gain = page.locator(".finding .gain b").first.inner_text()
    page.get_by_role("checkbox").first.check()
    expect(page.locator("output")).to_contain_text(gain)

    page.locator("#tab-hotspots").click()
    page.get_by_label("Kind of work").select_option("norm")
    expect(page.locator(".hotspots tbody")).not_to_contain_text("Matrix multiply")
    page.get_by_role("link", name="Calls", exact=True).click()
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Calls")
    expect(page.locator(".hotspots tbody")).not_to_contain_text("Matrix multiply")

    page.get_by_role("link", name="Launch queue", exact=True).click()
    expect(page.locator("#view .chart")).to_contain_text("Queue depth")
    page.get_by_role("link", name="Roofline", exact=True).click()
    expect(page.locator("#view .chart")).to_contain_text("Arithmetic intensity")
    page.locator(".scatterlayer .point").first.click(force=True)
    expect(page).to_have_url(re.compile("/kernels/"))
    expect(page.locator(".chart").first).to_contain_text("Duration (µs)")


def test_a_second_choice_adds_to_the_first_and_the_runs_make_a_sweep(page):
    drop(page, {"bs1.json.gz": batch(1).read_bytes(), "empty.json": b""})
    for _ in range(2):
        page.get_by_label("Choose files").set_input_files([batch(size) for size in (2, 4, 8)])
    expect(page.locator("#upload")).to_contain_text("5 files")
    page.get_by_role("button", name="Analyse each").click()
    expect(page.get_by_text("Left out 1 file that is not a profile: empty.json")).to_be_visible()
    expect(page.get_by_role("row", name="Host-bound")).to_have_count(4)

    page.get_by_role("link", name="New sweep").click()
    page.get_by_role("button", name="Tick the 3 runs named “batchN”").click()
    expect(page.get_by_label("Value of batch004")).to_have_value("4")
    page.get_by_label("Value of batch008").fill("9")
    page.get_by_role("checkbox", name="bs1").check()
    expect(page.get_by_label("Value of bs1")).to_have_value("1")
    page.get_by_role("button", name="Create sweep").click()
    expect(page.locator("#sweep td:first-child")).to_have_text(["1", "2", "4", "9"])


def test_a_folder_is_one_run_that_keeps_its_paths(page, tmp_path):
    (tmp_path / "job/rank0").mkdir(parents=True)
    (tmp_path / "job/.DS_Store").write_text("clutter")
    shutil.copy(HEALTHY, tmp_path / "job/rank0/trace.json.gz")
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "job")
    page.get_by_role("button", name="Analyse").click()
    page.get_by_role("link", name="Input", exact=True).click()
    expect(page.locator("#view .files a")).to_have_text(["job/rank0/trace.json.gz"])


def test_a_dragged_folder_is_read_to_its_last_file(page, tmp_path):
    (tmp_path / "job/logs").mkdir(parents=True)
    (tmp_path / "job/.DS_Store").write_text("clutter")
    for number in range(120):  # Chromium lists a hundred at a time
        (tmp_path / f"job/logs/{number}.log").write_text("Started")
    for recording in (BLOCK_TIMELINE, BLOCK_COUNTERS):
        shutil.copy(recording, tmp_path / "job")
    drag_from_disk(page, tmp_path / "job")
    expect(page.locator("#upload")).to_contain_text("122 files")
    page.get_by_role("button", name="Analyse").click()
    page.get_by_role("link", name="Counters", exact=True).click()
    expect(page.locator("#view")).to_contain_text("measured 5 of 5 kernels")
    expect(page.locator("h1")).to_have_text("job")


def test_counters_join_a_run_later_and_leave_it_again(page):
    drag_from_disk(page, BLOCK_TIMELINE)
    page.get_by_role("button", name="Analyse").click()
    page.get_by_role("link", name="Input", exact=True).click()
    page.get_by_role("link", name="Add or remove files").click()
    page.wait_for_url("**/files/")
    drag_from_disk(page, BLOCK_COUNTERS)
    page.get_by_role("button", name="Add and analyse").click()
    page.wait_for_url(re.compile(r"/runs/[^/]+/$"))
    run_url = page.url
    page.goto(f"{run_url}?tab=counters")
    page.locator(".counters tbody a").first.click()
    expect(page.locator(".chart").first).to_contain_text("BF16 tensor")

    page.goto(f"{run_url}files/")
    page.get_by_role("button", name="Remove raw.csv.xz").click()
    page.wait_for_url(run_url)
    page.goto(f"{run_url}?tab=input")
    expect(page.locator("#view")).to_contain_text("There are no hardware counters")


def test_a_kernels_counters_fit_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("Choose files").set_input_files([KERNEL_COUNTERS, KERNEL_SOURCE])
    page.get_by_label("Parts of one run").check()
    page.get_by_role("button", name="Analyse").click()
    page.locator("#tab-counters").click()
    page.locator(".counters").get_by_role("row", name="Bank conflicts").click()
    expect(page.locator(".hot-lines")).to_contain_text("kernel_cases.cu")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_oversized_file_is_refused_before_it_is_sent(page, tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(21 * 10**9)
    page.get_by_label("Choose files").set_input_files(tmp_path / "huge.json")
    expect(page.get_by_role("alert")).to_contain_text("This is 21.0 GB, and the limit is 20.0 GB.")
    expect(page.get_by_role("button", name="Analyse")).to_be_disabled()


def test_names_stay_text_in_pages_and_charts(page):
    markup = "<a href='/x'><i>k</i></a>"
    trace = json.loads(gzip.decompress(ELEMENTWISE.read_bytes()))
    for event in trace["traceEvents"]:
        if event.get("cat") == "kernel":
            event["name"] = markup
    drop(page, {"<i>run.json.gz": gzip.compress(json.dumps(trace).encode())})
    page.get_by_role("button", name="Analyse").click()

    page.locator("#tab-roofline").click()
    expect(page.locator(".chart .annotation").first).to_be_visible()
    expect(page.locator("h1")).to_have_text("<i>run")
    expect(page.locator("main i, .chart a")).to_have_count(0)
    page.locator("#tab-hotspots").click()
    page.locator(".hotspots tbody a").first.click()
    expect(page.get_by_label("Full name")).to_have_text(markup)


def test_long_names_do_not_widen_a_page(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Description").fill("D" * 300)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.wait_for_load_state()
    project = page.url
    trace = gzip.decompress(ELEMENTWISE.read_bytes()).replace(b"NVIDIA H200", b"G" * 300)
    drop(page, {"N" * 200: gzip.compress(trace)})
    page.get_by_role("button", name="Analyse").click()
    expect(page.locator(".headline")).to_be_visible()

    for url in (f"{page.url}?tab=input", f"{page.url}?tab=steps", project, f"{project}sweeps/new/"):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url


def test_a_double_click_sends_a_form_once(page):
    page.get_by_role("link", name="Settings").click()
    page.wait_for_load_state()
    sent = page.evaluate(
        """() => {
            let sent = 0;
            addEventListener("submit", (event) => (sent += !event.defaultPrevented));
            for (const click of [1, 2]) document.querySelector("main .primary").click();
            return sent;
        }"""
    )
    assert sent == 1


def test_the_report_fits_a_phone_and_its_charts_follow_the_theme(page):
    page.set_viewport_size({"width": 360, "height": 740})
    drop(page, {"trace.json.gz": ELEMENTWISE.read_bytes()})
    page.get_by_role("button", name="Analyse").click()
    page.locator("#tab-roofline").click()
    chart = page.locator(".chart .main-svg").first
    expect(chart).to_have_css("background-color", "rgb(255, 255, 255)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_role("button", name="Switch between light and dark").click()
    expect(chart).not_to_have_css("background-color", "rgb(255, 255, 255)")

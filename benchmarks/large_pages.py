"""The largest inputs through a browser's upload, the worker and every page. Exits 1 on an error, or at 1.5 GB.

Usage: large_pages.py [--only NAME]... [--inputs FOLDER] [--screenshots FOLDER]. Needs Linux and Chromium.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from django.conf import settings
from large_inputs import LARGER, made
from playwright.sync_api import Browser, Page, Request, sync_playwright

sys.path.append(str(Path(__file__).parents[1]))
from tests.web.processes import PASSWORD, Processes

MAX_MB = 1500
PATIENCE_MS = 1_800_000


@contextmanager
def watching_memory(server: psutil.Process) -> Iterator[dict[int, float]]:
    """Each process's own high-water mark in MB, as the kernel keeps it."""
    peaks, done = dict[int, float](), threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            for process in (server, *server.children(recursive=True)):
                with suppress(OSError):
                    if mark := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                        peaks[process.pid] = int(mark[1]) * 1024 / 1e6

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def upload(page: Page, folder: Path) -> None:
    page.goto("/")
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="New project").click()
    page.get_by_label("Name").fill(folder.name)
    page.get_by_role("button", name="Create project").click()
    page.wait_for_url(re.compile(r"/projects/\d"))
    files = sorted(folder.iterdir())
    page.get_by_label("Choose files").set_input_files(files)
    if len(files) > 1:
        page.get_by_label("Parts of one run").check()
    began = time.perf_counter()
    page.get_by_role("button", name="Analyse").click()
    page.wait_for_url(re.compile("/runs/"))
    uploaded = time.perf_counter()
    page.locator(".headline").wait_for()
    print(f"  upload {uploaded - began:.0f} s, then {time.perf_counter() - uploaded:.0f} s to the report")


def visit_every_page(page: Page, screenshots: Path | None) -> None:
    def settle(name: str) -> None:
        page.wait_for_load_state("networkidle")
        if screenshots:
            page.screenshot(path=screenshots / f"{name}.png", full_page=True)

    run = page.url.partition("?")[0]
    page.goto(run)
    for link in page.locator("#view nav.tabs a").evaluate_all("links => links.map(link => link.href)"):
        page.goto(link)
        settle(re.sub(r".*tab=(\w+).*", r"\1", link))
        if page.locator("#view canvas").count():
            move_through_timeline(page)
            settle("timeline-zoomed-out")
        if (fixes := page.locator(".what-if").get_by_role("checkbox")).count():
            with page.expect_response(re.compile("what-if")):
                fixes.first.check()
    page.goto(f"{run}?tab=hotspots")
    page.locator(".hotspots tbody a").first.click()
    settle("kernel")
    for download in ("report.json", "hotspots.csv"):
        page.evaluate("url => fetch(url).then(response => response.blob())", run + download)


def move_through_timeline(page: Page) -> None:
    page.get_by_role("application", name="Timeline").focus()
    for key in "wwwwdddd" + "s" * 32:
        page.keyboard.press(key)
        page.wait_for_timeout(250)


def passes(browser: Browser, folder: Path, screenshots: Path | None) -> bool:
    print(folder.name, flush=True)
    problems, times = list[object](), defaultdict[str, list[float]](list)

    def timed(request: Request) -> None:
        if request.method == "GET" and "/runs/" in request.url and "progress" not in request.url:
            times["timeline window" if "/window/" in request.url else "page"].append(request.timing["responseEnd"])

    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        server = processes.serve("--workers", "1", from_scratch=True)
        server.create_account()
        with (
            watching_memory(psutil.Process(server.process.pid)) as peaks,
            browser.new_context(base_url=server.url) as context,
        ):
            page = context.new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", problems.append)
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            upload(page, folder)
            page.on("requestfinished", timed)
            visit_every_page(page, screenshots)
    for kind, taken in times.items():
        print(f"  a {kind}: median {statistics.median(taken):.0f} ms, slowest {max(taken):.0f} ms, of {len(taken)}")
    web_mb = peaks.pop(server.process.pid)
    print(f"  peak memory: worker {max(peaks.values()):,.0f} MB, web server {web_mb:,.0f} MB")
    print(f"  errors: {problems or 'none'}")
    return not problems and max(web_mb, *peaks.values()) < MAX_MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=LARGER.values())
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    settings.configure()  # for the forms that Processes posts
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        results = [
            passes(
                browser,
                made(name, arguments.inputs or Path(scratch)),
                arguments.screenshots and arguments.screenshots / name,
            )
            for name in arguments.only or LARGER.values()
        ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

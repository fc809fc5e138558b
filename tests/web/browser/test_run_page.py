"""The run page's address holds what the user chose, and its timeline is reached from every hotspot."""

import re

from playwright.sync_api import expect

from kernelscope_web.runs import storage
from tests.web.browser.tab import LAPTOP
from tests.web.recordings import STACKS_AND_MEMORY


def test_back_reload_and_a_pasted_link_keep_the_tab_the_filter_and_the_what_if(tab, run_of):
    page = tab.page
    page.goto(f"{run_of(STACKS_AND_MEMORY).get_absolute_url()}?tab=findings")
    page.get_by_role("checkbox").first.check()
    page.get_by_label("Kernel", exact=True).select_option(index=1)
    expect(page).to_have_url(re.compile("cause=.*kernel=.*times=2"))
    prediction = page.locator("output .stats").text_content()

    page.locator("#tab-hotspots").click()
    page.get_by_label("Kind of work").select_option("norm")
    expect(page).to_have_url(re.compile("kind=norm"))
    page.locator("#tab-steps").click()
    expect(page.locator("#view")).to_contain_text("Replay error")
    page.go_back()
    expect(page.get_by_label("Kind of work")).to_have_value("norm")

    page.goto(page.url)
    expect(page.locator(".hotspots tbody")).not_to_contain_text("Matrix multiply")
    page.locator("#tab-findings").click()
    expect(page.get_by_role("checkbox").first).to_be_checked()
    expect(page.locator("output .stats")).to_have_text(prediction)


def test_a_hotspot_with_a_cut_name_is_shown_in_the_timeline_with_its_operator_and_module(tab, run_of):
    run, page = run_of(STACKS_AND_MEMORY), tab.page
    spot = next(spot for spot in storage.read_report(run).hotspots if "…" in spot.short_name)
    page.set_viewport_size(LAPTOP)
    page.goto(f"{run.get_absolute_url()}?tab=hotspots")
    page.get_by_label(f"Show {spot.short_name} in the timeline", exact=True).click()
    expect(page.locator("run-timeline [role=status]")).to_have_text(f"{spot.calls} matches")
    for text in (spot.operator, spot.callers[0].module):
        expect(page.locator(".timeline-event").get_by_text(text, exact=True)).to_be_in_viewport(ratio=1)

    # A search unfolds the Python frames when its match is one of them.
    expect(frames := page.get_by_label("Python frames")).not_to_be_checked()
    page.get_by_role("searchbox").fill("_call_impl")
    page.keyboard.press("Enter")
    expect(frames).to_be_checked()
    expect(page.locator(".timeline-event")).to_contain_text("Python frames of host thread")

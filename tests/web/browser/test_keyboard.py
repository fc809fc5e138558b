"""The main tasks, done with no mouse."""

from playwright.sync_api import expect

from kernelscope_web.runs.models import Run
from tests.web.browser.tab import PHONE
from tests.web.recordings import ELEMENTWISE

# A file input is hidden, so its label wears the ring.
FOCUS = """() => {
    const shown = document.activeElement.closest(".dropzone label") ?? document.activeElement;
    const { outlineStyle, outlineWidth } = getComputedStyle(shown);
    const { width, top, bottom } = shown.getBoundingClientRect();
    const hasRing = outlineStyle !== "none" && parseFloat(outlineWidth) >= 2;
    const isSeen = hasRing && width > 1 && bottom > 0 && top < innerHeight;
    return { isSeen, html: shown.outerHTML.slice(0, 200), hasLeft: shown === document.body };
}"""


def tab_to(page, target):
    """Every stop on the way must show that it has the focus."""
    element = target.element_handle()
    while not element.evaluate("element => element === document.activeElement"):
        page.keyboard.press("Tab")
        focus = page.evaluate(FOCUS)
        assert not focus["hasLeft"], "Tab never reaches it"
        assert focus["isSeen"], focus["html"]


def test_the_skip_link_and_an_upload(tab, project):
    page = tab.page
    page.goto(project.get_absolute_url())
    tab_to(page, page.get_by_role("link", name="Skip to the content"))
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main a").first).to_be_focused()

    with page.expect_file_chooser() as chooser:
        tab_to(page, page.get_by_label("Choose files"))
        page.keyboard.press("Space")
    chooser.value.set_files(ELEMENTWISE)
    expect(page.get_by_role("button", name="Analyse")).to_be_focused()
    page.keyboard.press("Enter")
    page.wait_for_url("**/runs/**")
    assert Run.objects.get().files.get().size == ELEMENTWISE.stat().st_size


def test_a_report_from_top_to_bottom(tab, analyzed_run):
    page, press = tab.page, tab.page.keyboard.press
    page.goto(analyzed_run().get_absolute_url())

    export, as_csv = page.locator("summary", has_text="Export"), page.get_by_role("link", name="Hotspots as CSV")
    tab_to(page, export)
    press("Enter")
    tab_to(page, as_csv)
    press("Escape")
    expect(as_csv).to_be_hidden()
    expect(export).to_be_focused()
    press("Enter")
    tab_to(page, page.get_by_role("link", name="Compare"))
    expect(as_csv).to_be_hidden()

    tab_to(page, page.locator(".term").first)
    expect(page.locator("body > .tooltip")).to_be_visible()

    page.locator("#tab-overview").focus()
    tab_to(page, page.locator("#tab-findings"))
    press("Enter")
    expect(page.locator("#tab-findings[aria-current]")).to_be_focused()
    tab_to(page, page.get_by_role("checkbox").first)
    press("Space")
    expect(page.locator("output")).to_contain_text("New step")

    page.locator("#tab-overview").focus()
    tab_to(page, page.locator("#tab-hotspots"))
    press("Enter")
    expect(page.locator("#tab-hotspots[aria-current]")).to_be_focused()
    tab_to(page, page.locator("#sort-calls"))
    press("Enter")
    expect(page.locator("th[aria-sort=descending] a")).to_be_focused()

    page.locator("#tab-overview").focus()
    tab_to(page, page.locator("#tab-timeline"))
    press("Enter")
    expect(page.locator("#tab-timeline[aria-current]")).to_be_focused()
    timeline = page.get_by_role("application")
    expect(timeline).to_have_attribute("aria-busy", "false")
    tab_to(page, timeline)
    press("ArrowRight")
    expect(page.locator(".timeline-event")).to_be_visible()
    tab.audit_as_it_is("#view")
    tab_to(page, page.get_by_role("link", name="Download for Perfetto"))

    page.reload()
    expect(timeline).to_be_visible()


def test_menus_open_inside_a_phones_screen(tab, analyzed_run):
    tab.page.set_viewport_size(PHONE)
    tab.page.goto(analyzed_run().get_absolute_url())
    expect(menus := tab.page.locator(".menu")).to_have_count(3)
    for menu in menus.all():
        menu.locator("summary").press("Enter")
        expect(menu.locator("div")).to_be_in_viewport(ratio=1)

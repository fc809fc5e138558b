from playwright.sync_api import expect

from tests.web.recordings import RECORDINGS
from tests.web.test_browser import browser, page, server  # noqa: F401

# How many pixels of the canvas have the colour of a kind of work.
PIXELS = """work => {
    const swatch = document.querySelector(`run-timeline .legend [data-work="${work}"]`);
    if (!swatch) return 0;
    const colour = getComputedStyle(swatch).backgroundColor.match(/\\d+/g).map(Number);
    const canvas = document.querySelector("canvas");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, at) => at % 4 === 0 && colour.every((part, i) => data[at + i] === part)).length;
}"""


def test_a_finding_leads_into_the_timeline_which_answers_mouse_and_keys(page, server):  # noqa: F811
    run = server.upload(RECORDINGS / "cases/layer_syncs/before.pt.trace.json.gz")
    server.report(run)
    page.goto(f"{run}?tab=findings")
    page.locator("#finding-host_sync").get_by_role("link", name="Show in the timeline").click()
    timeline, chosen = page.locator("run-timeline"), page.locator(".timeline-event")
    expect(timeline.get_by_label("Highlight")).to_have_value("host_sync")
    page.wait_for_function(f"() => ({PIXELS})('idle_sync') > 100")
    page.get_by_label("Switch between light and dark").click()
    page.wait_for_function(f"() => ({PIXELS})('idle_sync') > 100")

    page.get_by_role("link", name="Steps", exact=True).click()
    page.get_by_role("link", name="Timeline", exact=True).click()
    expect(timeline.get_by_role("application")).to_have_attribute("aria-busy", "false")
    canvas = timeline.locator("canvas")
    canvas.hover(position={"x": 500, "y": 35})
    expect(timeline.locator(".tooltip")).to_contain_text("Steady step")
    canvas.click(position={"x": 500, "y": 35})
    expect(chosen).to_contain_text("Steady step")

    timeline.get_by_role("searchbox").fill("elementwise_kernel")
    page.keyboard.press("Enter")
    expect(chosen).to_contain_text("Launched by cudaLaunchKernel")
    first = chosen.text_content()
    timeline.get_by_label("Next match").click()
    expect(chosen).not_to_have_text(first)
    timeline.get_by_label("Previous match").click()
    expect(chosen).to_have_text(first)

    timeline.get_by_role("application").press("l")
    expect(chosen).to_contain_text("Runtime call")
    with page.expect_response(lambda response: "timeline/window" in response.url):
        timeline.get_by_role("application").press("f")
    page.keyboard.press("ArrowUp")
    expect(chosen).to_contain_text("Operator")

    page.set_viewport_size({"width": 390, "height": 800})
    expect(canvas).to_have_js_property("width", canvas.evaluate("canvas => canvas.clientWidth"))
    assert timeline.evaluate("element => element.scrollWidth <= element.clientWidth")

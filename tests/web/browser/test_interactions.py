from playwright.sync_api import expect


def test_hovering_and_zooming_break_no_policy(tab, analyzed_run):
    page = tab.page
    page.goto(f"{analyzed_run().get_absolute_url()}?tab=roofline")
    page.locator(".chart").scroll_into_view_if_needed()
    page.locator(".scatterlayer .point").first.hover(force=True)
    expect(page.locator(".hovertext tspan[style]").first).to_have_css("font-weight", "700")

    ticks = page.locator(".xaxislayer-above").text_content()
    area = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 20, area["y"] + 20)
    page.mouse.down()
    page.mouse.move(area["x"] + 200, area["y"] + 200, steps=3)
    page.mouse.up()
    expect(page.locator(".xaxislayer-above")).not_to_have_text(ticks)


def test_a_chart_that_cannot_load_says_so(tab, analyzed_run):
    tab.page.route("**/plotly.min.js", lambda route: route.abort())
    tab.page.goto(f"{analyzed_run().get_absolute_url()}?tab=roofline")
    expect(tab.page.locator(".chart.failed")).to_be_visible()
    assert "Failed to load resource" in tab.problems.pop()


def test_typing_faster_than_the_server_answers_ends_on_the_last_word(tab, analyzed_run):
    page, held = tab.page, []
    page.goto(f"{analyzed_run().get_absolute_url()}?tab=hotspots")
    page.route("**/parts/hotspots/*", lambda route: held.append(route), times=1)
    with page.expect_request("**/parts/hotspots/*"):
        page.get_by_role("searchbox").fill("no such kernel")
    page.get_by_role("searchbox").fill("tanh")
    page.keyboard.press("Enter")
    held.pop().continue_()
    expect(page.locator(".hotspots tbody tr")).to_have_count(1)

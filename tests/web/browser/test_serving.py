from playwright.sync_api import expect

from tests.analysis.serving.server import Server, decodes


def test_a_kind_of_step_stays_chosen_in_its_hotspots_and_tabs(tab, run_of, tmp_path):
    machine = Server(sorts=True).run(*decodes(8), (8, 4096), *decodes(9, 30))
    run, page = run_of(machine.save(tmp_path / "trace.json")), tab.page
    tab.audit(run.get_absolute_url())
    expect(page.locator("#serving .chart .point")).to_have_count(36)

    page.get_by_label("Kinds of step").get_by_role("link", name="Mixed").first.click()
    page.get_by_role("link", name="Steps", exact=True).click()
    expect(page.locator("#view")).to_contain_text("1 mixed step of 4,104 tokens")
    page.reload()
    page.locator("#tab-overview").click()
    expect(page.locator(".headline")).to_contain_text("A mixed step takes")

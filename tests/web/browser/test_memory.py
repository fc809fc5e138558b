from playwright.sync_api import expect

from tests.analysis.memory.snapshots import OUT_OF_MEMORY


def test_a_run_that_is_out_of_memory_opens_on_its_stacked_chart(tab, run_of):
    tab.audit(run_of(OUT_OF_MEMORY).get_absolute_url())
    expect(tab.page.locator(".chart .legendtext").filter(has_text="Activations")).to_be_visible()
    expect(tab.page.locator("#memory-recomputation")).to_contain_text("Fits")

from playwright.sync_api import expect

from tests.analysis.memory.snapshots import OUT_OF_MEMORY


def test_a_run_that_is_out_of_memory_says_what_fits_and_charts_the_peak(tab, run_of):
    address = run_of(OUT_OF_MEMORY).get_absolute_url()
    tab.audit(address)
    expect(tab.page.locator("#memory-recomputation")).to_contain_text("Fits")
    tab.audit(f"{address}?tab=memory")
    expect(tab.page.locator(".chart .legendtext").filter(has_text="Activations")).to_be_visible()

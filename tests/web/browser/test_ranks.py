from playwright.sync_api import expect

from tests.analysis.cluster import Cluster, gemm
from tests.web.timeline.test_in_a_browser import PIXELS


def test_the_straggler_stands_out_in_the_ranks_tab_and_on_the_common_timeline(tab, run_of, tmp_path):
    def step(rank):
        gemm(rank, 6000 if rank.rank == 18 else 2000)
        yield from rank.collective("allreduce", 200)

    run, page = run_of(Cluster(20, step, count=3).save(tmp_path / "job")), tab.page
    page.goto(f"{run.get_absolute_url()}?tab=ranks")
    expect(page.locator(".chart .heatmaplayer image")).to_be_visible()
    expect(page.locator(".chart .annotation-text")).to_have_text("Rank 18")
    expect(page.locator("table.ranks tbody tr").first).to_contain_text("18 Straggler")
    expect(page.get_by_text("The other 4 ranks")).to_be_visible()

    page.get_by_role("link", name="Timeline", exact=True).click()
    page.get_by_label("Rank", exact=True).select_option(label="16 ranks on one clock")
    expect(page.locator("run-timeline .legend")).to_contain_text("Waiting for another rank")
    page.wait_for_function(f"() => ({PIXELS})('idle_sync') > 100")

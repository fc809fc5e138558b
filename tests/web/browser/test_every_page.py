"""Every kind of page passes axe-core, fits a phone, and leaves the console clean under the security policy."""

import msgspec
import pytest
from django.urls import reverse

from kernelscope.evaluation.result import Check, Stage, Timing
from kernelscope.trials.result import FixAttempt, Optimization
from kernelscope.tuning.parameters import Tunable
from kernelscope.tuning.result import Point, Tuning
from kernelscope_web.accounts import resets
from kernelscope_web.runs import storage
from kernelscope_web.runs.panels import TABS
from kernelscope_web.sign_in import setup
from kernelscope_web.submissions.models import Submission
from kernelscope_web.teams.models import Role
from tests.analysis.machine import Machine
from tests.web.access.test_every_route import PAGES, patterns
from tests.web.accounts.people import link_in
from tests.web.recordings import KERNEL_COUNTERS, KERNEL_SOURCE, STACKS_AND_MEMORY, batch
from tests.web.submissions.helpers import example, passed
from tests.web.trials.helpers import BUTTONS_FIX, answer, trial


# The fixture's test alert fails in a way of its own beside Playwright's event loop, and any failure will do.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_the_page_of_every_route(tab, member, ids):
    """A new route is checked without being named here."""
    audited = set()
    for name, pattern in patterns():
        if name in PAGES and name not in audited:
            url = reverse(name, kwargs=ids(name, pattern.regex.groupindex)) if name != "sign_in:setup" else None
            response = url and member.get(url)
            if response and response.status_code == 200 and b"<!doctype html>" in response.getvalue():
                tab.audit(url)
                audited.add(name)
    assert {"home", "runs:kernel", "history:verdict", "alerts:delivery", "api:openapi-view"} < audited


def test_a_route_in_the_api_docs(tab):
    tab.page.goto("/api/v1/docs")
    tab.page.locator(".opblock-tag").first.click()
    tab.page.locator(".opblock-summary-control").first.click()
    tab.page.get_by_role("button", name="Try it out").click()
    tab.audit_as_it_is()


def test_each_tab_of_a_report(tab, run_of):
    run = run_of(STACKS_AND_MEMORY)
    tab.page.goto(run.get_absolute_url())
    for each in TABS:
        if each.applies(storage.read_report(run)):
            tab.page.locator(f"#tab-{each.slug}").click()
            tab.page.wait_for_selector(f"#tab-{each.slug}[aria-current]")
            tab.audit_as_it_is("#view")


def test_counters_and_ranks(tab, run_of, tmp_path):
    counters = run_of(KERNEL_COUNTERS, KERNEL_SOURCE)
    spot = next(spot for spot in storage.read_report(counters).hotspots if "bank_conflicts" in spot.causes)
    all_reduce = {"Collective name": "allreduce", "In msg nelems": 25_000_000, "dtype": "Float", "Group size": 2}
    for rank, compute_us in enumerate([4000, 9000]):

        def step(machine, compute_us=compute_us):
            machine.launch("gemm", compute_us)
            machine.launch("ncclDevKernel_AllReduce", 10_000 - compute_us, **all_reduce)

        Machine(distributedInfo={"rank": rank, "world_size": 2}).run(step).save(tmp_path / f"{rank}.json")
    ranks = run_of(tmp_path / "0.json", tmp_path / "1.json")
    tab.audit(counters.get_absolute_url(), reverse("runs:kernel", args=[counters.pk, spot.id]))
    tab.audit(f"{ranks.share_links.create().get_absolute_url()}?tab=ranks")


def test_a_sweep_and_a_comparison(tab, project, analyzed_run):
    sweep, runs = project.sweeps.create(name="Batches"), {size: analyzed_run(batch(size)) for size in (16, 64)}
    for size, run in runs.items():
        sweep.points.create(run=run, value=size)
    tab.audit(sweep.get_absolute_url(), f"/compare/?baseline={runs[16].pk}&run={runs[64].pk}")


def test_what_submissions_end_in(tab, member, submit, connect, finish):
    worker, tiles = connect(), example("cpu_tiles")
    model = submit()
    worker.finish(worker.claim())
    run = finish(Submission.objects.get(pk=model.pk).run)
    member.post(f"/runs/{run.pk}/findings/unfused_elementwise/try/")
    answer(worker, BUTTONS_FIX, 2.0)

    optimized = member.post(f"/runs/{run.pk}/optimize/", {"budget": 20}).url
    attempts = [
        trial("tf32", 2.0, FixAttempt, kept=True, total_speedup=2.0),
        trial("pad_linear", None, FixAttempt, state="wrong"),
    ]
    figures = {"speedup": 2.0, "speedup_range": (1.9, 2.1), "step_ms_before": 4, "step_ms": 2, "seconds": 9}
    best = Optimization(device="cuda", mode="inference", attempts=attempts, fixes=["tf32"], script="x = 1", **figures)
    worker.finish(worker.claim(), result=best, bundles=[])

    tuned = submit(tiles, action="tune")
    timings = [
        Timing(contender=contender, mode="back_to_back", size="task", median_ms=ms, range_ms=(ms, ms), calls=9)
        for contender, ms in (("submission", 1), ("eager", 2))
    ]
    stages = [Stage(name="smoke", status="passed", checks=[Check(case="64 × 64", status="passed")])]
    evaluation = msgspec.structs.replace(passed(2), stages=stages, timings=timings)
    points = [Point(values={"ROWS": rows, "COLUMNS": 8}, speedup=rows / 4, ms=8 / rows) for rows in (2, 256)]
    search = {"parameters": Tunable(tiles["submission.py"]).parameters, "points": points, "values": points[1].values}
    tuning = Tuning(evaluation=evaluation, start_evaluation=passed(0.5), gain=4, **search)
    worker.finish(worker.claim(), evaluation, result=tuning, bundles=[])

    broken = submit()
    worker.finish(worker.claim(), error="RuntimeError: shapes cannot be multiplied")
    tab.audit(run.get_absolute_url(), optimized, tuned.get_absolute_url(), broken.get_absolute_url())


def test_empty_waiting_and_failed_pages(tab, project, queue_run, finish):
    in_project = [reverse(name, args=[project.pk]) for name in ("project", "submissions:list")]
    tab.audit(*in_project, reverse("alerts:list", args=[project.team_id]), "/", "/workers/")
    waiting, failed = queue_run(), finish(queue_run(b"Not a profile"))
    tab.audit(waiting.get_absolute_url(), failed.get_absolute_url(), project.get_absolute_url())
    tab.page.get_by_label("Choose files").set_input_files([KERNEL_COUNTERS, KERNEL_SOURCE])
    tab.audit_as_it_is()


def test_error_pages(tab, user, project, monkeypatch):
    tab.audit("/nowhere/", status=404)
    user.memberships.update(role=Role.VIEWER)
    tab.audit(reverse("projects:edit", args=[project.pk]), status=403)

    tab.page.context.clear_cookies(name="kernelscope_csrf")
    tab.page.locator("summary").click()
    tab.page.get_by_role("button", name="Sign out").click()
    tab.page.get_by_role("heading", name="The form has expired").wait_for()
    tab.audit_as_it_is()

    monkeypatch.setattr("kernelscope_web.projects.views.render", None)
    tab.audit("/projects/", status=500)


def test_pages_before_signing_in(visitor, member, user, project, live_server):
    invitation = member.post(reverse("teams:invite", args=[project.team_id]), {"role": "member"}).text
    for link, next_page in ((link_in(invitation), "/join/accept/"), (resets.link_for(user), "/reset/password/")):
        visitor.page.goto("/" + link.split("/", 3)[3])
        visitor.page.wait_for_url(live_server.url + next_page)
        visitor.audit_as_it_is()
    user.delete()
    visitor.audit(setup.link_path())
    visitor.page.locator("main form").evaluate("form => form.submit()")  # empty, past the browser's own checks
    visitor.page.wait_for_selector(".errorlist")
    visitor.audit_as_it_is()


def test_the_audit_notices_an_inline_script_and_faults_of_the_dark_phone(visitor):
    visitor.page.goto("/sign-in/")
    visitor.page.locator("h1").evaluate(
        """heading => {
            heading.after(Object.assign(document.createElement("script"), { text: "1" }));
            Object.assign(heading.style, { color: "light-dark(#000, #222)", width: "500px" });
        }"""
    )
    visitor.audit_as_it_is()
    for problem, sign in zip(visitor.problems, ["script-src", "color-contrast", "too wide"], strict=True):
        assert sign in problem
    visitor.problems.clear()


def test_the_audit_sees_the_end_of_a_change_of_theme(tab):
    tab.page.goto("/api/v1/docs")
    tab.page.locator(".opblock-tag").first.evaluate("tag => tag.style.transitionDuration = '1000s'")
    for _ in range(6):
        tab.audit_as_it_is()
    assert not tab.problems

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from msgspec.structs import replace

from kernelscope.trials.result import BatchPoint, BatchSweep, FixAttempt, Optimization
from kernelscope_analysis.formatting import speedup
from kernelscope_web.projects.models import Project
from kernelscope_web.runs import storage
from kernelscope_web.submissions.models import Kind, Submission, TrialRecord
from kernelscope_web.submissions.trials.offers import findings_of
from kernelscope_web.teams.models import Role, Team
from tests.web.submissions.helpers import KERNEL
from tests.web.trials.helpers import BUTTONS_FIX, CAUSE, answer, trial, words


def page(client, run):
    return words(client.get(run.get_absolute_url(), {"tab": "findings"}))


def test_a_trial_comes_back_on_the_card_with_the_fixed_runs_report(member, run, worker, finish):
    assert "Try it" in page(member, run)
    for _ in "twice":
        card = member.post(f"/runs/{run.pk}/findings/{CAUSE}/try/", headers={"HX-Request": "true"})
    assert "The trial is queued" in words(card)
    (queued,) = run.follow_ups.all()
    assert (queued.fix, queued.target, queued.benchmark) == (BUTTONS_FIX, "NVIDIA H100 PCIe", "")

    answer(worker, BUTTONS_FIX, 5.6)
    card = member.get(f"/runs/{run.pk}/findings/{CAUSE}/parts/trial/")
    assert f"Predicted {speedup(findings_of(run)[CAUSE].speedup)}, measured 5.6×, outputs match." in words(card)
    fixed = finish(Submission.objects.get(pk=queued.pk).run)
    assert (fixed.get_absolute_url() in card.text, "hx-trigger" in card.text) == (True, False)
    assert "Try it" not in page(member, fixed)  # its files are still the original's
    assert "measured 5.6×" in words(member.get(queued.get_absolute_url()))


def test_a_fix_that_no_finding_names_can_be_tried_from_the_optimize_page(member, run, worker):
    address = f"/runs/{run.pk}/optimize/"
    assert ("Channels-last" in words(member.get(address)), "Fused optimizer" in words(member.get(address))) == (
        True,
        False,
    )
    trial_page = member.post(address, {"fix": "channels_last"}).url
    answer(worker, "channels_last", 1.3)
    assert "Measured 1.30×, outputs match." in words(member.get(trial_page))


@pytest.mark.parametrize(("workers", "is_followed"), [(12, True), (200, False), (None, False)])
def test_a_stall_is_tried_and_judged_only_with_the_workers_and_cores_that_it_assumes(
    member, run, worker, tried, monkeypatch, workers, is_followed
):
    def with_stall(run):
        report = read_report(run)
        stall = replace(report.findings[0], cause="input_stall", loader_workers=workers, speedup=7)
        return replace(report, findings=[stall])

    read_report = storage.read_report
    monkeypatch.setattr(storage, "read_report", with_stall)
    Submission.objects.update(kind=Kind.SCRIPT)
    card = f"/runs/{run.pk}/findings/input_stall/parts/trial/"
    assert ("Try it" in words(member.get(card))) == is_followed

    tried(2.0, fix="loader_workers")
    assert ("Predicted 7.0×, measured 2.0×" in words(member.get(card))) == is_followed
    assert TrialRecord.objects.get().predicted_speedup == (7 if is_followed else None)


def test_a_trial_that_fails_says_why_as_text(member, run, tried, ask, worker):
    tried(state="wrong", reason="Output 0 is off by <b>3%</b>.")
    assert "Wrong results. Output 0 is off by &lt;b&gt;3%" in page(member, run)
    ask("trials", fix=BUTTONS_FIX)
    worker.finish(worker.claim(), error="The disk is full.")
    assert "The trial could not run. The disk is full." in page(member, run)


def test_only_who_may_submit_is_offered_a_trial_and_only_of_a_submitted_model(member, user, run, analyzed_run):
    uploaded = analyzed_run()
    assert "Try it" not in page(member, uploaded)
    assert member.post(f"/runs/{uploaded.pk}/findings/{CAUSE}/try/").status_code == 404
    assert member.get(f"/runs/{uploaded.pk}/optimize/").status_code == 404
    user.memberships.update(role=Role.MEMBER, may_submit=False)
    assert "Try it" not in page(member, run)
    assert member.post(f"/runs/{run.pk}/findings/{CAUSE}/try/").status_code == 403


def test_a_share_link_shows_neither_trials_nor_the_record(member, run, tried):
    tried(2.0)
    link = f"{run.share_links.create().get_absolute_url()}?tab=findings"
    for client in (member, Client()):
        assert not any(text in words(client.get(link)) for text in ("Try again", "record:", "outputs match"))


@pytest.mark.parametrize(
    ("what", "body", "message"),
    [
        ("trials", {"fix": "magic"}, "no such fix"),
        ("trials", {"fix": "fused_optimizer"}, "for a training step"),
        ("optimizations", {"budget": 10**6}, "budget"),
    ],
)
def test_what_cannot_be_tried_is_refused(ask, what, body, message):
    response = ask(what, **body)
    assert (response.status_code, message in response.json()["detail"]) == (422, True)


def test_any_run_of_the_team_cites_a_record_that_outlives_its_submissions(member, api, user, tried, analyzed_run):
    uploaded = analyzed_run()
    tried(1.5)
    with CaptureQueriesContext(connection) as few:
        assert "tried once on NVIDIA H100 PCIe: median 1.50×." in page(member, uploaded)
    queries = len(few)
    tried(1.9), tried(4.0), tried(state="failed"), tried(state="not_applicable"), tried(1.01, fix="tf32")
    Submission.objects.all().delete()
    with CaptureQueriesContext(connection) as many:
        assert "tried 4 times on NVIDIA H100 PCIe: median 1.90×, and 1 failed." in page(member, uploaded)
    assert len(many) == queries
    assert "3 of 5 trials made the step faster" in words(member.get(f"/teams/{uploaded.project.team_id}/trials/"))
    assert api.get("/api/v1/trials").json()["count"] == 6
    best = api.get("/api/v1/trial-tallies").json()["items"][0]
    assert best["prediction_error"] == pytest.approx(
        sorted(abs(findings_of(uploaded)[CAUSE].speedup / measured - 1) for measured in (1.5, 1.9, 4))[1]
    )

    other = Team.objects.create(name="Other")
    other.memberships.create(user=user, role=Role.ADMIN)
    assert "record:" not in page(member, analyzed_run(project=Project.objects.create(team=other, name="Theirs")))
    assert "No trials yet" in words(member.get(f"/teams/{other.pk}/trials/"))


def test_optimize_is_led_by_the_record_and_ends_on_its_attempts_and_script(member, api, run, worker, tried):
    tried(3.0), tried(state="failed", fix="cuda_graphs")
    address = member.post(f"/runs/{run.pk}/optimize/", {"budget": 20, "allow_numerics": "on"}).url
    lease = worker.claim()
    assert (lease["action"], lease["budget"], lease["allow_numerics"]) == ("optimize", 20, True)
    assert lease["past_gains"] == {BUTTONS_FIX: 3.0, "cuda_graphs": 1}

    attempts = [
        trial("tf32", 2.0, FixAttempt, kept=True, total_speedup=2.0),
        trial("pad_linear", None, FixAttempt, state="wrong"),
    ]
    attempts[:0] = [trial(BUTTONS_FIX, 0.9, FixAttempt, is_baseline=is_baseline) for is_baseline in (True, False)]
    figures = {"speedup": 2.0, "speedup_range": (1.9, 2.1), "step_ms_before": 4, "step_ms": 2, "seconds": 9}
    result = Optimization(device="cuda", mode="inference", attempts=attempts, fixes=["tf32"], script="x = 1", **figures)
    worker.finish(lease, result=result, bundles=[])
    assert "The step is 2.0× faster with TF32" in words(member.get(address))
    assert member.get(f"{address}optimized.py").text == "x = 1"
    assert [one["fix"] for one in api.get("/api/v1/trials").json()["items"][:-2]] == ["pad_linear", "tf32", BUTTONS_FIX]


def test_a_gain_too_small_for_optimize_to_keep_is_no_faster_in_the_record(api, tried):
    tried(1.01, speedup_range=(1.005, 1.015)), tried(1.03, speedup_range=(1.02, 1.04))
    assert [one["is_faster"] for one in api.get("/api/v1/trials").json()["items"]] == [True, False]


def test_a_batch_sweep_ends_as_a_sweep_of_the_sizes_that_ran(member, submit, worker, shown):
    points = [BatchPoint(batch_size=size, bundle=f"{size}.json.gz") for size in (1, 8)]
    points += [BatchPoint(batch_size=64, reason="Out of memory.")]
    submission, short = (submit(action="sweep", batch_sizes="64, 1 8") for _ in range(2))
    result = BatchSweep(device="cuda", mode="inference", points=points)
    for bundles in (["1.json.gz", "8.json.gz"], ["1.json.gz"]):
        lease = worker.claim()
        assert lease["batch_sizes"] == [1, 8, 64]
        worker.finish(lease, result=result, bundles=bundles)
    submission.refresh_from_db()
    assert [point.value for point in submission.sweep.points.all()] == [1, 8]
    assert "Batch size 64 is left out. Out of memory." in words(member.get(submission.get_absolute_url()))
    assert "needs two batch sizes" in shown(short)["error"]


def test_an_action_must_suit_the_code(send):
    refusals = {
        "for a kernel is": send(KERNEL, action="sweep"),
        "whole numbers": send(action="sweep", batch_sizes="1, -2"),
        "2 to 16": send(action="sweep", batch_sizes="4, 4"),
        "only for the action": send(batch_sizes="1, 2"),
    }
    for message, response in refusals.items():
        assert message in response.json()["detail"]

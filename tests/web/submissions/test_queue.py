"""Claims, leases and results, through the routes that a worker calls."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from kernelscope_web.jobs.tasks import app
from kernelscope_web.runs.models import Run
from kernelscope_web.submissions.attempts import reap
from kernelscope_web.submissions.models import Submission, Worker
from kernelscope_web.submissions.periodic import forget_old_workers, republish
from kernelscope_web.teams.models import Right, Role, Team, Token
from tests.web.submissions.helpers import KERNEL, PROGRAM, PretendWorker, failed

LONG_AGO = timezone.now() - timedelta(days=30)


def published(name):
    with app.connection_for_read() as broker, broker.SimpleQueue(name, no_ack=True) as queue:
        return [queue.get_nowait().payload[0] for _ in range(queue.qsize())]


def lose_the_worker():
    Submission.objects.update(lease_expires_at=LONG_AGO)
    reap()


def test_a_submission_ends_on_a_labelled_run_once(submit, connect, shown, user):
    submission, worker = submit(benchmark="block", branch="main", commit="abc1234"), connect()
    lease = worker.claim()
    assert worker.claim() is None
    content = worker.client.get(f"/api/v1/leases/{lease['id']}/files/{lease['files'][0]['id']}")
    assert b"class Model" in content.getvalue()

    assert [worker.finish(lease).status_code for _ in range(2)] == [204, 404]

    run = Run.objects.get()
    assert (run.submission, run.benchmark, run.commit, run.created_by) == (submission, "block", "abc1234", user)
    assert (shown(submission)["state"], shown(submission)["run_id"]) == ("done", str(run.pk))


def test_a_kernel_that_fails_has_its_reasons_and_no_run(submit, connect, shown):
    submission, worker = submit(KERNEL), connect()
    worker.finish(worker.claim(), failed("It is\0 wrong."))
    assert [shown(submission)[key] for key in ("state", "error", "run_id")] == ["failed", "It is wrong.", None]


def test_a_full_gpu_is_retried_and_never_counts_as_a_failed_kernel(submit, connect, shown, member, api, project):
    submission, worker, states = submit(KERNEL), connect(), []
    while lease := worker.claim():
        assert worker.finish(lease, error="The GPU is full.", is_retryable=True).status_code == 204
        states.append(shown(submission)["state"])
    assert states == ["queued", "queued", "failed"]
    assert shown(submission, "/log")["text"].count("The GPU is full.") == 2
    assert "No verdict" in member.get(submission.get_absolute_url()).text
    assert api.get(f"/api/v1/projects/{project.pk}/leaderboards").json()["items"] == []


def test_no_messages_pile_up_for_workers_that_poll(submit, connect):
    worker = connect(has_broker=False)
    submission = submit()
    assert published(submission.queue) == []
    assert worker.claim()["submission_id"] == submission.pk


def test_the_oldest_goes_first_and_each_knows_its_place(submit, connect, shown):
    worker, _ = connect(), connect(gpu="")
    first, on_cpu, second = submit(), submit(device="cpu"), submit(device="h100")
    assert [shown(one)["wait"]["place"] for one in (first, on_cpu, second)] == [1, 1, 2]
    assert [worker.claim()["submission_id"] for _ in range(2)] == [first.pk, second.pk]


@pytest.mark.parametrize(
    ("files", "fields", "lacking", "fitting", "obstacle"),
    [
        (KERNEL, {}, {"has_stopped": True, "gpu": ""}, {}, "No worker of this team is online"),
        (KERNEL, {}, {"gpu": ""}, {}, "has a GPU. They have: CPU"),
        (KERNEL, {"device": "NVIDIA B200"}, {}, {"gpu": "NVIDIA B200"}, "They have: NVIDIA H100 PCIe"),
        (
            KERNEL,
            {"environment": "nightly"},
            {},
            {"environments": {"nightly": {"torch": "3"}}},
            "environment “nightly”",
        ),
        (KERNEL, {}, {"environments": {"default": {"Python": "3.12"}}}, {}, "node-1 has no PyTorch"),
        (PROGRAM, {}, {"tools": ["hipcc"]}, {}, "compiler `nvcc`"),
        (PROGRAM, {}, {"problem": "Its GPU is lost."}, {}, "node-1 takes no work: Its GPU is lost."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_worker_can_take_says_why_and_runs_later(
    submit, connect, shown, files, fields, lacking, fitting, obstacle
):
    submission = submit(files, **fields)
    assert connect(**lacking).claim() is None
    assert obstacle in shown(submission)["wait"]["obstacle"]
    assert connect(**fitting).claim()["submission_id"] == submission.pk


def test_a_team_with_only_the_cpu_device_gets_it_by_default(submit, connect):
    connect(gpu="")
    assert (submit().target, submit(PROGRAM).target) == ("cpu", "gpu")


def test_a_lost_message_is_sent_again_only_for_an_idle_worker(submit, connect, project):
    published(queue := f"team-{project.team_id}-gpu")
    submission = submit()
    assert published(queue) == [[submission.pk]]
    Submission.objects.update(published_at=LONG_AGO)
    republish()
    assert published(queue) == []
    assert queue in connect().heartbeat().json()["queues"]
    republish()
    republish()
    assert published(queue) == [[submission.pk]]


def test_a_worker_that_lost_its_lease_changes_nothing(submit, connect, shown):
    submission, worker = submit(), connect()
    stale = worker.claim()
    reap()
    assert worker.renew(stale).status_code == 204
    lose_the_worker()
    assert worker.claim()["submission_id"] == submission.pk

    assert {worker.renew(stale, log="stale").status_code, worker.finish(stale).status_code} == {404}
    assert (shown(submission)["state"], shown(submission)["attempt"], Run.objects.count()) == ("running", 2, 0)
    assert shown(submission, "/log")["text"].strip().startswith("The worker stopped answering.")


def test_a_submission_that_keeps_losing_its_worker_fails(submit, connect, shown):
    submission, worker = submit(), connect()
    for _ in range(3):
        assert worker.claim()
        lose_the_worker()
    assert "lost during each of 3 attempts" in shown(submission)["error"]


def test_a_worker_that_stops_gives_its_submission_back(submit, connect, shown):
    submission, worker = submit(), connect()
    worker.claim()
    assert worker.heartbeat().json()["status"] == "busy"
    assert worker.heartbeat(has_stopped=True).json()["status"] == "stopped"
    assert shown(submission)["state"] == "queued"


def test_a_cancel_reaches_the_worker_and_a_rerun_starts_afresh(submit, connect, api, shown):
    submission, worker = submit(KERNEL), connect()
    lease = worker.claim()
    assert api.post(f"/api/v1/submissions/{submission.pk}/cancellations").json()["state"] == "cancelled"
    assert {worker.renew(lease).status_code, worker.finish(lease).status_code} == {404}

    again = api.post(f"/api/v1/submissions/{submission.pk}/reruns").json()
    assert (again["state"], again["task_id"]) == ("queued", submission.task_id)
    assert [file["is_of_task"] for file in worker.claim()["files"]] == [False, True]
    assert shown(submission, "/files")["count"] == 2


def test_the_log_keeps_each_piece_once_up_to_its_limit(submit, connect, shown, settings):
    settings.SUBMISSION_MAX_LOG_CHARACTERS = 10
    submission, worker = submit(), connect()
    lease = worker.claim()
    for number, text in [(0, "é12"), (0, "é12"), (1, "345")]:
        worker.renew(lease, number=number, log=text)
    assert shown(submission, "/log?offset=2") == {"text": "2345", "offset": 6}
    assert shown(submission, "/log?offset=6")["text"] == ""
    for number in (2, 3):
        worker.renew(lease, number=number, log="6789abcdef")
    assert (
        shown(submission, "/log")["text"] == "é123456789\n[The log has reached its limit, and the rest is left out.]\n"
    )


def test_a_worker_gets_only_its_own_teams_work(submit, connect, user):
    submit()
    membership = Team.objects.create(name="Others").memberships.create(user=user, role=Role.ADMIN)
    _, secret = Token.objects.issue(membership, "Theirs", [Right.WORKER])
    theirs, ours = PretendWorker(Client(headers={"Authorization": f"Bearer {secret}"})), connect()
    assert theirs.claim() is None
    lease = ours.claim()
    theirs.path = ours.path
    refusals = [theirs.renew(lease), theirs.finish(lease), theirs.heartbeat()]
    refusals.append(theirs.client.get(f"/api/v1/leases/{lease['id']}/files/{lease['files'][0]['id']}"))
    assert {response.status_code for response in refusals} == {404}


def test_submitting_and_working_each_need_their_own_right(submit, send, connect, api, user):
    submit()
    worker = connect()
    lease, worker.client = worker.claim(), api
    assert {worker.heartbeat().status_code, worker.finish(lease).status_code} == {403}
    user.memberships.update(may_submit=False)
    assert send().status_code == 403


def test_a_silent_worker_is_lost_and_later_forgotten(connect, api):
    connect()
    forget_old_workers()
    Worker.objects.update(seen_at=LONG_AGO)
    assert api.get("/api/v1/workers").json()["items"][0]["status"] == "lost"
    forget_old_workers()
    assert not Worker.objects.exists()


def test_what_waits_for_a_gpu_is_offered_the_cpu_worker(member, submit, connect):
    model, program = submit(device="gpu"), submit(PROGRAM)
    assert "Run it on the CPU" not in member.get(model.get_absolute_url()).text
    worker = connect(gpu="", name="laptop")
    offered = ["Run it on the CPU" in member.get(each.get_absolute_url()).text for each in (model, program)]
    assert (offered, worker.claim()) == ([True, False], None)
    for each in (program, model):
        member.post(f"{each.get_absolute_url()}move-to-cpu/")
    assert worker.claim()
    assert list(Submission.objects.order_by("pk").values_list("target", "state")) == [
        ("cpu", "running"),
        ("gpu", "queued"),
    ]

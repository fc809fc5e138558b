import uuid
from datetime import timedelta

import msgspec
import pytest
from django.utils import timezone

from kernelscope.trials.result import Optimization
from kernelscope.tuning.result import Tuning
from kernelscope_web.alerts import actions
from kernelscope_web.history.models import Regression
from kernelscope_web.submissions.models import Submission
from kernelscope_web.teams.models import Right, Token
from tests.analysis.serving.server import Server, decodes
from tests.web.alerts.receiver import Receiver, add_channel
from tests.web.recordings import ELEMENTWISE
from tests.web.submissions.helpers import MODEL, as_uploads, example, passed


@pytest.fixture
def ids(user, project, analyzed_run, api_client, tmp_path):
    """One of everything in the team, as a function from a route and its keys to its arguments."""
    team, membership = project.team, user.memberships.get()
    analyzed_run(ELEMENTWISE.with_name("after.pt.trace.json.gz"), name="Private run", benchmark="Private")
    run = analyzed_run(name="Private run", benchmark="Private")
    run.files.update(is_added=True)
    served = Server(captured=()).run((0, 300), *decodes(2)).save(tmp_path / "served.json")
    serving_run = analyzed_run(served, name="Private run")
    receiver = Receiver()
    channel = add_channel(team, "webhook", receiver.url(), name="Private")  # refused before it connects
    actions.send_test(channel)
    token, secret = Token.objects.issue(membership, "Private", Right)
    later = timezone.now() + timedelta(hours=1)
    worker = team.workers.create(id=uuid.uuid4(), token=token, name="Private", is_sandboxed=True, seen_at=later)
    invitation = membership.invitations.create(digest="0" * 64, role="viewer", may_submit=False, expires_at=later)

    def submission(files, result=None, **columns):
        fields = as_uploads(files) | {"name": "Private", "target": "cpu"}
        rows = Submission.objects.filter(
            pk=api_client().post(f"/api/v1/projects/{project.pk}/submissions", fields).json()["id"]
        )
        rows.update(**{"state": "done", "result_json": msgspec.to_builtins(result), **columns})
        return rows.get()

    submission(MODEL, run=run)
    times = {"speedup": 1, "speedup_range": (1, 1), "step_ms_before": 1, "step_ms": 1, "seconds": 1}
    best = Optimization(device="CPU", mode="inference", attempts=[], fixes=[], script="Private", **times)
    optimized = submission(MODEL, best, action="optimize")
    tuning = Tuning(
        parameters=[], points=[], values={"ROWS": 2, "COLUMNS": 8}, evaluation=passed(1), start_evaluation=passed(1)
    )
    tuned = submission(example("cpu_tiles"), tuning, action="tune")
    running = submission(
        example("cpu_tiles"), action="tune", state="running", worker=worker, lease=uuid.uuid4(), lease_expires_at=later
    )
    known = {
        "team_id": team.pk,
        "member_id": membership.pk,
        "invitation_id": invitation.pk,
        "token_id": token.pk,
        "project_id": project.pk,
        "run_id": run.pk,
        "file_id": run.files.get().pk,
        "link_id": run.share_links.create().pk,
        "kernel_id": run.kernel_totals.first().kernel_id,
        "cause": "unfused_elementwise",
        "benchmark_id": project.benchmarks.get().pk,
        "regression_id": Regression.objects.get().pk,
        "sweep_id": project.sweeps.create(name="Private").pk,
        "channel_id": channel.pk,
        "delivery_id": channel.deliveries.get().pk,
        "submission_id": running.pk,
        "task_id": running.task_id,
        "worker_id": worker.pk,
        "lease_id": running.lease,
        "secret": "not-a-link",
    }
    of_a_kind = {
        "run_id": serving_run.pk,
        "kind": "decode",
        "kernel_id": serving_run.kernel_totals.get(short_name__contains="lm_head").kernel_id,
        "cause": "launch_overhead",
    }
    finished = {"trials:script": optimized, "tuning:download": tuned, "/submissions/{submission_id}/tuned-file": tuned}

    def ids(route, keys):
        chosen = known | {"submission_id": finished.get(route, running).pk}
        if "kind" in keys:
            chosen |= of_a_kind
        if "run_id" not in keys:
            chosen["file_id"] = running.files.first().pk
        return {key: chosen[key] for key in keys}

    ids.owner_secret = secret
    yield ids
    receiver.server_close()

"""These create, rerun and cancel submissions, and publish them to a queue."""

import logging
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from kombu.exceptions import OperationalError

from kernelscope.client.broker import SUBMISSION_TASK
from kernelscope_web.accounts.models import User
from kernelscope_web.jobs.tasks import app
from kernelscope_web.submissions.models import CPU, State, Submission, SubmissionFile, Worker

logger = logging.getLogger(__name__)
REQUEST = (
    *("project", "name", "kind", "entry", "reference", "task", "mode", "arguments", "compiler_flags"),
    *("target", "environment", "benchmark", "branch", "commit"),
    *("action", "fix", "budget", "allow_numerics", "batch_sizes", "origin", "parent"),
)


@transaction.atomic
def create(submission: Submission, files: Iterable[SubmissionFile]) -> Submission:
    submission.save()
    files = list(files)
    for file in files:
        file.submission = submission
    SubmissionFile.objects.bulk_create(files, batch_size=500)
    transaction.on_commit(lambda: publish(submission))
    return submission


def rerun(original: Submission, user: User | None, **changes: Any) -> Submission:
    """Create a new submission, so that the first one's log and results stay."""
    files = list(original.files.all())
    for file in files:
        file.pk = None
    request = {field: getattr(original, field) for field in REQUEST} | changes
    return create(Submission(created_by=user, **request), files)


def cancel(submission: Submission) -> None:
    """Its worker learns of it at the next renewal of the lease. One that has ended stays as it is."""
    for rows in (Submission.objects.filter(pk=submission.pk), Submission.objects.filter(parent=submission)):
        rows.cancel()
    submission.refresh_from_db()


def move_to_cpu(submission: Submission) -> None:
    """It keeps its place in the queue. One that a GPU has taken in the meantime stays there."""
    if Submission.objects.filter(pk=submission.pk, state=State.QUEUED).update(target=CPU):
        submission.refresh_from_db()
        publish(submission)


def publish(submission: Submission) -> None:
    if set(Worker.objects.of_team(submission.project.team_id).values_list("has_broker", flat=True)) == {False}:
        return  # nobody would ever take the message off the queue
    try:
        app.send_task(SUBMISSION_TASK, [submission.pk], queue=submission.queue)
    except (OperationalError, OSError) as error:
        logger.warning("Submission %s waits until the broker is back: %s", submission.pk, error)

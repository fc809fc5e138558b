"""Jobs are put on the queue here, and put back when a worker or a message is lost."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from kernelscope_web.common import logs
from kernelscope_web.jobs.attempts import mark_failed
from kernelscope_web.jobs.models import Job, JobOutcome
from kernelscope_web.jobs.tasks import QUEUE, app, run_job_task

logger = logging.getLogger(__name__)


def enqueue(kind: str) -> Job:
    """Call this in the transaction that points a row at the job, so that no worker sees one without the other."""
    job = Job.objects.create(kind=kind)
    logger.info("Queued %s", job, extra=logs.fields(job_id=job.pk))
    transaction.on_commit(lambda: _publish(job.pk))
    return job


def reap() -> None:
    """Requeue jobs whose lease has expired, and resend lost messages. Any number of processes may do this at once."""
    now = timezone.now()
    overdue = now - timedelta(seconds=settings.JOB_LEASE_SECONDS)
    abandoned = Job.objects.filter(state=Job.State.RUNNING).expired()
    mark_failed(
        abandoned.filter(attempt__gte=settings.JOB_MAX_ATTEMPTS),
        f"The analysis stopped during each of {settings.JOB_MAX_ATTEMPTS} attempts. It may have run out of memory.",
        JobOutcome.KILLED,
    )
    abandoned.filter(attempt__lt=settings.JOB_MAX_ATTEMPTS).release(
        state=Job.State.QUEUED, stage="", progress=0, published_at=overdue
    )
    unclaimed = Job.objects.filter(state=Job.State.QUEUED, published_at__lte=overdue)
    job_ids = list(unclaimed.order_by("pk").values_list("pk", flat=True))
    if not job_ids or not _lacks_messages():
        return
    for job_id in job_ids:
        if unclaimed.filter(pk=job_id).update(published_at=now):
            _publish(job_id)


def _lacks_messages() -> bool:
    """Return whether the broker has fewer messages than there are queued jobs. Only then are they sent again."""
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
            waiting = broker.default_channel.queue_declare(QUEUE).message_count  # type: ignore[attr-defined]
    except Exception as error:  # each transport has its own
        logger.warning("Jobs wait until the broker is back: %s", error)
        return False
    return waiting < Job.objects.filter(state=Job.State.QUEUED).count()


def _publish(job_id: int) -> None:
    try:
        run_job_task.delay(job_id)
    except Exception as error:  # the job is saved, so its request must not fail
        logger.warning("Job %s waits until the broker is back: %s", job_id, error)

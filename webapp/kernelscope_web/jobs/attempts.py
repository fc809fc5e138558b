"""An attempt claims a job, renews its lease, and commits unless another worker has taken the job over."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone
from django.utils.module_loading import import_string

from kernelscope_web.common import outages, races
from kernelscope_web.jobs import tallies
from kernelscope_web.jobs.models import Job, JobOutcome, Jobs
from kernelscope_web.jobs.signals import job_failed

logger = logging.getLogger(__name__)


class JobError(Exception):
    """The job cannot succeed, so it is not tried again. The message is shown to the user."""


class LeaseLostError(Exception):
    """The job was given to another worker, or withdrawn."""


class JobAttempt:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._progress = ("Starting", 0.0)
        self._is_lost = False

    @classmethod
    def claim(cls, job_id: int) -> "JobAttempt | None":
        with transaction.atomic():
            queued = Job.objects.filter(pk=job_id, state=Job.State.QUEUED)
            lease = queued.acquire(state=Job.State.RUNNING, attempt=F("attempt") + 1, started_at=timezone.now())
            return cls(Job.objects.get(pk=job_id)) if lease else None

    def run(self) -> None:
        """A handler takes the `JobAttempt`, and ends inside `attempt.commit()` or raises `JobError`."""
        try:
            with self.renewing_lease():
                import_string(settings.JOB_HANDLERS[self.job.kind])(self)
        except LeaseLostError:
            logger.info("Dropped the results of %s, which is no longer this worker's", self.job)
        except JobError as error:
            self.fail(str(error), JobOutcome.BAD_INPUT)
        except MemoryError:
            self.fail("The analysis ran out of memory.", JobOutcome.MEMORY)
        except Exception as error:
            self._end_after(error)

    def _end_after(self, error: Exception) -> None:
        outage = outages.from_error(error)
        if outage == outages.NO_DATABASE or races.is_deadlock(error):
            logger.warning("The database failed during %s, which runs again when its lease ends: %s", self.job, error)
        elif outage:
            logger.error("The storage failed during %s: %s", self.job, error)
            self.fail(f"{outage.cause} Analyse the run again once that is fixed.", JobOutcome.STORAGE)
        else:
            logger.error("%s failed", self.job, exc_info=error)
            name = type(error).__name__
            self.fail(f"An unexpected {name} stopped the work. The server's log has it as job {self.job.pk}.")

    def report_progress(self, stage: str, fraction: float) -> None:
        """Note the progress, which is cheap: it is stored with the next renewal of the lease.

        Ends the work once nobody waits for it, which frees the worker.
        """
        if self._is_lost:
            raise LeaseLostError
        self._progress = (stage, fraction)

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Write the results inside this block. They are kept if, and only if, the job is marked done."""
        with transaction.atomic():
            if not self._held().release(state=Job.State.DONE, progress=1, finished_at=timezone.now()):
                raise LeaseLostError
            yield
            tallies.count(self.job, JobOutcome.DONE)

    def fail(self, message: str, outcome: JobOutcome = JobOutcome.ERROR) -> None:
        mark_failed(self._held(), message, outcome)

    def give_up_lease(self) -> None:
        self._held().update(lease_expires_at=timezone.now())

    @contextmanager
    def renewing_lease(self) -> Iterator[None]:
        finished = threading.Event()
        thread = threading.Thread(target=copy_context().run, args=[self._renew_until, finished], daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _renew_until(self, finished: threading.Event) -> None:
        while not finished.wait(min(0.5, settings.JOB_LEASE_SECONDS / 4)):
            stage, fraction = self._progress
            try:
                self._is_lost = not self._held().renew(stage=stage, progress=fraction)
            except DatabaseError as error:
                logger.warning("Could not renew the lease of %s: %s", self.job, error)
                connection.close()
        connection.close()

    def _held(self) -> Jobs:
        return Job.objects.filter(pk=self.job.pk, lease=self.job.lease)


def mark_failed(jobs: Jobs, message: str, outcome: JobOutcome = JobOutcome.ERROR) -> None:
    for job_id in list(jobs.values_list("pk", flat=True)):
        with transaction.atomic():
            failure = {"state": Job.State.FAILED, "error": message.replace("\0", ""), "finished_at": timezone.now()}
            if jobs.filter(pk=job_id).release(**failure):
                job = Job.objects.get(pk=job_id)
                job_failed.send(Job, job=job)
                tallies.count(job, outcome)


def run_job(job_id: int) -> None:
    """Run the job in this process, without limits on memory or time. Workers use `isolation.run_isolated`."""
    if attempt := JobAttempt.claim(job_id):
        attempt.run()

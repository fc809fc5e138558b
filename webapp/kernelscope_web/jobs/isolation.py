"""Runs each attempt in a process of its own, watched from outside.

So a job that takes too much memory or time fails alone, and what any job took goes back to the system as it ends.
"""

import logging
import os
import selectors
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connections

from kernelscope.harness.process_tree import process_tree, send_signal
from kernelscope.harness.watchdog import Watchdog
from kernelscope_analysis.formatting import size
from kernelscope_web.common import logs, scratch
from kernelscope_web.jobs.attempts import JobAttempt
from kernelscope_web.jobs.models import JobOutcome

logger = logging.getLogger(__name__)


def run_isolated(job_id: int) -> None:
    """A job that cannot start stays queued, and its message is sent again."""
    with logs.context(job_id=job_id):
        try:
            scratch.try_writing(settings.SCRATCH_DIR)  # a full disk should not fail the whole queue
            if attempt := JobAttempt.claim(job_id):
                with logs.context(attempt=attempt.job.attempt), scratch.temporary("job") as folder:
                    _watch(attempt, folder)
        except (DatabaseError, OSError) as error:
            logger.warning("Job %s has to wait: %s", job_id, error)
        finally:
            connections.close_all()


def _watch(attempt: JobAttempt, folder: Path) -> None:
    connections.close_all()  # two processes cannot share one
    ours, theirs = socket.socketpair()  # each end reads as closed once the other's process is gone
    with ours, theirs, selectors.PollSelector() as ending:
        if not (pid := os.fork()):
            ours.close()
            _work(attempt, folder, theirs)
        theirs.close()
        ending.register(ours, selectors.EVENT_READ)
        watchdog = Watchdog(psutil.Process(pid), settings.JOB_TIMEOUT_SECONDS, settings.JOB_MEMORY_GB * 1e9)
        try:
            breach = watchdog.watch(ending.select)
        finally:
            send_signal(process_tree(watchdog.root), signal.SIGKILL)  # with the vendors' converters that it started
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if breach == "memory":
        attempt.fail(
            f"The work was stopped at its limit of {settings.JOB_MEMORY_GB:g} GB of memory. "
            "Record fewer steps, or have the server's `KERNELSCOPE_JOB_MEMORY_GB` raised and analyse it again.",
            JobOutcome.MEMORY,
        )
    elif breach:
        attempt.fail(
            f"The work was stopped at its limit of {settings.JOB_TIMEOUT_SECONDS:,.0f} seconds. "
            "The server's `KERNELSCOPE_JOB_TIMEOUT_SECONDS` sets that limit.",
            JobOutcome.TIMEOUT,
        )
    elif status:
        _after_death(attempt, status, watchdog.memory_bytes)


def _work(attempt: JobAttempt, folder: Path, watcher: socket.socket) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_end_with, args=[watcher], daemon=True).start()
        with suppress(OSError):  # when the machine runs out of memory, Linux takes a job before the server
            Path("/proc/self/oom_score_adj").write_text("1000")
        tempfile.tempdir = str(folder)
        attempt.run()
        connections.close_all()
        status = 0
    except DatabaseError as error:
        logger.warning("Could not record how %s ended, so it runs again: %s", attempt.job, error)
    except Exception:
        logger.exception("%s broke off", attempt.job)
    finally:
        os._exit(status)


def _end_with(watcher: socket.socket) -> None:
    watcher.recv(1)
    os._exit(1)


def _after_death(attempt: JobAttempt, status: int, memory: int) -> None:
    """The job keeps its other attempts, since the memory that ran out may have been another job's."""
    logger.warning("The process of %s ended with status %s, at %s of memory", attempt.job, status, size(memory))
    if status != -signal.SIGKILL or attempt.job.attempt < settings.JOB_MAX_ATTEMPTS:
        attempt.give_up_lease()
        return
    attempt.fail(
        f"The work was killed in the last of {attempt.job.attempt} attempts, at {size(memory)} of memory. The "
        f"machine probably ran out before the limit of {settings.JOB_MEMORY_GB:g} GB (`KERNELSCOPE_JOB_MEMORY_GB`). "
        "Record fewer steps, or analyse it again on a machine with more memory.",
        JobOutcome.KILLED,
    )

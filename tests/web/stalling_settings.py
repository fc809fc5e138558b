"""The real pipeline, but a job's first attempt stalls at the worst moment: files written, nothing committed."""

import os
import tempfile
import threading

from tests.web.server_settings import *  # noqa: F403

JOB_HANDLERS = {"analyze_run": "tests.web.stalling_settings.analyze_run"}


def analyze_run(attempt):
    from kernelscope_web.runs import pipeline

    def stall():
        os.write(2, f"Scratch files go to {tempfile.gettempdir()}.\n".encode())
        os.write(2, f"Stalled in process group {os.getpgid(0)}.\n".encode())
        threading.Event().wait()

    if attempt.job.attempt == 1:
        attempt.commit = stall
    pipeline.analyze_run(attempt)

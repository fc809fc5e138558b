"""The supervisor starts this module as `analysis PROCESSES` or as `gpu OPTIONS...`."""

import os
import signal
import sys
import threading
from importlib import import_module

from kernelscope.harness.start_up import frozen_imports


def analyse(processes: str) -> None:
    with frozen_imports():
        import django

        django.setup()
        from django.conf import settings

        from kernelscope.client.broker import run_worker
        from kernelscope_web.jobs.tasks import app

        # Each job is a fork of this process, and would spend longer on these imports than on a small trace.
        handlers = (name.rpartition(".")[0] for name in settings.JOB_HANDLERS.values())
        for module in ("pandas", "pyarrow.parquet", *handlers):
            import_module(module)
    run_worker(app, "--concurrency", processes)


def run_submissions(*options: str) -> None:
    from kernelscope_web.server.commands import worker

    worker.main(["--gpu", *options])


def _end_with_supervisor() -> None:
    """The supervisor holds the other end of stdin, which closes however it dies."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    (run_submissions if sys.argv[1] == "gpu" else analyse)(*sys.argv[2:])

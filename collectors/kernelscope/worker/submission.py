"""One submission, from its files to its results. However it fails, the worker goes on to the next."""

import errno
import logging
from dataclasses import replace

from kernelscope.client import ApiError
from kernelscope.gpus.memory import is_retryable
from kernelscope.harness.task import TaskError
from kernelscope.worker import profiles, trial_actions, tuning
from kernelscope.worker.devices import WorkerDevice
from kernelscope.worker.evaluation import evaluate_kernel
from kernelscope.worker.failures import Failure
from kernelscope.worker.lease import Lease, Results
from kernelscope.worker.machine import Machine
from kernelscope.worker.workspace import Workspace, scratch_folder

logger = logging.getLogger(__name__)


def run_submission(machine: Machine, device: WorkerDevice, lease: Lease) -> bool:
    """Returns whether it failed for lack of free GPU memory, which the server answers by queuing it again."""
    with lease.renewing(), scratch_folder() as root:
        workspace, results = Workspace(root, machine, device, lease), Results()
        try:
            lease.begin("Fetching the files")
            workspace.fetch()
            ACTIONS[lease.assignment.action](workspace, results)
            lease.begin("Sending the results")
            lease.finish(results)
        except Exception as error:
            if not lease.abandoned.is_set():
                reason = _explain(error, lease)
                results = replace(results, error=reason, is_retryable=is_retryable(reason), bundles=())
                lease.finish(results)
    return results.is_retryable


def _profile(workspace: Workspace, results: Results) -> None:
    kind = workspace.lease.assignment.kind
    if kind == "kernel":
        results.evaluation = evaluate_kernel(workspace)
        if results.evaluation.verdict == "failed":
            return
    results.bundles = [PROFILERS.get(kind, profiles.profile_pytorch)(workspace)]


PROFILERS = {"program": profiles.profile_program, "script": profiles.profile_script}
ACTIONS = {
    "profile": _profile,
    "try": trial_actions.try_fix,
    "optimize": trial_actions.optimize,
    "sweep": trial_actions.sweep,
    "tune": tuning.tune,
}


def _explain(error: Exception, lease: Lease) -> str:
    match error:
        case Failure() | TaskError():
            return str(error)
        case ApiError() if error.is_retryable or error.status in (401, 403, 404):
            raise error  # no fault of the submission's, which runs again when its lease ends
        case ApiError():
            return f"The server refused the results: {error}"
        case OSError(errno=errno.ENOSPC):
            return "The worker's disk is full."
    logger.error("Submission %s failed", lease.assignment.submission_id, exc_info=error)
    return f"An unexpected {type(error).__name__} stopped the worker's part. The worker's own log says where."

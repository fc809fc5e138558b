"""A kernel against its task. The verdict is reached in the worker's own process, outside both sandboxes."""

from contextlib import closing

from kernelscope.evaluation.evaluator import Evaluator
from kernelscope.evaluation.launchers import ChildFactory
from kernelscope.evaluation.processes import OutOfMemory
from kernelscope.evaluation.result import Evaluation
from kernelscope.harness.task import TaskError
from kernelscope.worker.failures import Failure
from kernelscope.worker.workspace import Workspace


def factory_of(workspace: Workspace, time_factor: int = 1) -> ChildFactory:
    """Gives the reference twice the time: it waits for the submission, whose slowness is not the task's fault."""
    settings = {"submission": (workspace.files, time_factor), "reference": (workspace.task, 2 * time_factor)}
    python, lease = str(workspace.environment.python), workspace.lease
    return ChildFactory(lambda role, files: workspace.sandbox(*settings[role]), python, lease.log, lease.abandoned)


def evaluate_kernel(workspace: Workspace) -> Evaluation:
    lease = workspace.lease
    try:
        task, device = workspace.task / lease.assignment.reference, workspace.device.torch_name
        with closing(Evaluator(task, factory_of(workspace), device)) as evaluator:
            return evaluator.evaluate(
                workspace.files / lease.assignment.entry,
                progress=lambda stage, share: lease.begin(f"Evaluating: {stage[0].lower()}{stage[1:]}"),
            )
    except OutOfMemory:
        raise
    except TaskError as error:
        raise Failure(f"The task cannot be used. {error}") from error

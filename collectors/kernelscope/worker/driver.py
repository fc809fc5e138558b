"""Runs inside a sandbox: profiles a model or a kernel. It needs only the standard library and torch."""

import argparse
import gc
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kernelscope
from kernelscope.collection.recording import messages
from kernelscope.harness.start_up import frozen_imports
from kernelscope.harness.task import TaskError, explained, load_submission, load_task
from kernelscope.worker import REASON_MARK


def profile(task_file: Path, kernel_file: Path | None, mode: str, device: Any, output: Path) -> None:
    with frozen_imports():
        import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise TaskError(f"torch {torch.__version__} of this environment cannot use the worker's GPU.")
    task = load_task(task_file)
    model = task.build(device=device, model_class=load_submission(kernel_file) if kernel_file else None)
    inputs = task.inputs(device=device)
    with explained("Running the model", kernel_file or task_file):
        # A kernel stays in the mode in which it was evaluated.
        run = torch.no_grad()(model.__call__) if kernel_file else _step_of(model, device, mode == "training")
        step = partial(run, *inputs)
        step()  # so that a fault shows as the code's own, and not as the profiler's
        if device == "cuda":
            torch.cuda.synchronize()
        error = kernelscope.profile(step, output=output, device=device).error
    if error:
        raise TaskError(f"It could not be profiled: {error}")


def _step_of(model: Any, device: str, training: bool) -> Callable[..., Any]:
    """Returns the step that trials take, so that a report's prediction is of what they measure."""
    from kernelscope.trials.fixes.step import Step

    if training and not any(weight.requires_grad for weight in model.parameters()):
        raise TaskError("The model has no parameters to train. Profile its inference instead.")
    return Step(model, device, training).run


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("task-file", "kernel-file", "output"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("mode", "device"):
        parser.add_argument(f"--{name}")
    messages.quiet.set()
    try:
        profile(**vars(parser.parse_args()))
    except TaskError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        sys.exit(f"{REASON_MARK}{error}")
    gc.freeze()  # the profiler imported much more of PyTorch, which Python would search for garbage on exit

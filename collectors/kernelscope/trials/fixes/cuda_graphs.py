"""Captures a task's whole step, or a script's model, and replays it. Each replay overwrites the last one's outputs."""

import warnings
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kernelscope.trials.fixes import NotApplicable, helper
from kernelscope.trials.fixes.step import Step, tensors_in
from kernelscope.trials.fixes.torch_compile import for_model

__all__ = ["capture", "for_model", "for_task"]


def for_task(step: Step, inputs: list[Any]) -> list[str]:
    return [helper(__name__, "capture"), "capture(step, inputs)"]


def capture(step: Step, inputs: list[Any]) -> None:
    step.optimizer_options["capturable"] = True
    run, static = step.run, tree_map_only(torch.Tensor, torch.clone, inputs)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):  # compiling, workspaces and the optimizer's state cannot be captured
            run(*static)
        _refuse_syncs(run, static)
    step.model.zero_grad()  # so that the gradients are made in the graph's own memory
    with torch.cuda.graph(graph, stream=stream):
        outputs = run(*static)
    captured = _fixed_parts(static)

    def replay(*inputs: Any) -> list[torch.Tensor]:
        if _fixed_parts(inputs) != captured:
            raise NotApplicable("The inputs' shapes or plain values change from step to step, and a graph's cannot.")
        with torch.no_grad():
            for target, source in zip(tensors_in(static), tensors_in(inputs), strict=True):
                target.copy_(source)
        graph.replay()
        return outputs

    step.run = replay


def _fixed_parts(inputs: Any) -> list[Any]:
    return [
        each if isinstance(each, int | float | str) else getattr(each, "shape", None) for each in tree_leaves(inputs)
    ]


def _refuse_syncs(run: Any, inputs: list[Any]) -> None:
    """Refuses a step that synchronizes, since the capture's own error would name neither the call nor its line."""
    warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
    torch.cuda.set_sync_debug_mode("error")
    try:
        run(*inputs)
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        raise NotApplicable("The step waits for the GPU, as .item() does, and a graph cannot hold that.") from error
    finally:
        torch.cuda.set_sync_debug_mode("default")

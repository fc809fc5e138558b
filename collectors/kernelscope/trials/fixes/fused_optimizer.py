"""Updates all the weights in one pass."""

import inspect
from typing import Any

import torch

from kernelscope.trials.fixes import NotApplicable
from kernelscope.trials.fixes.step import Step


def for_optimizer(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    kind, groups = type(optimizer), optimizer.param_groups
    weights = [weight for group in groups for weight in group["params"]]
    is_pytorchs = kind.__module__.startswith("torch.optim") and "fused" in inspect.signature(kind).parameters
    if not is_pytorchs or (kind is torch.optim.Adagrad and weights[0].is_cuda):
        raise NotApplicable(f"PyTorch has no fused form of {kind.__name__}.")
    if all(group["fused"] for group in groups):
        raise NotApplicable("The optimizer is fused already.")
    if any(weight.is_complex() for weight in weights):
        raise NotApplicable("A fused optimizer takes no complex weights.")
    return {"fused": True} | ({"foreach": False} if any(group["foreach"] for group in groups) else {})


def for_task(step: Step, inputs: list[Any]) -> list[str]:
    keywords = for_optimizer(torch.optim.AdamW(step.model.parameters()))
    return [f"step.optimizer_options.update({keywords})"]

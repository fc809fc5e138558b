"""Runs the forward pass under autocast. The weights, and what the model returns, stay float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from kernelscope.trials.fixes import Context, NotApplicable, helper
from kernelscope.trials.fixes.step import has_float32, wrap_forward


def for_model(model: torch.nn.Module, context: Context) -> list[str]:
    if context.device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise NotApplicable("This GPU has no BF16.")
    if not has_float32(model):
        raise NotApplicable("The model has no float32 weights.")
    if torch.is_autocast_enabled(context.device) or "_original_forward" in vars(model):  # Accelerate's autocast
        raise NotApplicable("The model runs under autocast already.")
    return [helper(__name__, "bf16_autocast"), f'bf16_autocast(model, "{context.device}")']


def bf16_autocast(model: torch.nn.Module, device: str) -> None:
    wrap_forward(model, _autocast, device)


def _autocast(forward: Callable[..., Any], device: str, /, *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device, torch.bfloat16, cache_enabled=False):  # a CUDA graph cannot use the cache
        return tree_map_only(torch.Tensor, _widen, forward(*args, **kwargs))


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor

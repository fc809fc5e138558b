"""A task's step of inference or training, and what the fixes share."""

import sysconfig
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any

import torch

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).parents[2].resolve())


class Step:
    def __init__(self, model: torch.nn.Module, device: str, training: bool) -> None:
        self.model, self.device, self.training = model.train(training), device, training
        self.run: Callable[..., list[torch.Tensor]] = self._train if training else self._infer
        self.optimizer_options: dict[str, Any] = {"lr": 1e-5}
        self._directions: dict[Any, torch.Tensor] = {}

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.model.parameters(), **self.optimizer_options)

    def _infer(self, *inputs: Any) -> list[torch.Tensor]:
        with torch.no_grad():
            return tensors_in(self.model(*inputs))

    def _train(self, *inputs: Any) -> list[torch.Tensor]:
        self.optimizer.zero_grad()
        output = self.model(*inputs)
        has_loss = isinstance(output, dict) and output.get("loss") is not None
        ends = [end for end in tensors_in(output["loss"] if has_loss else output) if end.requires_grad]
        if not ends:
            raise ValueError("No output of the model has a gradient, so it cannot be trained.")
        torch.autograd.backward(ends, [self._direction(end) for end in ends])
        self.optimizer.step()
        return [tensor.detach() for tensor in tensors_in(output)]

    def _direction(self, end: torch.Tensor) -> torch.Tensor:
        """Stands in for a loss's gradient. A mean would give none at all behind a norm or a softmax."""
        if (key := (end.shape, end.dtype, end.device)) not in self._directions:
            noise = torch.randn(end.shape, generator=torch.Generator(end.device).manual_seed(0), device=end.device)
            self._directions[key] = (noise / end.numel() ** 0.5 if end.dim() else noise.fill_(1)).to(end.dtype)
        return self._directions[key]


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict) or is_dataclass(value):
        value = list((value if isinstance(value, dict) else vars(value)).values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def has_float32(model: torch.nn.Module) -> bool:
    """Returns True for a model without weights too, whose inputs decide."""
    types = {each.dtype for each in model.parameters()}
    return torch.float32 in types or not types


def wrap_forward(model: torch.nn.Module, wrapper: Callable[..., Any], *arguments: Any) -> None:
    """Makes `forward` call `wrapper(forward, *arguments, ...)`. Unlike a closure, a partial follows a deep copy."""
    model.forward = update_wrapper(partial(wrapper, model.forward, *arguments), model.forward)


def is_users_file(name: str) -> bool:
    """Returns False for Python's, Kernelscope's and every installed package's files."""
    if not name.endswith(".py") or {"site-packages", "dist-packages"} & set(Path(name).parts):
        return False
    return not any(Path(name).resolve().is_relative_to(folder) for folder in _LIBRARIES) and Path(name).is_file()

"""Weights that start as one constant, as a norm's do. No seed moves them, so a kernel could leave them out."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode

from kernelscope.evaluation.child.tensors import chunks

_STATISTIC = re.compile(r"mean|var")  # of a norm. Other buffers are masks, tables or scratch space


def parameters_of(model: Any) -> list[torch.Tensor]:
    parameters = model.parameters() if isinstance(model, torch.nn.Module) else ()
    return [parameter for parameter in parameters if not torch.nn.parameter.is_lazy(parameter)]


def weights_of(model: Any) -> list[torch.Tensor]:
    buffers = model.named_buffers() if isinstance(model, torch.nn.Module) else ()
    return parameters_of(model) + [buffer for name, buffer in buffers if _STATISTIC.search(name.rpartition(".")[2])]


def constant_of(weight: Any) -> list[float] | None:
    """Returns a constant weight's size and value, which identify it on both sides whatever its name and shape."""
    if weight is None or torch.nn.parameter.is_lazy(weight) or weight.is_meta or not weight.is_floating_point():
        return None
    values = weight.detach().flatten()
    if not len(values) or values[0] != values[-1] or not bool((values == values[0]).all()):
        return None
    return [len(values), float(values[0])] if float(values[0]) in (0, 1) else None


class _AfterFilling(TorchFunctionMode):
    def __init__(self, action: Callable[[Any], None]) -> None:
        super().__init__()
        self._action = action

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if getattr(function, "__name__", "") in ("fill_", "zero_", "constant_"):
            self._action(result)
        return result


@contextmanager
def varying_constants(constants: list[list[float]], seed: int) -> Iterator[Callable[[Any], None]]:
    """Varies each such weight as it is registered or filled, so a constructor that derives values from it sees that.

    Gives a function for those that got their values in another way.
    """
    registered: list[torch.Tensor] = []

    def vary(weight: Any) -> None:
        if (constant := constant_of(weight)) and constant in constants:
            generator = torch.Generator().manual_seed(seed + int(2 * constant[0] + constant[1]))
            noise = torch.rand(weight.shape, generator=generator, dtype=torch.float32, device="cpu")
            weight.data.add_((0.1 + 0.4 * noise).to(weight.device))

    def vary_all(model: Any) -> None:
        for weight in weights_of(model):
            vary(weight)

    def register(owner: Any, name: str, weight: Any) -> None:
        if isinstance(weight, torch.nn.Parameter) or (weight is not None and _STATISTIC.search(name)):
            registered.append(weight)
            vary(weight)

    def filled(tensor: torch.Tensor) -> None:
        """Varies the weight that was just filled, also where the tensor is its `data`."""
        for weight in registered:
            if not torch.nn.parameter.is_lazy(weight) and weight.data_ptr() == tensor.data_ptr():
                vary(weight)

    with (
        _AfterFilling(filled),
        hooks.register_module_parameter_registration_hook(register),
        hooks.register_module_buffer_registration_hook(register),
        hooks.register_module_module_registration_hook(lambda owner, name, child: vary_all(child)),
    ):
        yield vary_all


def fingerprint(model: Any) -> list[float]:
    """Returns the count and total magnitude of the weights, which survive reshaping, joining and reordering."""
    weights = [weight.detach() for weight in parameters_of(model)]
    total = sum(float(part.double().abs().sum().nan_to_num()) for weight in weights for (part,) in chunks(weight))
    return [sum(weight.numel() for weight in weights), min(total, 1e300)]

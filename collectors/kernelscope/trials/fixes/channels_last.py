"""Stores convolutions' weights channels-last. Their outputs then are, and so is all that follows."""

from collections.abc import Callable
from typing import Any

import torch

from kernelscope.trials.fixes import Context, NotApplicable, helper, run
from kernelscope.trials.fixes.step import Step, wrap_forward

LAYOUTS = {4: "channels_last", 5: "channels_last_3d"}


def for_model(model: torch.nn.Module, context: Context | None) -> list[str]:
    layers = [each for each in model.modules() if isinstance(each, torch.nn.modules.conv._ConvNd)]
    if not (weights := [layer.weight for layer in layers if layer.weight.dim() in LAYOUTS]):
        raise NotApplicable("The model has no 2-D or 3-D convolution layer.")
    layouts = [getattr(torch, LAYOUTS[weight.dim()]) for weight in weights]
    wanted = [
        torch.empty(each.shape, device="meta", memory_format=to) for each, to in zip(weights, layouts, strict=True)
    ]
    if [each.stride() for each in weights] == [each.stride() for each in wanted]:
        raise NotApplicable("The convolutions are channels-last already.")
    others = (*model.parameters(), *model.buffers())
    ranks = {each.dim() for each in others} & LAYOUTS.keys()
    if len(ranks) == 1 and all(0 not in each.stride() for each in others if each.dim() in ranks):
        return [f"model.to(memory_format=torch.{LAYOUTS[ranks.pop()]})"]
    return [helper(__name__, "channels_last"), "channels_last(model)"]


def for_task(step: Step, inputs: list[Any]) -> list[str]:
    run(lines := for_model(step.model, None), model=step.model)
    try:
        with torch.no_grad():
            step.model(*inputs)
    except RuntimeError as error:
        if "view size is not compatible" not in str(error):
            raise
        lines += [helper(__name__, "let_views_copy"), "let_views_copy(model)"]
    return lines


def channels_last(model: torch.nn.Module) -> None:
    """Converts only the convolutions, in a model that `to` cannot convert as a whole."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.conv._ConvNd) and layer.weight.dim() in LAYOUTS:
            layer.to(memory_format=getattr(torch, LAYOUTS[layer.weight.dim()]))


def let_views_copy(model: torch.nn.Module) -> None:
    """Turns each `view` into a `reshape`, since `x.view(batch, -1)` needs the usual layout."""
    wrap_forward(model, _forgiving)


class _ViewsMayCopy(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_reshape = function is torch.Tensor.view and not kwargs and not isinstance(args[1], torch.dtype)
        return args[0].reshape(*args[1:]) if is_reshape else function(*args, **(kwargs or {}))


def _forgiving(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with _ViewsMayCopy():
        return forward(*args, **kwargs)

"""Pads linear layers with zeros, so that their rows are a multiple of 16 bytes in any type down to 16 bits."""

from typing import Any

import torch

from kernelscope.trials.fixes import Context, NotApplicable, helper
from kernelscope.trials.fixes.step import Step

ALIGNMENT = 8


class PaddedLinear(torch.nn.Linear):
    """The parameters keep their shapes, so tied weights and checkpoints still work."""

    frozen: tuple[torch.Tensor, torch.Tensor | None] | None = None

    def padded(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        pad, rows, columns = torch.nn.functional.pad, -self.out_features % ALIGNMENT, -self.in_features % ALIGNMENT
        return pad(self.weight, (0, columns, 0, rows)), None if self.bias is None else pad(self.bias, (0, rows))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.in_features % ALIGNMENT:
            x = torch.nn.functional.pad(x, (0, -self.in_features % ALIGNMENT))
        return torch.nn.functional.linear(x, *(self.frozen or self.padded()))[..., : self.out_features].contiguous()


def for_model(model: torch.nn.Module, context: Context | None, frozen: bool = False) -> list[str]:
    if not _misaligned(model):
        raise NotApplicable(f"No nn.Linear has a side that is not a multiple of {ALIGNMENT}.")
    return [helper(__name__, "pad_linear"), f"pad_linear(model{', frozen=True' * frozen})"]


def for_task(step: Step, inputs: list[Any]) -> list[str]:
    return for_model(step.model, None, frozen=not step.training)


def pad_linear(model: torch.nn.Module, frozen: bool = False) -> None:
    """With `frozen`, the weights are padded once, so they must not change or move afterwards."""
    for layer in _misaligned(model):
        layer.__class__ = PaddedLinear
        with torch.no_grad():
            layer.frozen = layer.padded() if frozen else None


def _misaligned(model: torch.nn.Module) -> list[torch.nn.Linear]:
    linear = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    return [each for each in linear if each.in_features % ALIGNMENT or each.out_features % ALIGNMENT]

"""Inputs unlike those that the task draws.

Each new value depends only on the old one, and zero stays zero, so a symmetric or triangular matrix remains so.
"""

import random
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from kernelscope.evaluation.child.comparison import is_whole
from kernelscope.evaluation.child.tensors import chunks, mapped


class _Range:
    """What a pattern needs to know of the whole tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self._frequency = tensor, random.uniform(500, 1000)
        # This factor is large enough to overflow a bare exp(), yet not a square, in the tensor's type.
        self.headroom = 16.0 if tensor.dtype == torch.float16 else 256.0

    @cached_property
    def magnitude(self) -> float:
        total = sum(part.abs().nan_to_num_(0, 0, 0).sum(dtype=torch.float32) for (part,) in chunks(self._tensor))
        return float(total) / self._tensor.numel() or 1.0

    def dice(self, x: torch.Tensor) -> torch.Tensor:
        """Returns a number in [0, 1) for each element, the same for equal values."""
        return x.float().abs().mul_(self._frequency / self.magnitude).frac_().nan_to_num_(0)


PATTERNS: dict[str, Callable[[torch.Tensor, _Range], torch.Tensor]] = {
    "large": lambda x, whole: x * whole.headroom,
    "small": lambda x, whole: x / (4 * whole.headroom),
    "mixed_signs": lambda x, whole: torch.where(whole.dice(x) < 0.5, -x, x),
    "negative": lambda x, whole: -(x.abs() + 2 * whole.magnitude * (x != 0)),
    "mixed_scales": lambda x, whole: x * whole.headroom ** (whole.dice(x) - 0.5),
    "perturbed": lambda x, whole: x * (1 - whole.dice(x) / 2),  # for a task that draws no new values itself
    "zeros": lambda x, whole: torch.zeros_like(x),
    # Sparse, so that sums of products stay among the whole numbers that 16 bits hold exactly.
    "zero_one": lambda x, whole: whole.dice(x) > 7 / 8,
}


def apply_pattern(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if name == "masks":
        return _padded(tensor) if is_constant_mask(tensor) else tensor
    if name == "scalars":
        return tensor * _scalar_factor() if is_scalar(tensor) else tensor
    if not is_continuous(tensor):
        return tensor
    whole = _Range(tensor)
    return mapped(lambda part: PATTERNS[name](part, whole), tensor)


def is_continuous(tensor: torch.Tensor) -> bool:
    """Returns False for labels, masks and single numbers, whose exact values matter."""
    return _is_float(tensor) and tensor.numel() > 1 and not is_whole(tensor)


def is_constant_mask(tensor: torch.Tensor) -> bool:
    """Returns whether it is all zeros or all ones, of any type. Any other mask may have a structure to rely on."""
    if tensor.numel() < 2 or tensor.is_complex() or (tensor.is_floating_point() and not _is_float(tensor)):
        return False
    value = tensor[(0,) * tensor.dim()].item()
    return value in (0, 1) and all(bool((part == value).all()) for (part,) in chunks(tensor))


def is_scalar(value: Any, sizes: Collection[int] = ()) -> bool:
    """Returns whether it is a number that can be changed alone. One of the inputs' `sizes` must go on matching."""
    if isinstance(value, torch.Tensor):
        return _is_float(value) and value.numel() == 1
    return type(value) is float or (type(value) is int and value > 1 and value not in sizes)


def with_other_floats(arguments: list[Any]) -> list[Any]:
    """Scales each by a factor of its own, but keeps their order, so that a lower bound stays under the upper one."""
    values, structure = tree_flatten(arguments)
    places = sorted((place for place, value in enumerate(values) if type(value) is float), key=values.__getitem__)
    for place, value in zip(places, sorted(values[place] * _scalar_factor() for place in places), strict=True):
        values[place] = value
    return list(tree_unflatten(values, structure))


def _scalar_factor() -> float:
    """Returns a factor under 1, which keeps a probability a probability."""
    return random.uniform(0.5, 0.9)


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1


def _padded(mask: torch.Tensor) -> torch.Tensor:
    """Flips the end of each row, as padding does. No row is flipped whole, which would make a softmax NaN."""
    axis = max(axis for axis, size in enumerate(mask.shape) if size > 1)
    length, trailing = mask.shape[axis], [1] * (mask.dim() - axis - 1)
    kept = torch.randint(1, length, (*mask.shape[:axis], 1, *trailing), device=mask.device)
    is_kept = torch.arange(length, device=mask.device).view(-1, *trailing) < kept
    return mapped(torch.clone, mask).copy_(is_kept == mask.bool())

"""Finds tensors in nested values, and works on large ones a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

CPU_CHUNK = 1 << 18  # elements, which stay in a core's cache
GPU_CHUNK, GPU_CHUNKS = 1 << 21, 32  # each launch must be worth its cost, and each temporary small beside the whole


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields everything inside lists, tuples and dicts, each with the subscripts that reach it."""
    if isinstance(value, dict):
        for key in sorted(value, key=repr):
            yield from leaves(value[key], f"{path}[{key!r}]")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif value is not None:
        yield path, value


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def from_bytes(blob: bytearray) -> torch.Tensor:
    return torch.frombuffer(blob, dtype=torch.uint8) if blob else torch.empty(0, dtype=torch.uint8, device="cpu")


def chunks(*tensors: torch.Tensor) -> Iterator[Sequence[torch.Tensor]]:
    """Yields matching views of tensors of one shape, in row-major order, whatever their strides."""
    elements = tensors[0].numel()
    limit = CPU_CHUNK if tensors[0].is_cpu else max(GPU_CHUNK, elements // GPU_CHUNKS)
    return _split(tensors, limit) if elements else iter(())


def _split(tensors: Sequence[torch.Tensor], limit: int) -> Iterator[Sequence[torch.Tensor]]:
    first = tensors[0]
    if first.numel() <= limit:
        yield tensors
        return
    dimension = next(index for index, size in enumerate(first.shape) if size > 1)
    rows = max(limit * first.shape[dimension] // first.numel(), 1)
    for parts in zip(*(tensor.split(rows, dimension) for tensor in tensors), strict=True):
        yield from _split(parts, limit)


def mapped(change: Callable[[torch.Tensor], torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
    """Applies an elementwise function. The result has the tensor's type, and its strides unless it was expanded."""
    is_expanded = 0 in tensor.stride()
    result = tensor.new_empty(tensor.shape) if is_expanded else tensor.new_empty_strided(tensor.shape, tensor.stride())
    for source, target in chunks(tensor, result):
        target.copy_(change(source))
    return result

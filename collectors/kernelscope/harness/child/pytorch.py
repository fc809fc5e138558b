"""What every child needs of PyTorch: a device, and tensors as plain bytes."""

import ctypes
from typing import Any

import torch

from kernelscope.harness.task import TaskError


def choose_device(wanted: str | None) -> str:
    """Returns "cpu" or "cuda". The default is a GPU, if there is one."""
    if wanted != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise TaskError(f"PyTorch {torch.__version__} finds no GPU here. The device `cpu` needs none.")
    return "cpu"


def random_state(device: str) -> list[int]:
    return torch.get_rng_state().tolist() + (torch.cuda.get_rng_state().tolist() if device == "cuda" else [])


def span_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a view of the bytes that the tensor spans, gaps included."""
    if not tensor.numel():
        return tensor.new_empty(0, dtype=torch.uint8)
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided([span], [1]).view(torch.uint8)


def to_bytes(tensor: torch.Tensor) -> memoryview:
    if not tensor.numel():
        return memoryview(b"")
    host = span_of(tensor.detach().resolve_conj().resolve_neg()).cpu()  # flat first, since a copy closes gaps
    array: Any = (ctypes.c_ubyte * host.nbytes).from_address(host.data_ptr())
    array.owner = host
    return memoryview(array).cast("B")

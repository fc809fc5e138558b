"""A call's results, and where they lie in the buffer through which the submission hands them over."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from kernelscope.evaluation.child.tensors import type_name
from kernelscope.harness.task import TaskError

ALIGNMENT = 256  # bytes


class Output(NamedTuple):
    path: str  # the subscripts that reach it in what the call returned, or else the name of an updated input
    values: torch.Tensor


class Form(NamedTuple):
    path: str
    type: str
    shape: Sequence[int]
    strides: Sequence[int]
    input_offset: int | None = None  # in bytes, for a result that was left where it lies among the inputs

    def over(self, memory: torch.Tensor, offset: int) -> torch.Tensor:
        """Raises RuntimeError if it does not lie within the memory."""
        return memory[offset:].view(getattr(torch, self.type)).as_strided(self.shape, self.strides)


def name_of(path: str) -> str:
    return path if path.startswith("input") else f"output{path}"


def as_output(path: str, value: Any, device: str) -> Output:
    if isinstance(value, bool | int | float):
        value = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu")
    if not isinstance(value, torch.Tensor):
        raise TaskError(f"{name_of(path)} is a {type(value).__name__}, not a tensor or a number.")
    dense = value.detach() if value.layout == torch.strided else value.to_dense()
    return Output(path, dense.resolve_conj().resolve_neg().to(device))


def form_of(output: Output) -> Form:
    """Describes a copy without gaps. It keeps the order of the strides, so that it is made at the memory's speed."""
    values, strides, elements = output.values, [0] * output.values.dim(), 1
    for dimension in sorted(range(values.dim()), key=lambda axis: (values.stride(axis), -axis)):
        strides[dimension], elements = elements, elements * max(values.shape[dimension], 1)
    return Form(output.path, type_name(values), list(values.shape), strides)


def offsets(forms: Sequence[Form]) -> list[int]:
    """Returns where each result starts in the buffer, and then where the last one ends."""
    found = [0]
    for form in forms:
        size = math.prod(form.shape) * getattr(torch, form.type).itemsize
        found.append(found[-1] + -(-size // ALIGNMENT) * ALIGNMENT)
    return found


def offset_within(memory: torch.Tensor, values: torch.Tensor) -> int | None:
    offset = values.data_ptr() - memory.data_ptr()
    return offset if 0 <= offset < len(memory) else None

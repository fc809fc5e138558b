"""Parse an operator's recorded arguments."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from kernelscope_analysis.dtypes import DType, dtype_of


@dataclass(frozen=True)
class Tensor:
    dims: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.dims)

    @property
    def bytes(self) -> int:
        """Return the stored size, in which a broadcast dimension takes no memory."""
        strides = self.strides or (1,) * len(self.dims)
        return math.prod(dim for dim, stride in zip(self.dims, strides, strict=True) if stride) * self.dtype.size

    def __str__(self) -> str:
        return "×".join(map(str, self.dims))


class Inputs:
    """This holds an operator's arguments by position. Asking for one that was not recorded raises LookupError."""

    def __init__(self, dims: list[Any], types: list[Any], strides: list[Any], values: list[Any]) -> None:
        self._dims, self._values = dims, values
        self._tensors = {
            position: Tensor(tuple(shape), dtype, _strides(strides, position, len(shape)))
            for position, (shape, spelling) in enumerate(zip(dims, types, strict=False))
            if _is_shape(shape) and (dtype := dtype_of(str(spelling)))
        }
        self.tensors = list(self._tensors.values())

    def __len__(self) -> int:
        return len(self._dims)

    def __getitem__(self, position: int) -> Tensor:
        return self._tensors[position]

    def has_tensor(self, position: int) -> bool:
        return position in self._tensors and bool(self._tensors[position].dims)

    def tensor_list(self, position: int) -> list[tuple[int, ...]]:
        """Return the shapes of a list of tensors. PyTorch records up to 30 of them, and not their types."""
        shapes = self._dims[position]
        if not (isinstance(shapes, list) and shapes and all(map(_is_shape, shapes))):
            raise LookupError(position)
        return [tuple(shape) for shape in shapes]

    def value(self, position: int) -> Any:
        """Return a number, a flag or a list of them."""
        try:
            return msgspec.json.decode(str(self._values[position]).lower().removesuffix("."))
        except msgspec.DecodeError as error:
            raise LookupError(position) from error

    def __str__(self) -> str:
        shaped = [tensor for tensor in self.tensors if tensor.dims][:4]
        if not shaped:
            return ", ".join(["×".join(map(str, shape)) for shape in self._dims if shape and _is_shape(shape)][:4])
        if len({tensor.dtype for tensor in shaped}) == 1:
            return f"{', '.join(map(str, shaped))} {shaped[0].dtype.name}"
        return ", ".join(f"{tensor} {tensor.dtype.name}" for tensor in shaped)


@lru_cache(maxsize=1 << 14)
def parse_inputs(text: str) -> Inputs:
    try:
        dims, types, strides, values = msgspec.json.decode(text, type=list[list[Any] | None])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return Inputs([], [], [], [])
    return Inputs(_whole(dims or []), types or [], _whole(strides or []), values or [])


def _whole(value: Any) -> Any:
    """Convert values back to integers, since a tool that rewrote the trace may have turned 8 into 8.0 or "8"."""
    if isinstance(value, list):
        return [each if type(each) is int else _whole(each) for each in value]
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return value


def _is_shape(dims: Any) -> bool:
    whole = isinstance(dims, list) and all(isinstance(dim, int) and dim >= 0 for dim in dims)
    return whole and math.prod(dims) < 2**62


def _strides(strides: list[Any], position: int, rank: int) -> tuple[int, ...] | None:
    found = strides[position] if position < len(strides) else None
    fits = isinstance(found, list) and len(found) == rank and all(isinstance(stride, int) for stride in found)
    return tuple(found) if fits and found else None

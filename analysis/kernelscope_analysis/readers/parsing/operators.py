"""Collect the operators that a file describes."""

import re
from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

import msgspec
import numpy as np

from kernelscope_analysis.dtypes import dtype_of
from kernelscope_analysis.kinds import kernel_kind
from kernelscope_analysis.profile import ABSENT, Operators, Strings

MAX_COUNT = 2**62

# TensorFlow's types of operator, which Ascend's follow, where their names do not tell their kind as a kernel's would.
_KINDS = {
    "layout": r"Cast|TransData|Transpose|TensorMove|(Strided)?Slice|AsStrided|Concat|Split|Pack$|BroadcastTo|Tile",
    "optimizer": r"(Resource)?Apply",
    "elementwise": r"(Add|BiasAdd|Sub|Mul|RealDiv|Div|Axpy|Addcmul|Addcdiv|Neg|Abs|Exp|Log|Pow|Sqrt|Rsqrt|Square"
    r"|Reciprocal|Tanh|Sigmoid|Swish|(Less|Greater|Not)?Equal|Less|Greater|Logical\w+|Select|(Zeros|Ones)Like|MemSet"
    r"|RandomUniform)s?(V\d)?$",
}


class Shape(NamedTuple):
    dtype: str  # as the file spells it
    dims: tuple[int, ...]

    @property
    def elements(self) -> int:
        return prod(self.dims)


class Operator(NamedTuple):
    """This is a row of `Operators`. Empty text is absent."""

    name: str = ""
    inputs: str = ""
    kind: str = ""
    scope: str = ""
    source: str = ""
    flops: int = ABSENT
    bytes: int = ABSENT
    precision: str = ""


class OperatorRows:
    def __init__(self) -> None:
        self._rows = {Operator(): ABSENT}

    def row(self, operator: Operator) -> int:
        return self._rows.setdefault(operator, len(self._rows) - 1)

    def build(self, strings: Strings) -> Operators:
        def code(value: object) -> int:
            if isinstance(value, int):
                return value if 0 <= value < MAX_COUNT else ABSENT
            return strings.code(str(value)) if value else ABSENT

        rows = np.array([[*map(code, operator)] for operator in self._rows], np.int64)[1:]
        return Operators(**dict(zip(Operator._fields, rows.T, strict=True)))


def kind_of_type(op_type: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, op_type)), "") or kernel_kind(op_type)


def inputs_text(shapes: Sequence[Shape]) -> str:
    """Return shapes in the form of `Ranges.inputs`."""
    if not shapes or any(abs(dim) >= MAX_COUNT for shape in shapes for dim in shape.dims):
        return ""
    return msgspec.json.encode([[each.dims for each in shapes], [each.dtype for each in shapes], None, None]).decode()


def size_of(shapes: Iterable[Shape]) -> int | None:
    """Return the tensors' bytes, or None if a type is unknown."""
    sizes = [(dtype := dtype_of(shape.dtype)) and dtype.size * shape.elements for shape in shapes]
    return None if None in sizes else sum(filter(None, sizes))


def precision_of(shape: Shape) -> str:
    return dtype.name if (dtype := dtype_of(shape.dtype)) else ""

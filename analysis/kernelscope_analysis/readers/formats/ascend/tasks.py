"""Interpret the tasks that an Ascend NPU runs, for both of its formats."""

import re
from collections.abc import Sequence

from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.readers.parsing.operators import (
    Operator,
    Shape,
    inputs_text,
    kind_of_type,
    precision_of,
    size_of,
)

# By the task's type. All others only order the work: they record an event, or wait for one.
KERNEL = re.compile(r"AI_?(CORE|CPU|VEC)|MIX_|FFTS|DSA|DVPP|^Other$", re.IGNORECASE)
COPY = re.compile(r"DMA|MEMCPY")
# These carry out a collective, which is listed as well.
PART_OF_COLLECTIVE = re.compile(r"^hcom_|AivKernel|AicpuKernel$|^aiv_(all|reduce|broadcast)")

_COLLECTIVE = re.compile(r"hcom_([A-Za-z]+)")
_STREAMING = ("elementwise", "layout", "norm", "softmax", "reduction", "rotary")
_READS_A_PART = re.compile(r"Slice|AsStrided")
_READS_NOTHING = re.compile(r"(Zeros|Ones)Like")


def collective_of(name: str) -> str:
    """Return "allReduce" for a name such as `hcom_allReduce__445_2`, in which the numbers count the calls."""
    return found[1] if (found := _COLLECTIVE.match(name)) else ""


def shapes(dims: str, types: str) -> list[Shape]:
    """Parse tensors such as `"4,1024;2"` of the types `INT32;INT64`. An optional one that was not given has none."""
    pairs = zip(types.split(";"), dims.strip('" ').split(";"), strict=False) if types.strip() not in ("", "N/A") else ()
    return [
        Shape(dtype.strip().removeprefix("DT_"), tuple(int(dim) for dim in re.findall(r"\d{1,18}", text)))
        for dtype, text in pairs
    ]


def describe(op_type: str, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> Operator:
    """Describe an operator. It has a cost where its shapes tell all that it does."""
    operator = Operator(op_type, inputs_text(inputs), kind_of_type(op_type))
    read, written = (size_of(each for each in side if each.dims) for side in (inputs, outputs))
    if read is None or not written:
        return operator
    if re.fullmatch(r"(Batch)?MatMul(V\d)?", op_type) and (flops := _matmul_flops(inputs, outputs[0])) != ABSENT:
        return operator._replace(flops=flops, bytes=read + written, precision=precision_of(inputs[0]))
    if operator.kind not in _STREAMING:
        return operator
    read = 0 if _READS_NOTHING.match(op_type) else written if _READS_A_PART.search(op_type) else read
    return operator._replace(flops=0, bytes=read + written)


def _matmul_flops(inputs: Sequence[Shape], result: Shape) -> int:
    """Return the FLOPs, whichever operand is transposed, or ABSENT where the shapes are those of tiles."""
    if len(inputs) < 2 or min(len(inputs[0].dims), len(result.dims)) < 2:
        return ABSENT
    (m, n), (rows, columns) = result.dims[-2:], inputs[0].dims[-2:]
    k = columns if rows == m else rows
    fits = m in (rows, columns) and k * n > 0 and inputs[1].elements % (k * n) == 0
    return 2 * result.elements * k if fits else ABSENT

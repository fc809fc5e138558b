"""Find the shapes, FLOPs and bytes of a GPU's kernels, in the compiled programs that an XPlane file holds."""

import math
import re
from collections.abc import Iterator
from typing import Any

from kernelscope_analysis.kinds import kernel_kind
from kernelscope_analysis.readers.parsing.operators import Operator, Shape, inputs_text, precision_of, size_of
from kernelscope_analysis.readers.parsing.protobuf import Schema, parse, text

SCHEMA = Schema(
    Program={1: "Module module"},
    Module={3: "repeated Computation computations"},
    Computation={2: "repeated Instruction instructions", 5: "int64 id"},
    Instruction={
        1: "bytes name",
        2: "bytes opcode",
        3: "Shape shape",
        28: "bytes target",
        30: "DotDimensions dot",
        35: "int64 id",
        36: "repeated int64 operands",
        38: "repeated int64 called",
    },
    Shape={2: "int32 type", 3: "repeated int64 dims", 4: "repeated Shape parts"},
    DotDimensions={1: "repeated int64 contracting"},
)
_TYPES = {1: "pred", 2: "s8", 3: "s16", 4: "s32", 5: "s64", 6: "u8", 7: "u16", 8: "u32", 9: "u64", 10: "f16"}
_TYPES |= {11: "f32", 12: "f64", 16: "bf16"} | dict.fromkeys((19, 20, 23, 24, 25, 28, 29), "float8")
# These touch a part of their operands, or do work that their shapes alone do not tell.
_WITHOUT_COST = re.compile(rb"slice|gather|scatter|sort|convolution|custom-call|-dot")


class Program:
    def __init__(self, content: bytes) -> None:
        program = parse(SCHEMA["Program"], content)
        self._computations = {each.id: each for each in (program.module.computations if program else ())}
        # XLA names a kernel after its instruction, with underscores for all punctuation.
        self._by_name = {
            _symbol(text(instruction.name)): (computation, instruction)
            for computation in self._computations.values()
            for instruction in computation.instructions
            if instruction.opcode in (b"fusion", b"custom-call")
        }
        self._by_id: dict[int, dict[int, Any]] = {}  # of each computation, once it is needed

    def describe(self, hlo_op: str, kernel: str) -> Operator:
        """Describe a kernel by its instruction, or else by its own name, which equal fusions share."""
        if not (found := self._by_name.get(_symbol(hlo_op or kernel))):
            return Operator(hlo_op)
        computation, instruction = found
        inputs, outputs = self._inputs(computation, instruction), _shapes(instruction.shape)
        operator, kind = Operator(text(instruction.name), inputs_text(inputs)), kernel_kind(kernel)
        if instruction.opcode == b"fusion":
            fused = list(self._fused(instruction))
            if any(_WITHOUT_COST.search(each.opcode) for _, each in fused):
                return operator
            dots = [self._dot(inside, each) for inside, each in fused if each.opcode == b"dot"]
            if kind in ("other", "matmul"):
                kind = "reduction" if any(each.opcode == b"reduce" for _, each in fused) else "elementwise"
        elif re.search(rb"blas.*(gemm|matmul)", instruction.target) and kind == "matmul" and "educe" not in kernel:
            outputs = outputs[:1]  # the rest is its workspace
            dots = [_library_gemm(inputs, outputs[0])]
        else:
            return operator
        if (moved := size_of([*inputs, *outputs])) is None:
            return operator
        flops, precision = sum(flops for flops, _ in dots), max(dots, default=(0, ""))[1]
        kind = "matmul" if dots else kind
        return operator._replace(kind=kind, flops=flops, bytes=moved, precision=precision)

    def _inputs(self, computation: Any, instruction: Any) -> list[Shape]:
        if computation.id not in self._by_id:
            self._by_id[computation.id] = {each.id: each for each in computation.instructions}
        known = self._by_id[computation.id]
        return [shape for each in instruction.operands if each in known for shape in _shapes(known[each].shape)]

    def _fused(self, instruction: Any) -> Iterator[tuple[Any, Any]]:
        """Yield the instructions inside a fusion, each with its computation."""
        pending, seen = list(instruction.called), set()
        while pending:
            if (number := pending.pop()) not in seen and (computation := self._computations.get(number)):
                seen.add(number)
                for each in computation.instructions:
                    pending += each.called
                    yield computation, each

    def _dot(self, computation: Any, instruction: Any) -> tuple[int, str]:
        left = self._inputs(computation, instruction)[0]
        depth = math.prod(left.dims[axis] for axis in instruction.dot.contracting)
        return 2 * _shapes(instruction.shape)[0].elements * depth, precision_of(left)


def _library_gemm(inputs: list[Shape], result: Shape) -> tuple[int, str]:
    """Return the FLOPs and precision. The operands hold batch·m·k and batch·k·n elements, and the result batch·m·n."""
    batch = math.prod(result.dims[:-2])
    depth = math.isqrt(inputs[0].elements * inputs[1].elements // max(result.elements * batch, 1))
    return 2 * result.elements * depth, precision_of(inputs[0])


def _shapes(shape: Any) -> list[Shape]:
    if shape.parts:
        return [each for part in shape.parts for each in _shapes(part)]
    return [Shape(_TYPES.get(shape.type, ""), tuple(shape.dims))]


def _symbol(name: str) -> str:
    return re.sub(r"\W", "_", name.removesuffix(".kd"))

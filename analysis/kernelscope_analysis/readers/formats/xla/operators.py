"""Describe the operator behind a GPU's kernel or a TPU's op."""

import re
from collections.abc import Callable

from kernelscope_analysis.kinds import kernel_kind
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.readers.formats.xla.events import Stats
from kernelscope_analysis.readers.formats.xla.hlo import Program
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.operators import Operator, Shape, inputs_text, kind_of_type

Programs = Callable[[str], Program | None]  # by id

_SHAPE = re.compile(r"\b([a-z]\w{1,16})\[((?:\d{1,18},?){0,16})\]")
_TPU_KINDS = {
    "convolution": "convolution",
    "loop fusion|non-fusion elementwise|broadcast|iota|rng": "elementwise",
    "data formatting|copy|transpose|reshape|concatenate|pad": "layout",
    "gather|scatter|sort|slice": "indexing",
    "reduce|input fusion": "reduction",
}


def of_kernel(kernel: str, stats: Stats, programs: Programs) -> Operator:
    scope, framework_op = _scope(str(stats.name or stats.outer_op or stats.tf_op))
    # The kernels of a CUDA graph all bear the name and the scope of the whole graph.
    is_in_graph = str(stats.hlo_op).startswith("command_buffer")
    hlo_op = "" if is_in_graph else str(stats.hlo_op)
    program = programs(str(stats.program_id))
    operator = program.describe(hlo_op, kernel) if program else Operator(hlo_op)
    if is_in_graph:
        return operator
    inputs = operator.inputs or inputs_text(_shapes(str(stats.shape)))
    kind = operator.kind or (kind_of_type(framework_op) if kernel_kind(kernel) == "other" else "")
    return operator._replace(name=operator.name or framework_op, inputs=inputs, kind=kind, scope=scope)


def of_tpu_op(name: str, stats: Stats) -> Operator:
    category, (scope, primitive) = str(stats.hlo_category), _scope(str(stats.tf_op))
    # The instruction reads `%name = result opcode(operands), attributes`.
    operands = re.search(r" [a-z][\w-]*\((.*)", str(stats.long_name).partition(" = ")[2])
    inputs = _shapes(operands[1]) if operands else []
    flops, moved = whole_number(stats.model_flops or stats.flops), whole_number(stats.bytes_accessed)
    kind = next((kind for pattern, kind in _TPU_KINDS.items() if re.search(pattern, category)), "")
    if kind == "convolution" and "conv" not in primitive.lower():  # a TPU runs every matmul as a convolution
        kind = "matmul"
    kind = kind or kernel_kind(name, primitive)
    # A kernel that the user wrote has a cost only if the user gave one, and then it is one of matrix work.
    if category == "custom-call" and flops > 0 and kind not in MATRIX_KINDS:
        kind = "matmul"
    is_unknown = category == "custom-call" and flops <= 0
    if is_unknown or max(flops, moved) <= 0 or re.search(r"-(start|done)$", category):
        flops = moved = ABSENT
    # The matrix unit multiplies wider floats in BF16 too.
    precision = "int8" if len(inputs) > 1 and all(each.dtype == "s8" for each in inputs[:2]) else "bf16"
    return Operator(category, inputs_text(inputs), kind, scope, str(stats.source), flops, moved, precision)


def _scope(framework_op: str) -> tuple[str, str]:
    """Split `jit(f)/layer/dot_general:` or `model/dense/MatMul_1:MatMul` into its scopes and its operator."""
    path, _, kind = framework_op.partition(":")
    scope, _, last = path.rpartition("/")
    return ("", "") if path == "XlaModule" else (scope, kind or last.partition("[")[0])


def _shapes(text: str) -> list[Shape]:
    return [Shape(dtype, tuple(map(int, re.findall(r"\d+", dims)))) for dtype, dims in _SHAPE.findall(text)]

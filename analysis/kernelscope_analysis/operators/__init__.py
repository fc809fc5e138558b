"""Compute the FLOPs and bytes of PyTorch's and the serving engines' operators, from their shapes and types."""

import re

from kernelscope_analysis.operators import attention, engines, indexing, matrix, streaming, tensor_lists
from kernelscope_analysis.operators.cost import Cost
from kernelscope_analysis.operators.inputs import Inputs
from kernelscope_analysis.operators.paged_attention import Lengths, is_paged_attention, paged_attention

_MODELS = matrix.MODELS | attention.MODELS | indexing.MODELS | streaming.MODELS | engines.MODELS
_GENERATED = ("triton_poi_", "triton_red_", "triton_per_")
_TEMPLATE = re.compile(r"triton_tem_(?!.*(flex|conv))")
# The grids of these kernels tell sizes that their operators' shapes leave out.
SIZED_BY_GRID = re.compile(r"multi_tensor_apply|CatArray|index_elementwise_kernel|vectorized_gather_kernel")


def has_model(operator: str) -> bool:
    name = operator.removeprefix("aten::")
    is_generated = name.startswith(_GENERATED) or bool(_TEMPLATE.match(name))
    is_special = name == "index" or tensor_lists.is_list_operator(name) or is_paged_attention(name)
    return name in _MODELS or is_generated or is_special


def is_streaming(operator: str) -> bool:
    """Return whether this is one of PyTorch's operators that only stream through memory."""
    return operator.removeprefix("aten::") in streaming.MODELS


def is_pointwise(operator: str) -> bool:
    return operator.startswith("aten::") and operator.removeprefix("aten::").rstrip("_") in streaming.POINTWISE


def cost_of(
    operator: str,
    inputs: Inputs,
    kernel: str = "",
    blocks: int = 0,
    lengths: Lengths | None = None,
    cache_size: int | None = None,
) -> Cost | None:
    """Return the operator's cost, or None if it has no model or the trace lacks an argument that it needs."""
    name = operator.removeprefix("aten::")
    try:
        if tensor_lists.is_list_operator(name):
            return tensor_lists.list_cost(name, inputs, kernel, blocks)
        if name == "index":
            return indexing.index(inputs, kernel, blocks)
        if is_paged_attention(name):
            return paged_attention(name, inputs, lengths, cache_size)
        if _TEMPLATE.match(name):
            return matrix.template(inputs)
        return streaming.generated(inputs, name) if name.startswith(_GENERATED) else _MODELS[name](inputs)
    except (LookupError, ValueError, TypeError, ArithmeticError):
        return None

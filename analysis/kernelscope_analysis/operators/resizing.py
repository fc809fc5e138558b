"""Give an operator's arguments another number of tokens, and keep what the model fixes."""

import msgspec

from kernelscope_analysis.operators.inputs import Inputs, parse_inputs
from kernelscope_analysis.operators.paged_attention import is_paged_attention

UNKNOWN_TOKENS = 0

# GEMMs of activations and a weight: the positions of the two.
_LINEAR = {
    **dict.fromkeys(("aten::mm", "aten::_scaled_mm", "aten::_int_mm"), (0, 1)),
    **dict.fromkeys(("aten::addmm", "aten::_addmm_activation"), (1, 2)),
    **dict.fromkeys(("vllm::rocm_unquantized_gemm", "aiter::gemm_a16w16", "aiter::gemm_a8w8"), (0, 1)),
    **dict.fromkeys(("_C::marlin_gemm", "_C::gptq_marlin_gemm"), (0, 2)),
    **dict.fromkeys(("_C::machete_mm", "sgl_kernel::fp8_scaled_mm", "sgl_kernel::int8_scaled_mm"), (0, 1)),
    **dict.fromkeys(("_C::cutlass_scaled_mm", "_C::cutlass_scaled_fp4_mm"), (1, 2)),
}


def is_linear(operator: str) -> bool:
    return operator in _LINEAR


def weight_bytes(operator: str, inputs: Inputs) -> int:
    """Return the size of a linear layer's weight, which is known even where its number of tokens is not."""
    return inputs[_LINEAR[operator][1]].bytes if is_linear(operator) and inputs.has_tensor(_LINEAR[operator][1]) else 0


def recorded_tokens(operator: str, inputs: str) -> int | None:
    """Return how many tokens a linear layer or an engine's attention was called with."""
    position = _LINEAR[operator][0] if is_linear(operator) else 0 if is_paged_attention(operator) else None
    arguments = parse_inputs(inputs)
    return arguments[position].dims[0] if position is not None and arguments.has_tensor(position) else None


def resized(operator: str, inputs: str, tokens: int) -> str:
    """Return the arguments for this many tokens, or nothing if it is not known which dimension counts them."""
    if (recorded := recorded_tokens(operator, inputs)) is None:
        return ""
    arguments, weight_at = parse_inputs(inputs), _LINEAR.get(operator, (None, None))[1]
    dims, *rest = msgspec.json.decode(inputs)
    for position in filter(arguments.has_tensor, range(len(dims))):
        first, *others = arguments[position].dims
        if position != weight_at and others and first == recorded:
            dims[position] = [tokens, *others] if tokens != UNKNOWN_TOKENS else []
            rest[0][position] = rest[0][position] if tokens != UNKNOWN_TOKENS else ""
    return msgspec.json.encode([dims, *rest]).decode()

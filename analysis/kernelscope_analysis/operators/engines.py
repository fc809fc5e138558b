"""Model the operators of vLLM, SGLang and AITER. A KV cache's pool is an argument of many, and is never traffic."""

from functools import partial

from kernelscope_analysis.dtypes import DType
from kernelscope_analysis.operators.cost import Cost, Model
from kernelscope_analysis.operators.inputs import Inputs, Tensor
from kernelscope_analysis.operators.streaming import unary

FP4 = DType("fp4", 1, packed=2)
ACTIVATION_SIZE = 2  # bytes: a quantized GEMM writes 16-bit results


def _gemm(x: Tensor, weight: Tensor, n: int, dtype: DType | None = None, scale_bytes: int = 0) -> Cost:
    dtype, weights = dtype or x.dtype, weight.bytes + scale_bytes
    written = x.elements // x.dims[-1] * n * max(dtype.size, ACTIVATION_SIZE)
    return Cost("matmul", 2 * x.elements * dtype.packed * n, x.bytes + weights, written, dtype)


def linear(inputs: Inputs) -> Cost:
    """Model x[M, K] by weight[N, K]."""
    return _gemm(inputs[0], inputs[1], inputs[1].dims[0])


def quantized_gemm(inputs: Inputs) -> Cost:
    """Model x[M, K] by weight[K, N], whose K may be packed."""
    return _gemm(inputs[0], inputs[1], inputs[1].dims[-1])


def quantized_gemm_into(inputs: Inputs, dtype: DType | None = None) -> Cost:
    """Model a GEMM whose arguments are its result, its operands and their scales."""
    return _gemm(inputs[1], inputs[2], inputs[0].dims[-1], dtype, inputs[4].bytes)


def marlin(inputs: Inputs) -> Cost:
    x, weight = inputs[0], inputs[2]
    return _gemm(x, weight, _count(inputs, _marlin_sizes_at(inputs) + 1), scale_bytes=_marlin_scales(inputs).bytes)


def marlin_experts(inputs: Inputs) -> Cost:
    x, weight, at = inputs[0], inputs[2], _marlin_sizes_at(inputs)
    rows, n = x.dims[0] * _count(inputs, at - 3), _count(inputs, at + 1)  # each token goes to top-k experts
    weights = (weight.bytes + _marlin_scales(inputs).bytes) * _share_of_experts(weight.dims[0], rows, 1)
    return _experts_cost(x, 2 * rows * n * x.dims[-1], weights, rows * n * ACTIVATION_SIZE)


def _marlin_sizes_at(inputs: Inputs) -> int:
    """Return the position of the arguments M, N and K, which differs between versions."""
    m, k = inputs[0].dims
    for position in range(3, len(inputs) - 2):
        try:
            if (inputs.value(position), inputs.value(position + 2)) == (m, k):
                return position
        except LookupError:
            continue
    raise LookupError("M, N and K")


def _count(inputs: Inputs, position: int) -> int:
    if type(count := inputs.value(position)) is not int or not 0 < count < 2**31:
        raise ValueError("This argument is no size, so the operator has another signature.")
    return count


def _marlin_scales(inputs: Inputs) -> Tensor:
    return max((inputs[position] for position in (3, 4) if inputs.has_tensor(position)), key=lambda each: each.bytes)


def fused_experts(inputs: Inputs) -> Cost:
    """Model both GEMMs of every expert, with weights of [experts, outputs, inputs] that may be packed."""
    x, up, down, (tokens, top_k) = inputs[0], inputs[1], inputs[2], inputs[3].dims
    experts, packed = up.dims[0], x.dims[-1] / up.dims[-1]
    flops = 2 * tokens * top_k * packed * (up.elements + down.elements) / experts
    return _experts_cost(x, flops, (up.bytes + down.bytes) * _share_of_experts(experts, tokens, top_k), x.bytes)


def _share_of_experts(experts: int, tokens: int, top_k: int) -> float:
    """Return the share of experts that get a token if routing is even. A trace does not hold the routing."""
    return 1 - (1 - min(top_k / experts, 1)) ** tokens


def _experts_cost(x: Tensor, flops: float, weights: float, written: int) -> Cost:
    return Cost("matmul", flops, x.bytes + weights, written, x.dtype, is_upper_bound=True)


def cache_write(inputs: Inputs) -> Cost:
    """Model the copy of new keys and values into the pool, whose type may be narrower."""
    key, value, pool = inputs[0], inputs[1], inputs[2]
    return Cost("kv_cache", 0, key.bytes + value.bytes, (key.elements + value.elements) * pool.dtype.size, pool.dtype)


def rotary(inputs: Inputs) -> Cost:
    """Model a rotary embedding that rotates queries and keys in place."""
    moved = inputs[1].bytes + inputs[2].bytes
    return Cost("rotary", 6 * (inputs[1].elements + inputs[2].elements), moved, moved, inputs[1].dtype)


def add_and_norm(inputs: Inputs) -> Cost:
    """Model a norm that reads a residual, and writes the sum as well as the result."""
    return unary(inputs, "norm", flops=7, reads=2, extra_size=inputs[0].dtype.size)


def elementwise_into(inputs: Inputs) -> Cost:
    """Model an activation or a quantizer whose arguments begin with its result and its input."""
    result, x = inputs[0], inputs[1]
    return Cost("elementwise", x.elements, x.bytes, result.bytes, x.dtype)


_NAMES: dict[str, Model] = {
    "vllm::rocm_unquantized_gemm aiter::gemm_a16w16 aiter::gemm_a8w8": linear,
    "_C::machete_mm sgl_kernel::fp8_scaled_mm sgl_kernel::int8_scaled_mm": quantized_gemm,
    "_C::cutlass_scaled_mm": quantized_gemm_into,
    "_C::cutlass_scaled_fp4_mm": partial(quantized_gemm_into, dtype=FP4),
    "_C::marlin_gemm _C::gptq_marlin_gemm": marlin,
    "_moe_C::moe_wna16_marlin_gemm": marlin_experts,
    """vllm::fused_experts vllm::inplace_fused_experts vllm::outplace_fused_experts
    sglang::inplace_fused_experts sglang::outplace_fused_experts""": fused_experts,
    """_C_cache_ops::reshape_and_cache _C_cache_ops::reshape_and_cache_flash _C_cache_ops::concat_and_cache_mla
    sglang::store_cache""": cache_write,
    "_C::rotary_embedding sgl_kernel::rotary_embedding": rotary,
    "_C::rms_norm sgl_kernel::rmsnorm aiter::rms_norm aiter::rmsnorm": partial(unary, kind="norm", flops=6),
    """_C::fused_add_rms_norm sgl_kernel::fused_add_rmsnorm aiter::add_rmsnorm
    aiter::rmsnorm2d_fwd_with_add_ck""": add_and_norm,
    """_C::silu_and_mul _C::gelu_and_mul _C::gelu_tanh_and_mul _C::swigluoai_and_mul sgl_kernel::silu_and_mul
    _C::static_scaled_fp8_quant _C::dynamic_per_token_scaled_fp8_quant""": elementwise_into,
}
MODELS: dict[str, Model] = {name: model for names, model in _NAMES.items() for name in names.split()}

import json

import pytest

from kernelscope_analysis.metrics.batches import batch_of
from kernelscope_analysis.operators import cost_of
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.operators.paged_attention import Lengths

TYPES = {"h": "c10::BFloat16", "f": "float", "q": "c10::Float8_e4m3fn", "b": "unsigned char", "i": "int", "l": "long"}
POOL = ("b", 4_000_000, 16, 2, 64)
MARLIN = [("h", 8, 256), None, ("i", 16, 1024), None, ("h", 2, 512), None, None, None, ("i", 132), 7, 8, 512, 256]
EXPERTS = [("h", 1, 256), None, ("i", 8, 16, 1024), None, ("h", 8, 2, 512), 16, 1, False, 7, 1, 512, 256]


def inputs(arguments):
    """Tuples are a tensor's type and shape, and the rest are values."""
    dims = [each[1:] if isinstance(each, tuple) else [] for each in arguments]
    types = [TYPES[each[0]] if isinstance(each, tuple) else "Scalar" for each in arguments]
    values = ["" if isinstance(each, tuple) or each is None else str(each) for each in arguments]
    return parse_inputs(json.dumps([dims, types, None, values]))


@pytest.mark.parametrize(
    ("operator", "arguments", "flops", "moved"),
    [
        ("aiter::gemm_a16w16", [("h", 8, 256), ("h", 512, 256)], 2 * 8 * 512 * 256, 4096 + 262144 + 8192),
        (
            "_C::cutlass_scaled_mm",
            [("h", 8, 512), ("q", 8, 256), ("q", 256, 512), ("f", 8, 1), ("f", 512)],
            2 * 8 * 512 * 256,
            2048 + 131072 + 2048 + 8192,
        ),
        (
            "_C::cutlass_scaled_fp4_mm",
            [("h", 8, 512), ("b", 8, 128), ("b", 512, 128), ("q", 128, 16), ("q", 512, 16)],
            2 * 8 * 512 * 256,
            1024 + 65536 + 8192 + 8192,
        ),
        ("_C::machete_mm", [("h", 8, 256), ("i", 32, 512)], 2 * 8 * 512 * 256, 4096 + 65536 + 8192),
        ("_C::marlin_gemm", MARLIN, 2 * 8 * 512 * 256, 4096 + 65536 + 2048 + 8192),
        ("_moe_C::moe_wna16_marlin_gemm", EXPERTS, 2 * 512 * 256, 512 + 65536 + 2048 + 1024),
        (
            "vllm::fused_experts",  # one token reads 2 of the 8 experts
            [("h", 1, 256), ("h", 8, 1024, 256), ("h", 8, 256, 512), ("f", 1, 2), ("i", 1, 2)],
            6 * 2 * 256 * 512,
            512 + 2 * 3 * 256 * 512 * 2 + 512,
        ),
        ("_C_cache_ops::reshape_and_cache_flash", [("h", 8, 2, 64), ("h", 8, 2, 64), POOL, POOL], 0, 4096 + 2048),
        ("sgl_kernel::silu_and_mul", [("h", 8, 512), ("h", 8, 1024)], 8192, 16384 + 8192),
    ],
)
def test_costs(operator, arguments, flops, moved):
    cost = cost_of(operator, inputs(arguments))
    assert (cost.flops, cost.bytes) == (flops, moved)


@pytest.mark.parametrize("n", [[512], -512, True, 2**40])
def test_an_argument_that_is_no_size_gives_no_cost(n):
    assert cost_of("_C::marlin_gemm", inputs([*MARLIN[:-2], n, 256])) is None


def test_attention_counts_the_requests_lengths_and_not_the_pool():
    # One request extends a prefix of 2 tokens by 3, which see 3, 4 and 5 keys. Another decodes its 10th token.
    lengths = batch_of(
        "step[MIXED bs=2 c=1 g=1 c_sq=3 c_sk=5 c_sqsq=9 c_sqsk=15 g_sq=1 g_sk=10 g_sqsq=1 g_sqsk=10]"
    ).lengths
    cost = cost_of("aiter::mha_batch_prefill", inputs([("h", 4, 8, 64), POOL, POOL]), lengths=lengths)
    assert (cost.flops, cost.bytes) == (4 * 8 * 64 * (3 + 4 + 5 + 10), 2 * 15 * 2 * 64 + 2 * 4 * 8 * 64 * 2)


def test_latent_attention_reads_one_vector_for_each_cached_token():
    arguments = inputs([("h", 2, 16, 192), ("h", 2, 512), ("h", 2, 1, 64)])
    cost = cost_of("vllm::unified_mla_attention_with_output", arguments, lengths=Lengths(2, 900, 2, 900), cache_size=1)
    assert (cost.flops, cost.bytes) == (2 * 16 * 900 * (576 + 512), 900 * 576 + 2 * 2 * 16 * 192 * 2)
    assert not cost_of("vllm::unified_mla_attention_with_output", arguments, lengths=Lengths(2, 2, 4, 4))


def test_a_compiled_write_to_a_static_cache_does_not_count_the_cache():
    arguments = inputs([("l", 1), ("h", 8, 512), ("h", 8, 4, 1035, 128)])
    assert cost_of("triton_poi_fused_add_index_copy_3", arguments) is None
    assert cost_of("triton_poi_fused_add_3", arguments)


@pytest.mark.parametrize(
    ("name", "tokens", "lengths"),
    [
        ("execute_context_1(888_788544)_generation_3(3)", 891, None),
        ("execute_9_context_1(sq8sk8sqsq64sqsk64)_generation_1(sq1sk20sqsq1sqsk20)", 9, (9, 28, 65, 84)),
        ("step[DECODE bs=64]", 64, None),
        ("step[EXTEND bs=2 toks=12 c_sqsq=80 c_sqsk=120 c_sk=20]", 12, (12, 20, 80, 120)),
        ("step[MIXED bs=2]", -1, None),
    ],
)
def test_the_ranges_of_steps(name, tokens, lengths):
    assert (batch_of(name).tokens, batch_of(name).lengths) == (tokens, lengths)

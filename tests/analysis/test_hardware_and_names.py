import pytest

from kernelscope_analysis import InputError, Options
from kernelscope_analysis.hardware import describe
from kernelscope_analysis.kinds import GROUPED_GEMM, QUANTIZED_GEMM, kernel_kind
from kernelscope_analysis.names import short_name
from kernelscope_analysis.profile import Device


@pytest.mark.parametrize(
    ("device", "tflops", "gb_s"),
    [
        (Device(name="NVIDIA L4"), 121, 300),
        (Device(name="NVIDIA L40S"), 362, 864),
        (Device(name="NVIDIA A10"), 125, 600),
        (Device(name="NVIDIA A100-SXM4-80GB"), 312, 2039),
        (Device(name="NVIDIA H100 PCIe"), 756, 2000),
        (Device(name="NVIDIA H100 80GB HBM3"), 989.4, 3352),
        (Device(name="NVIDIA GH200 480GB"), 989.4, 4000),
        (Device(name="NVIDIA GH200 144G HBM3e"), 989.4, 4800),
        (Device(name="NVIDIA GB200"), 2500, 8000),
        (Device(name="NVIDIA B300 SXM6 AC"), 2250, 7750),
        (Device(name="NVIDIA GB300"), 2500, 8000),
        (Device(name="NVIDIA GB10"), 125, 273),
        (Device(name="NVIDIA H20-3e"), 148, 4800),
        (Device(name="NVIDIA L20"), 119.5, 864),
        (Device(name="NVIDIA A30"), 165, 933),
        (Device(name="NVIDIA RTX 6000 Ada Generation"), 364, 960),
        (Device(name="NVIDIA RTX PRO 6000 Blackwell Workstation Edition", processors=188), 503.8, 1792),
        (Device(name="NVIDIA RTX PRO 6000 Blackwell Server Edition", bandwidth_gb_s=1600), 467.8, 1600),
        (Device(name="AMD Instinct MI308X"), 204, 5300),
        (Device(name="AMD Instinct MI250X/MI250", processors=104), 181, 1638),
        (Device(architecture="gfx942", processors=304, memory_bytes=256 << 30), 1307.4, 6000),
    ],
)
def test_gpus_with_similar_names_are_told_apart(device, tflops, gb_s):
    hardware = describe(device, Options())
    assert (hardware.known, hardware.tflops["fp16"].datasheet, hardware.bandwidth_gb_s.datasheet) == (
        True,
        tflops,
        gb_s,
    )
    assert hardware.tflops["fp16"].attainable < tflops


def test_an_unknown_gpu_is_derived_from_its_architecture_and_completed_by_the_user():
    device = Device(name="NVIDIA GeForce RTX 4070", architecture="sm_89", processors=64)
    derived, completed = describe(device, Options()), describe(device, Options(peak_tflops=60, bandwidth_gb_s=504))
    assert (derived.known, derived.tflops["fp16"].datasheet, derived.bandwidth_gb_s) == (False, 165.2 / 2, None)
    assert (completed.tflops["tf32"].datasheet, completed.bandwidth_gb_s.datasheet) == (pytest.approx(30), 504)


@pytest.mark.parametrize(
    ("device", "tflops", "gb_s"),
    [
        (Device(name="NVIDIA A100-SXM4-40GB MIG 2g.10gb", processors=27), 78, 1555 / 4),
        (Device(name="NVIDIA H100 80GB HBM3 MIG 1g.20gb", processors=16), 989.4 * 16 / 132, 3352 / 4),
        (Device(name="NVIDIA H200 MIG 3g.71gb"), 989.4 * 3 / 7, 4800 / 2),
        (Device(name="NVIDIA A30 MIG 1g.6gb"), 165 / 4, 933 / 4),
    ],
)
def test_a_mig_slice_gets_its_share_of_the_processors_and_of_the_memory(device, tflops, gb_s):
    hardware = describe(device, Options())
    assert (hardware.tflops["fp16"].datasheet, hardware.bandwidth_gb_s.datasheet) == pytest.approx((tflops, gb_s))
    assert hardware.bandwidth_gb_s.attainable < gb_s
    assert "scaled to this partition" in hardware.note


def test_a_partition_of_unknown_memory_gets_no_bandwidth_and_no_export_models_rate():
    hardware = describe(Device(architecture="gfx942", processors=38), Options())
    assert (hardware.tflops["fp16"].datasheet, hardware.bandwidth_gb_s) == (pytest.approx(1307.4 / 8, rel=0.001), None)


def test_models_that_a_profile_cannot_tell_apart_are_both_named():
    hardware = describe(Device(architecture="gfx90a", processors=104), Options())
    assert (hardware.name, hardware.known) == ("AMD Instinct MI210 or MI250 (one die)", True)


def test_an_export_model_has_its_own_fp64_and_its_note_says_what_is_borrowed():
    hardware = describe(Device(name="NVIDIA H800"), Options())
    assert (hardware.tflops["fp64"].datasheet, hardware.tflops["bf16"].datasheet) == (1, 989.4)
    assert "LLM-Prof" in hardware.note
    assert "those of the H100" in hardware.note


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_options_must_be_positive_numbers(value):
    with pytest.raises(InputError, match="step_ms"):
        Options(step_ms=value)


@pytest.mark.parametrize(
    ("name", "short", "kind"),
    [
        (
            "void at::native::vectorized_elementwise_kernel<8, at::native::CUDAFunctor_add<c10::BFloat16>, "
            "std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)",
            "add elementwise (bf16)",
            "elementwise",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x256_nt>(Params)",
            "cutlass_80_simt_sgemm_128x256_nt",
            "matmul",
        ),
        ("sm90_xmma_fprop_implicit_gemm_bf16", "sm90_xmma_fprop_implicit_gemm_bf16", "convolution"),
        ("_ZN4vllm23rotary_embedding_kernelIfEEvPKl", "rotary_embedding_kernel", "rotary"),
        ("void fbgemm_gpu::permute_2D_data_kernel<true>(int)", "permute_2D_data_kernel", "layout"),
        ("fast_hadamard_transform_kernel", "fast_hadamard_transform_kernel", "other"),
        ("void flashinfer::norm::RMSNormKernel<8>(int)", "RMSNormKernel", "norm"),
        ("small_reduce", "small_reduce", "reduction"),
        ("triton_poi_fused_addmm_gelu_0", "triton_poi_fused_addmm_gelu_0", "elementwise"),
        ("ncclDevKernel_AllReduce_Sum_f32(ncclDevComm*)", "ncclDevKernel_AllReduce_Sum_f32", "communication"),
        ("void dpsk::ep::internode::dispatch<false, 8>(int4*, float*)", "internode::dispatch", "communication"),
        ("_ZN7deep_ep12internode_ll7combineILi7168EEEvPv", "internode_ll::combine", "communication"),
        ("void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", "get_dispatch_layout", "routing"),
        ("void vllm::cross_device_reduce_1stage<__half, 2>()", "cross_device_reduce_1stage (fp16)", "communication"),
        ("void trt::oneShotAllReduceKernel<2>(Params)", "oneShotAllReduceKernel", "communication"),
        ("_ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdINS_4PipeEEEEEv", "Rmsnorm2dFwd", "norm"),
        ("_ZN7ck_tile6kentryILi2ENS_13FmhaFwdKernelINS_4PipeEEEEEv", "FmhaFwd", "attention"),
        ("void marlin_moe_wna16::Marlin<128, 1>(int4 const*, float const*)", "marlin_moe_wna16::Marlin", "matmul"),
        ("void cutlass::device_kernel<dpsk::fp8_acc::GemmKernel>(Params)", "fp8_acc::GemmKernel", "matmul"),
        (
            "void cutlass::device_kernel<flash::FlashAttnFwdSm90<cutlass::half_t>>()",
            "FlashAttnFwdSm90 (fp16)",
            "attention",
        ),
        ("void vllm::concat_and_cache_mla_kernel<1>(float*)", "concat_and_cache_mla_kernel", "kv_cache"),
        ("void vllm::moe::topkGatingSoftmax<8, 32>(float*)", "topkGatingSoftmax", "routing"),
        ("void flashinfer::sampling::TopKSamplingFromProbKernel<4>()", "TopKSamplingFromProbKernel", "sampling"),
        ("_matmul_ogs_NNT_bf16xmxfp4_16x128x1_swiglu", "matmul_ogs_swiglu NNT_bf16xmxfp4_16x128x1", "matmul"),
        ("void scale_rows<cutlass::bfloat16_t>(int)", "scale_rows (bf16)", "other"),
    ],
)
def test_names_and_kinds(name, short, kind):
    assert (short_name(name), kernel_kind(name)) == (short, kind)


@pytest.mark.parametrize("operator", ["aten::add_", "aten::div", "aten::sqrt", "aten::threshold_backward"])
def test_a_pointwise_operator_on_the_cpu_is_elementwise(operator):
    assert kernel_kind(operator) == kernel_kind(operator, operator) == "elementwise"


def test_long_names_that_differ_only_at_the_end_stay_apart():
    stem = "ampere_bf16_s16816gemm_bf16_64x64_sliced1x2_ldg8_f2f_stages_64x"
    assert short_name(f"{stem}5_tn").endswith("64x5_tn")
    assert short_name(f"{stem}6_tn").endswith("64x6_tn")


@pytest.mark.parametrize(
    ("name", "is_grouped", "is_quantized"),
    [
        ("fused_moe_kernel", True, False),
        ("_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1", True, True),
        ("void marlin::Marlin<128, 1>(int4 const*)", False, True),
        ("nvjet_tst_64x64_64x16_2x1_2cta_v_bz_bias_TNT", False, False),
        ("ampere_bf16_s16816gemm_bf16_64x64_ldg8_f2f_stages_64x6_tn", False, False),
    ],
)
def test_grouped_and_quantized_gemms(name, is_grouped, is_quantized):
    assert kernel_kind(name) == "matmul"
    assert (bool(GROUPED_GEMM.search(name)), bool(QUANTIZED_GEMM.search(name))) == (is_grouped, is_quantized)

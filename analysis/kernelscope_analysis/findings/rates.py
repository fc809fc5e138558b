"""Estimate how fast tuned kernels run, as shares of the attainable ceilings.

The constants are grouped by what they rest on. All measurements are of an H200.
"""

from math import nan
from typing import NamedTuple

from kernelscope_analysis.operators.attention import BACKWARD
from kernelscope_analysis.operators.cost import Gemm
from kernelscope_analysis.report import Hardware


class Efficiency(NamedTuple):
    likely: float
    low: float
    high: float


# Measured by benchmarks/gpu/constants.py. A test holds these to its results, benchmarks/gpu/rates.json.
FUSED_POINTWISE = Efficiency(0.95, 0.80, 1.03)  # of the bandwidth
FUSED_REDUCTION = Efficiency(0.75, 0.40, 1.03)
FUSED_OPTIMIZER = {2: 0.67, 4: 0.84}  # AdamW, by bytes per element
MEDIAN_GEMM = {"fp32": 0.93, "tf32": 0.56, "fp16": 0.78, "bf16": 0.78}  # of the peak; FP16 is taken to match BF16
MIN_GEMM_NS = 4_000
MIN_ATTENTION_NS = 5_000
GEMM_SPREAD = (1.0, 1.25, 0.9)  # factors on gemm_ns: the median, and the 90th and 10th percentiles
CAUSAL_ATTENTION_TIME = 0.6  # of the unmasked time, on long sequences
MASKED_ATTENTION_TIME = 1.75
SPARSE_MATMUL = (0.74, 0.29)  # of the bandwidth, over the messages' bytes: forward, and backward with its transpose
COMPILED_SCATTER = (0.35, 0.35)  # likewise
RECURRENT_GEMM = 0.25  # of the TF32 peak, in the largest LSTM

# Measured in tests/recordings/cases, and held by the same test.
KERNEL_OVERHEAD_NS = 1_500  # the lower quartile of the kernels of launch_bound, which do almost no work
UNSHAPED_ATTENTION_TIME = 0.5  # fused, over the time of the two GEMMs in naive_attention

# Fitted to whole programs of benchmarks/gpu/programs, one to three for each: docs/findings.md lists them as less sure.
DROPOUT_ATTENTION_TIME = 1.6  # from BERT's training step, in benchmarks/gpu/pairs.py
RECURRENT_STEP_NS = 7_000  # for cuDNN's forward pass; rates.json has 1.5 to 23 µs by width, with the host's time
AUTOTUNED_TIME = 0.87  # of convolutions that are far below their roofline
GROUPED_GEMM = 0.65  # of the roofline
CHECKPOINT_HOOKS = 0.55  # their time on the host, over that of the recomputation
COMPILED_CONVOLUTION_HOST = 1.2  # the host's time to train a compiled convolutional network, over the eager one's
# These four are the host's time, in calls of an operator.
GROUPED_EXPERTS_CALLS = (30, 50)  # for a layer, forward and backward
SPARSE_UPDATE_CALLS = 40  # for a table, in SparseAdam
COMPILED_DECODE_CALLS = 55  # for a token's mask, guards and input copies: the median of 20 to 85 in eight models
RECURRENT_CALLS = (10, 0.7)  # for a forward pass of a layer, and for each of its time steps

# Assumed.
REWRITE_SPREAD = (1.0, 1.6, 0.6)  # factors on the cost of code that the user writes
ALIGNED_TIME = 0.3  # of a misaligned GEMM's time, where that cannot be computed; 0.16 in the case misaligned_gemm
# These price the settings of serving engines: the likely, the worst and the best outcome.
SAMPLER_SOFTMAXES = (3, 6, 2)  # a sampler that does not sort, in softmaxes over the vocabulary
FUSED_NORM_TIME = (0.3, 0.8, 0)  # that a norm adds to the all-reduce that it is fused into
CUSTOM_ALL_REDUCE_TIME = (0.6, 1, 0.4)  # of NCCL's, on a decode step's messages
HALF_PRECISION_TIME = (0.6, 0.85, 0.5)  # of a kernel whose operands take half the bytes

# A kernel's time in 32 bits channels first and last, then in 16 bits likewise: benchmarks/format_rates.py.
# Large depthwise filters were measured with channels last only.
FORMAT_TIMES = {
    "convolution": (1, 1, 0.44, 0.45),
    "1×1 convolution": (1, 0.77, 0.61, 0.39),
    "grouped convolution": (1, 1, 0.16, 0.59),
    "depthwise convolution": (1, 0.29, 1.01, 0.21),
    "large depthwise forward": (nan, 1, nan, 0.46),
    "large depthwise backward": (nan, 1, nan, 0.09),
    "batch norm forward": (1, 0.62, 1.67, 0.82),
    "batch norm backward": (1, 0.37, 1.24, 0.32),
    "pooling": (1, 0.70, 1, 0.68),
}


def gemm_ns(hardware: Hardware, gemm: Gemm, precision: str) -> float | None:
    """Return the time of a library's GEMM with aligned operands."""
    peak, bandwidth = hardware.tflops.get(precision), hardware.bandwidth_gb_s
    if not peak:
        return None
    size, start_up, efficiency = {"fp4": 0.5, "fp8": 1, "int8": 1, "tf32": 4}.get(precision, 2), 3_000, 1.0
    if precision == "tf32":
        # The tensor cores take TF32 only with k contiguous, so other operands are transposed on the way.
        start_up, efficiency = 6_000, (0.95, 0.87, 0.62)[gemm.a_transposed + (not gemm.b_transposed)]
    # Each tile's prologue and epilogue cost as much as 64 more steps along k.
    compute = gemm.flops * (1 + 64 / max(gemm.k, 1)) / (peak.attainable * efficiency * 1e3)
    moved = gemm.batch * size * (gemm.m * gemm.k + gemm.k * gemm.n + gemm.m * gemm.n)
    return start_up + max(compute, moved / bandwidth.attainable if bandwidth else 0)


def attention_ns(
    hardware: Hardware, flops: float, moved: float, width: int, precision: str, backward: bool
) -> float | None:
    """Return the time of unmasked fused attention, from its forward FLOPs and the bytes of Q, K, V and O."""
    peak, bandwidth = hardware.tflops.get(precision), hardware.bandwidth_gb_s
    if not peak:
        return None
    narrow, wide = (0.70, 0.85) if precision == "fp32" else (0.63, 0.85)
    compute = flops / (peak.attainable * (wide if width > 64 else narrow) * 1e3)
    memory = moved / bandwidth.attainable if bandwidth else 0
    return MIN_ATTENTION_NS + (BACKWARD * compute + 4.4 * memory if backward else compute + 0.6 * memory)

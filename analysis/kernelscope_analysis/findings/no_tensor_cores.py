"""FP32 matrix work runs on the ordinary cores."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import mixed_precision, rates
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.formatting import figure
from kernelscope_analysis.kinds import PLAIN_FP32
from kernelscope_analysis.profile import Mask

TF32 = """\
torch.set_float32_matmul_precision("high")  # once, before the first step
torch.backends.cudnn.allow_tf32 = True"""


def find(evidence: Evidence) -> Proposal | None:
    hardware, tflops = evidence.hardware, evidence.hardware.tflops
    has_tf32 = mixed_precision.has_tf32(hardware)
    rows = evidence.replayed(_plain_fp32(evidence) if has_tf32 else mixed_precision.in_32_bits(evidence))
    precision = "tf32" if has_tf32 else "fp16"
    if not len(rows) or not {"fp32", precision} <= tflops.keys():
        return None
    if has_tf32:
        new_ns = mixed_precision.matrix_ns(evidence, rows, precision)
        edits = [retimed(evidence, rows, new_ns * spread) for spread in rates.GEMM_SPREAD]
    else:
        edits = mixed_precision.autocast_edits(evidence, rows, precision)
    return Proposal(
        cause="no_tensor_cores",
        title="FP32 matrix work is off the tensor cores",
        fix="TF32" if has_tf32 else "FP16 autocast",
        advice="Allow TF32: the tensor cores then multiply FP32 tensors, with their full range and a 10-bit mantissa."
        if has_tf32
        else "This GPU's tensor cores gain nothing from TF32, so run the matrix work in FP16 under autocast.",
        evidence=[
            f"FP32 GEMMs take {evidence.describe_time(evidence.gpu_ms(rows))}.",
            f"FP32 reaches {figure(tflops['fp32'].attainable)} TFLOP/s on this GPU, and {precision.upper()} "
            f"{figure(tflops[precision].attainable)} TFLOP/s.",
        ],
        code=TF32 + hardware.platform.remedies.get("tf32", "") if has_tf32 else mixed_precision.autocast_code(hardware),
        effort="low",
        changes_numerics=True,
        edits=edits,
        rows=rows,
    )


def _plain_fp32(evidence: Evidence) -> Mask:
    timeline, roofline = evidence.timeline, evidence.roofline
    by_name = timeline.named(PLAIN_FP32.search) & timeline.is_kind("matmul", "convolution")
    # A convolution counts only by its name: depthwise ones have no tensor-core form to move to.
    by_shape = (roofline.precision == "fp32") & timeline.is_kind("matmul")
    return np.where(roofline.modelled, (roofline.precision == "fp32") & (by_name | by_shape), by_name)

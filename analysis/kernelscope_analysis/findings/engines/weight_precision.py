"""As an option, 16-bit weights could be stored in FP8, which halves what a step reads of them."""

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.kinds import QUANTIZED_GEMM
from kernelscope_analysis.serving.steps import EngineSteps

MAX_QUANTIZED_SHARE = 0.1  # of the GEMMs' time; an engine does not quantize a quantized checkpoint again


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    timeline, remedy = evidence.timeline, remedy_for(evidence, "weight_precision")
    # The LM head stays in 16 bits.
    rows = evidence.replayed(served.parts.layers & timeline.is_kind("matmul"))
    quantized = rows[timeline.named(QUANTIZED_GEMM.search)[rows]]
    if not remedy or not len(rows) or evidence.gpu_ms(quantized) > MAX_QUANTIZED_SHARE * evidence.gpu_ms(rows):
        return None
    # Without FP8 matrix units, only a GEMM that its reads limit gains.
    roofline = evidence.roofline
    if "fp8" not in evidence.hardware.tflops and evidence.kind != "decode":
        return None
    if "fp8" not in evidence.hardware.tflops:
        rows = rows[~(roofline.compute_ns[rows] > roofline.memory_ns[rows])]
    above_floor = (timeline.gpu.duration_ns[rows] - rates.MIN_GEMM_NS).clip(min=0)
    # Each GEMM's input is quantized by a kernel of its own.
    floor = rates.MIN_GEMM_NS + rates.KERNEL_OVERHEAD_NS
    return Proposal(
        cause="weight_precision",
        title="The weights could be FP8",
        **remedy.texts(),
        evidence=[f"The layers' GEMMs read 16-bit weights, and take {evidence.describe_time(evidence.gpu_ms(rows))}."],
        effort="medium",
        changes_numerics=True,
        edits=[retimed(evidence, rows, floor + above_floor * left) for left in rates.HALF_PRECISION_TIME],
        rows=rows,
    )

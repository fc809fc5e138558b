"""As an option, a 16-bit KV cache could be stored in FP8, which halves what a decode step reads of it."""

import re

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.serving.steps import EngineSteps

_EIGHT_BITS = re.compile(r"e4m3|e5m2|fp8(?!KVCacheDataType\)0)|unsigned char", re.IGNORECASE)


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    timeline, remedy = evidence.timeline, remedy_for(evidence, "kv_cache_precision")
    decoding = served.parts.layers & served.rows(served.kind == "decode")
    rows = evidence.replayed(decoding & timeline.is_kind("attention"))
    is_quantized = decoding & timeline.is_kind("attention", "kv_cache") & timeline.named(_EIGHT_BITS.search)
    if not remedy or not len(rows) or is_quantized.any():
        return None
    above_floor = (timeline.gpu.duration_ns[rows] - rates.MIN_ATTENTION_NS).clip(min=0)
    return Proposal(
        cause="kv_cache_precision",
        title="The KV cache could be FP8",
        **remedy.texts(),
        evidence=[
            f"Attention reads the KV cache, and takes {evidence.describe_time(evidence.gpu_ms(rows))}.",
            "No kernel's name shows an 8-bit cache. If yours is one already, there is no gain.",
        ],
        effort="medium",
        changes_numerics=True,
        edits=[
            retimed(evidence, rows, rates.MIN_ATTENTION_NS + above_floor * left) for left in rates.HALF_PRECISION_TIME
        ],
        rows=rows,
    )

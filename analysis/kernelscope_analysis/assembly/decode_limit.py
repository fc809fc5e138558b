"""Say how near a decode step runs to its limit. It must read the weights and the KV cache once for each token."""

import re

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.formatting import duration, percent, size
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Mask
from kernelscope_analysis.report.serving import DecodeLimit, Reads
from kernelscope_analysis.serving.passes import whole_graphs

MIN_MODELLED_SHARE = 0.9  # of the kernels' time, for their bytes to stand for all
NEGLIGIBLE_SHARE = 0.05  # of the step
_BATCHED = re.compile(r"aten::(bmm|baddbmm)$")


def decode_limit(evidence: Evidence) -> DecodeLimit | None:
    timeline, bandwidth = evidence.timeline, evidence.hardware.bandwidth_gb_s
    is_gemm = timeline.is_kind("matmul")
    # Attention that is not fused multiplies by the cache in batched GEMMs.
    is_cache = timeline.is_kind("attention") | (
        is_gemm & where_text(timeline.strings, timeline.sites.operator, _BATCHED.match)
    )
    weights, cache = _reads(evidence, is_gemm & ~is_cache), _reads(evidence, is_cache)
    if not weights.ms or len(evidence.replayed(whole_graphs(timeline))):
        return None
    summary = (
        f"Reading the weights takes {percent(weights.share)} of a decode step{_rate(weights)}, "
        f"and the KV cache {percent(cache.share)}{_rate(cache)}."
    )
    min_ms = of_limit = None
    if bandwidth and weights.bytes and (cache.bytes is not None or cache.share < NEGLIGIBLE_SHARE):
        min_ms = (weights.bytes + (cache.bytes or 0)) / bandwidth.attainable / 1e6
        of_limit = min(min_ms / evidence.real.ms, 1)
        summary = (
            f"A decode step runs at {percent(of_limit)} of the limit that its reads set, {duration(min_ms)}. {summary}"
        )
    else:
        unknown = (
            "the GPU's bandwidth" if not bandwidth else f"the size of the {'KV cache' if weights.bytes else 'weights'}"
        )
        summary += f" The limit that they set is unknown, since the trace does not give {unknown}."
    return DecodeLimit(weights=weights, kv_cache=cache, min_ms=min_ms, of_limit=of_limit, summary=summary)


def _rate(reads: Reads) -> str:
    if not (reads.bytes and reads.of_bandwidth):
        return ""
    return f" ({size(reads.bytes)}, at {percent(reads.of_bandwidth)} of the bandwidth)"


def _reads(evidence: Evidence, chosen: Mask) -> Reads:
    roofline, bandwidth = evidence.roofline, evidence.hardware.bandwidth_gb_s
    rows = evidence.replayed(chosen & evidence.timeline.is_kernel)
    # A graph's GEMM may have its weights' bytes and no cost, since its number of tokens is unknown.
    known, ms = rows[roofline.covered[rows] | (roofline.bytes[rows] > 0)], evidence.gpu_ms(rows)
    is_known = ms > 0 and evidence.gpu_ms(known) >= MIN_MODELLED_SHARE * ms
    moved = round(evidence.per_step(roofline.bytes[known].sum())) if is_known else None
    return Reads(
        ms=ms,
        share=ms / evidence.real.ms,
        bytes=moved,
        of_bandwidth=moved / ms / 1e6 / bandwidth.attainable if moved and bandwidth else None,
    )

"""Large attention, GEMM or convolution kernels run far below the roofline, for no reason that a rule knows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import misaligned_gemm, rates
from kernelscope_analysis.findings.attention_pattern import attention_rows
from kernelscope_analysis.findings.proposal import Proposal, scaled
from kernelscope_analysis.formatting import duration, percent, speedup
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.names import short_name
from kernelscope_analysis.operators.attention import BACKWARD
from kernelscope_analysis.operators.cost import Cost
from kernelscope_analysis.profile import Ints

MIN_CALL_NS = 50_000  # a shorter call is mostly start-up
# A kernel is far below the roofline where a tuned one takes less than this share of its time.
MAX_TIME_LEFT = {"attention": 0.67, "matmul": 0.4, "convolution": 0.1}


class Remedy(NamedTuple):
    subject: str
    fix: str
    advice: str
    code: str | None  # None where each platform has its own


_REMEDIES = {
    "attention": Remedy(
        "Attention runs",
        "A faster attention kernel",
        "This kernel was not made for this GPU's matrix units. Choose one that was.",
        None,
    ),
    "matmul": Remedy(
        "GEMMs run",
        "Tuning the GEMMs",
        "The library's heuristic can pick a poor kernel for an unusual shape. The gain assumes that tuning closes half "
        "of the gap. If every GEMM is slow, check the GPU's clock and what else runs on it.",
        "torch.cuda.tunable.enable()  # tries the libraries' kernels on each new shape, and keeps the best",
    ),
    "convolution": Remedy(
        "Convolutions run",
        "Autotuning the convolutions",
        "The library has no good kernel for this shape, precision and layout, and autotuning finds only a slightly "
        "better one. Another precision or layout often has a much faster one.",
        "torch.backends.cudnn.benchmark = True  # once; it pays where shapes stay the same",
    ),
}


class SlowOperator(NamedTuple):
    kind: str
    rows: Ints
    likely: float  # its time after the fix, over its time now
    best: float


def find(evidence: Evidence) -> Proposal | None:
    timeline, durations, found = evidence.timeline, evidence.timeline.gpu.duration_ns, list(_slow_operators(evidence))
    if not found:
        return None
    # One remedy is priced, so the finding holds the kind that gains most.
    saved_ns = [(slow.kind, durations[slow.rows].sum() * (1 - slow.likely)) for slow in found]
    kind = max(_REMEDIES, key=lambda kind: sum(ns for of_kind, ns in saved_ns if of_kind == kind))
    found = sorted((slow for slow in found if slow.kind == kind), key=lambda slow: -durations[slow.rows].sum())
    rows, remedy = np.concatenate([slow.rows for slow in found]), _REMEDIES[kind]
    likely, best = np.repeat([slow[2:] for slow in found], [len(slow.rows) for slow in found], axis=0).T
    at_roofline = evidence.real.speedups([scaled(evidence, rows, evidence.roofline.scale_at_roofline()[rows])])[0]
    facts = [
        f"`{short_name(timeline.strings[timeline.gpu.name[slow.rows[durations[slow.rows].argmax()]]])}` takes "
        f"{duration(evidence.gpu_ms(slow.rows))} per step, at {percent(point.of_roof or 0)} of its roofline."
        for slow in found[:3]
        if (point := evidence.roofline.point(slow.rows))
    ]
    return Proposal(
        cause="below_roofline",
        title=f"{remedy.subject} far below the roofline",
        fix=remedy.fix,
        advice=remedy.advice,
        evidence=[
            *facts,
            f"At the roofline, which no kernel quite reaches, the step would gain {speedup(at_roofline)}.",
        ],
        code=remedy.code or evidence.hardware.platform.remedies["attention_kernel"],
        effort="low",
        edits=[scaled(evidence, rows, factor) for factor in (likely, np.minimum(1.5 * likely, 1), best)],
        rows=rows,
    )


def _slow_operators(evidence: Evidence) -> Iterator[SlowOperator]:
    timeline, roofline = evidence.timeline, evidence.roofline
    chosen = roofline.is_matrix & roofline.modelled & ~np.isnan(roofline.min_ns) & ~attention_rows(evidence)
    # A kernel that shares the GPU with another is slow for that reason.
    kernels = np.flatnonzero(timeline.is_kernel)
    order = kernels[np.argsort(timeline.gpu.start_ns[kernels], kind="stable")]
    starts, ends = timeline.gpu.start_ns[order], timeline.gpu.end_ns[order]
    overlap_ends = np.minimum(ends[1:], np.maximum.accumulate(ends)[:-1])
    overlaps = Intervals.union(starts[1:], np.maximum(overlap_ends, starts[1:]))
    for rows in groups(evidence.replayed(chosen), roofline.cost_index):
        cost, time, calls = roofline.cost(rows[0]), timeline.gpu.duration_ns[rows].sum(), roofline.share[rows].sum()
        starts = timeline.gpu.start_ns[rows]
        shared = overlaps.within(starts, starts + timeline.gpu.duration_ns[rows])
        if not cost or time < MIN_CALL_NS * calls or shared.sum() > time / 2:
            continue
        if cost.attention and len(roofline.inputs(rows[0])[0].dims) < 4:
            continue  # the lengths of packed sequences are not recorded, so their work is unknown
        names = " ".join(timeline.strings[name] for name in np.unique(timeline.gpu.name[rows]))
        call_ns = _tuned_ns(evidence, cost, str(roofline.precision[rows[0]]), names)
        if call_ns is None:
            continue
        left = (calls * call_ns or roofline.min_ns[rows].sum()) / time
        if left < MAX_TIME_LEFT[cost.kind]:
            likely = {"attention": left, "matmul": (1 + left) / 2, "convolution": rates.AUTOTUNED_TIME}[cost.kind]
            yield SlowOperator(cost.kind, rows, likely, 0.9 * (likely if cost.kind == "convolution" else left))


def _tuned_ns(evidence: Evidence, cost: Cost, precision: str, kernels: str) -> float | None:
    """Return a call's time in the remedy's kernel: 0 if only the roofline is known, or None without a remedy."""
    if form := cost.attention:
        if "cudnn" in kernels or precision not in ("fp16", "bf16"):
            return None
        flops = cost.flops / (BACKWARD if form.is_backward else 1) * (2 if form.is_causal else 1)
        moved = cost.bytes / (2 if form.is_backward else 1)
        plain = rates.attention_ns(evidence.hardware, flops, moved, form.width, precision, form.is_backward)
        mask = rates.MASKED_ATTENTION_TIME if form.is_masked else rates.CAUSAL_ATTENTION_TIME if form.is_causal else 1
        return plain and plain * mask * (rates.DROPOUT_ATTENTION_TIME if form.has_dropout else 1)
    if gemm := cost.gemm:
        is_explained = precision in ("fp32", "fp64") or misaligned_gemm.odd_lengths(cost)
        return None if is_explained or "triton" in kernels else rates.gemm_ns(evidence.hardware, gemm, precision)
    # PyTorch's own depthwise kernels are not autotuned.
    return 0 if cost.kind == "convolution" and "at::native" not in kernels else None

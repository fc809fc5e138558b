"""A convolutional network runs channels first, which costs it transposes and slow depthwise kernels and norms."""

import re

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.findings.convolutions import CONVERSION, find_layers, time_factors
from kernelscope_analysis.findings.proposal import Proposal, retimed, scaled
from kernelscope_analysis.formatting import duration, plural
from kernelscope_analysis.profile import Floats, Ints
from kernelscope_analysis.replay.edit import Edit

# Of its time, where cuDNN falls back to a kernel without tensor cores. This is the geometric mean of 0.57 in VGG-16
# and 1.1 in Darknet-53, of benchmarks/gpu/programs.
FALLBACK_TIME = 0.8
# The share of the roofline that channels-last batch norm reaches, forward and backward, by whether it is in 16 bits.
# Channels first, its time depends on the number of channels, so no one factor holds: benchmarks/format_rates.py.
NORM_EFFICIENCY = {False: (0.67, 0.85), True: (0.26, 0.49)}

_FALLBACK = re.compile(r"convolve_sgemm<(__nv_bfloat16|__half)")


def find(evidence: Evidence) -> Proposal | None:
    timeline, durations, factors = evidence.timeline, evidence.timeline.gpu.duration_ns, _factors(evidence)
    conversions, faster = _conversions(evidence), evidence.replayed(factors < 0.9)
    if not (len(conversions) or timeline.is_kind("convolution", rows=faster).any()):
        return None
    facts = []
    if len(conversions):
        count = plural(evidence.per_step(len(conversions)), "layout conversion")
        facts.append(f"{count} per step take {evidence.describe_time(evidence.gpu_ms(conversions))}.")
    for kind, words in (("convolution", "Convolutions"), ("norm", "Batch norms")):
        if len(rows := faster[timeline.is_kind(kind, rows=faster)]):
            now, then = evidence.gpu_ms(rows), evidence.gpu_ms(rows, durations * factors)
            facts.append(f"{words} that take {duration(now)} would take about {duration(then)} with channels last.")

    rows = np.r_[conversions, faster]
    is_3d = any(len(tensor.dims) == 5 for tensor in evidence.roofline.inputs(rows[0]).tensors)
    layout = "torch.channels_last_3d" if is_3d else "torch.channels_last"
    return Proposal(
        cause="memory_layout",
        title="The convolutions run channels first",
        fix="Channels-last tensors",
        advice="The fast convolution and batch norm kernels want channels last. Keep the model and its input that "
        "way, and they are used with no conversions before and after."
        + evidence.hardware.platform.remedies.get("channels_last", ""),
        evidence=facts,
        code=f"model = model.to(memory_format={layout})\nbatch = batch.to(memory_format={layout})",
        effort="low",
        edits=channels_last(evidence),
        rows=rows,
    )


def channels_last(evidence: Evidence) -> list[Edit]:
    """Return the edits for channels last: the likely, the worst and the best outcome."""
    timeline, factors = evidence.timeline, _factors(evidence)
    rows, changed = _conversions(evidence), np.flatnonzero(factors != 1)
    return [
        retimed(evidence, rows, timeline.gpu.duration_ns[rows] * left, kept=left)
        & scaled(evidence, changed, factors[changed] * spread)
        for left, spread in ((0, 1), (0.2, 1.3), (0, 0.75))
    ]


@cached
def _conversions(evidence: Evidence) -> Ints:
    """Return the layout conversions, except those of 1D convolutions, which have no channels-last format."""
    rows = evidence.replayed(evidence.timeline.named(CONVERSION.search))
    is_1d = [any(len(tensor.dims) == 3 for tensor in evidence.roofline.inputs(row).tensors) for row in rows]
    return rows[~np.array(is_1d, bool)]


@cached
def _factors(evidence: Evidence) -> Floats:
    timeline = evidence.timeline
    factors = np.nan_to_num(time_factors(evidence, to_channels_last=True), nan=1)
    factors[timeline.named(_FALLBACK.search)] = FALLBACK_TIME
    for rows, family, is_16_bit, is_channels_last in find_layers(evidence):
        if family.startswith("batch norm") and not is_channels_last:
            min_ns = np.nansum(evidence.roofline.min_ns[rows])
            efficiency = NORM_EFFICIENCY[is_16_bit][family.endswith("backward")]
            factors[rows] = min(min_ns / efficiency / max(timeline.gpu.duration_ns[rows].sum(), 1), 1) or 1
    return factors

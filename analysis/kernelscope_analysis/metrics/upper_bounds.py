"""Find the operators whose times show that they did less than their shapes imply, so that their cost is unknown."""

import numpy as np

from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.operators.cost import MATRIX_KINDS, Cost
from kernelscope_analysis.profile import Ints, Mask
from kernelscope_analysis.report import Hardware

CACHE_LEAD = 4  # more than a cache's lead over memory. Only activations stay in it from one kernel to the next
# Layers of like shapes that attend to the same cache take about the same time. One layer in six or more attends fully.
MIN_LAYER_SHARE, FULL_LAYER_QUANTILE = 0.7, 0.9


def did_less(timeline: Timeline, hardware: Hardware, costs: list[Cost | None], index: Ints, call: Ints) -> Mask:
    """Select those rows. `index` gives each row's cost, and `call` numbers the operators' calls."""
    is_bounded = np.array([bool(cost and cost.is_upper_bound) for cost in costs])[index]
    found = np.zeros(len(index), bool)
    if not is_bounded.any():
        return found
    time_ns = np.bincount(call, timeline.gpu.duration_ns)[call]
    has_window = np.bincount(call, timeline.named(lambda name: "Sliding" in name))[call] > 0
    for rows in groups(np.flatnonzero(is_bounded), index):
        if cost := costs[index[rows[0]]]:
            found[rows] = time_ns[rows] < _shortest_ns(cost, hardware)
            if cost.kind == "attention":
                full_ns = np.quantile(time_ns[rows], FULL_LAYER_QUANTILE)
                found[rows] |= has_window[rows] | (time_ns[rows] < MIN_LAYER_SHARE * full_ns)
    return found


def _shortest_ns(cost: Cost, hardware: Hardware) -> float:
    bandwidth, peak = hardware.bandwidth_gb_s, hardware.tflops.get(cost.dtype.name)
    memory_ns = cost.bytes / bandwidth.datasheet if bandwidth else 0
    if cost.kind not in MATRIX_KINDS:
        return memory_ns / CACHE_LEAD
    return max(memory_ns, cost.flops / peak.datasheet / 1e3 if peak else 0)

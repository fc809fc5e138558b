"""Finds steps in a trace that does not mark them, from its repeating sequence of kernels."""

import numpy as np

from kernelscope_analysis.profile import Ints

LONGEST_SEARCH = 200_000  # kernels
LEAST_COVER = 0.6  # of the kernels, and of their time
# Set-up and clean-up are parted from a loop by at least this. A model's embedding and head follow at once.
PAUSE_NS = 5_000_000
BY_CHANCE = 0.001  # how often noise may look like the ends of steps


def repeat_starts(names: Ints, issued_ns: Ints, duration_ns: Ints) -> Ints | None:
    """Where each repeat begins, and where the last one ends. None if the sequence is no loop of steps."""
    total = len(names)
    (back_period, back), (period, cover) = _leading_period(names[::-1]), _leading_period(names)
    first = total - back // back_period * back_period if cover < back else 0
    period, cover = (back_period, back) if cover < back else (period, cover)
    if cover < LEAST_COVER * total:
        return None
    bounds = first + period * np.arange(cover // period + 1)
    outside = issued_ns[: first + period] if first else issued_ns[bounds[-1] - 1 :]
    is_parted = cover == total or np.diff(outside).max(initial=0) >= PAUSE_NS
    if not is_parted or duration_ns[bounds[0] : bounds[-1]].sum() < LEAST_COVER * duration_ns.sum():
        return None
    # A graph launch issues all its kernels at one moment, and cannot hold the end of a step.
    pauses = issued_ns[bounds[1:-1]] - issued_ns[bounds[1:-1] - 1]
    bounds = bounds[np.r_[True, pauses > 0, True]]
    bounds = bounds[:: _repeats_per_step(pauses[pauses > 0])]
    return bounds if len(bounds) > 2 else None


def _leading_period(names: Ints) -> tuple[int, int]:
    """The period that the longest prefix repeats at least twice, and that prefix's length."""
    text = names[:LONGEST_SEARCH].tolist()
    matched = [0] * len(text)  # the Z algorithm: how far the text from each position equals its beginning
    left = right = period = cover = 0
    for position in range(1, len(text) // 2 + 1):
        length = min(right - position, matched[position - left]) if position < right else 0
        while position + length < len(text) and text[length] == text[position + length]:
            length += 1
        matched[position] = length
        if position + length > right:
            left, right = position, position + length
        if length >= position and position + length > cover:
            period, cover = position, position + length
    if not period:
        return 0, 0
    breaks = np.flatnonzero(names[period:] != names[:-period])
    return period, period + int(breaks[0]) if len(breaks) else len(names)


def _repeats_per_step(pauses: Ints) -> int:
    """Identical layers repeat within a step. The host pauses longer between steps, at even distances."""
    repeats = len(pauses) + 1
    usual = np.median(pauses) if len(pauses) else 0
    for size in (size for size in range(2, min(repeats // 2, 1024) + 1) if repeats % size == 0):
        between = np.zeros(len(pauses), bool)
        between[size - 1 :: size] = True
        # The fewer such pauses, the further each must stand out. Of many, a tenth may be lost in the noise.
        bar = np.quantile(pauses[~between], max(0.9, 1 - BY_CHANCE ** (1 / between.sum())))
        if np.median(pauses[between]) > 1.5 * usual and np.quantile(pauses[between], 0.1, method="lower") > bar:
            return size
    return 1

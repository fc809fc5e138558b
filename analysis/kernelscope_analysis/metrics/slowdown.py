"""Estimate how much the profiler slows the host, by what it was asked to record."""

from typing import NamedTuple

from kernelscope_analysis.profile import ABSENT, Profile, RangeKind


class Slowdown(NamedTuple):
    """The profiler makes dispatch take this many times as long."""

    setting: str
    low: float
    usual: float
    high: float


# From host-bound steps timed with and without the profiler: the median, in a range widened around docs/replay.md's.
GPU_ONLY = Slowdown("GPU events only", 1.0, 1.5, 1.7)
MODULE_MARKS = Slowdown("GPU events and module marks", 1.5, 2.2, 2.8)
OPERATORS = Slowdown("operators", 1.6, 1.95, 2.8)
SHAPES = Slowdown("operators and shapes", 1.7, 2.15, 3.3)
STACKS = Slowdown("Python stacks", 2.0, 2.6, 4.4)
UNMEASURED = Slowdown("this profiler", 1.0, 1.0, 1.7)


def slowdown_of(profile: Profile) -> Slowdown:
    ranges = profile.ranges
    if not len(profile.calls):
        return UNMEASURED
    if (ranges.kind == RangeKind.FRAME).any():
        return STACKS
    if (ranges.inputs != ABSENT).any():
        return SHAPES
    if (ranges.kind == RangeKind.OPERATOR).any():
        return OPERATORS
    if (ranges.kind == RangeKind.MODULE).any():
        return MODULE_MARKS
    return GPU_ONLY

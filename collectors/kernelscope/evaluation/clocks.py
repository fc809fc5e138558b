"""A call's duration, from the two times that a child reports: until its stream was idle, and until the device was."""

from collections.abc import Sequence

import numpy as np

from kernelscope.evaluation.calls import Call
from kernelscope.harness.statistics import median

# Waiting for the whole device may add this much to the wait for the caller's stream. Less could be the wait itself.
SIDE_STREAM_SHARE, SIDE_STREAM_NS = 0.5, 20_000


def durations(calls: Sequence[Call], reference: Sequence[Call]) -> np.ndarray:
    """Returns each call's time until the device was idle, less the reference's overhead of waiting for that."""
    ns, stream_ns = np.array([(call.ns, call.stream_ns) for call in calls]).T
    return np.maximum(np.maximum(ns - np.median(_tails(reference)), stream_ns), 1)


def side_stream_fault(calls: Sequence[Call], reference: Sequence[Call]) -> str | None:
    late_ns = median(_tails(calls)).low - median(_tails(reference)).high
    if late_ns > max(SIDE_STREAM_SHARE * float(np.median([call.stream_ns for call in calls])), SIDE_STREAM_NS):
        return f"it leaves {late_ns / 1e6:.3g} ms of work on a stream that the caller's stream does not wait for"
    return None


def _tails(calls: Sequence[Call]) -> np.ndarray:
    return np.array([call.ns - call.stream_ns for call in calls])

"""Check whether a fix that keeps more activations fits in the GPU's memory."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.formatting import size
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.report.memory import SAFE_SHARE

if TYPE_CHECKING:
    from kernelscope_analysis.memory.usage import Usage

# Where the trace has no memory events. A program that saves memory on purpose is unlikely to have more than this free.
ASSUMED_FREE_SHARE = 0.25
# Of the bytes that a forward pass writes, what it keeps for the backward pass: 0.3 to 0.5 in three transformers.
KEPT_SHARE = 0.5


class FreeMemory(NamedTuple):
    bytes: float
    is_known: bool

    def describe(self, needed: float) -> str:
        if self.is_known:
            return f"That needs about {size(needed)} more memory, and {size(self.bytes)} is free at the peak."
        return f"That needs about {size(needed)} more memory. Record with `profile_memory=True` to see if it is free."


@cached
def memory_usages(evidence: Evidence) -> list["Usage"]:
    from kernelscope_analysis.memory.usage import find_usages

    return find_usages(evidence.timeline.profile, evidence.timeline.device)


def free_memory(evidence: Evidence) -> FreeMemory:
    device, usages = evidence.timeline.profile.devices.get(evidence.timeline.device), memory_usages(evidence)
    capacity = device.memory_bytes if device else None
    snapshot = usages[0].snapshot if usages else None
    is_known = usages and not (snapshot and len(usages[0].history) == 1)  # a state without history is no peak
    if is_known and (limit := (snapshot and snapshot.limit_bytes) or capacity):
        return FreeMemory(0 if usages[0].history.failure else max(SAFE_SHARE * limit - usages[0].peak_bytes, 0), True)
    return FreeMemory(ASSUMED_FREE_SHARE * capacity if capacity else np.inf, False)


def kept_bytes(evidence: Evidence, rows: Ints) -> float:
    """Return the activations that these forward kernels leave for the backward pass."""
    roofline = evidence.roofline
    costs = ((roofline.cost(same[0]), roofline.share[same].sum()) for same in groups(rows, roofline.cost_index))
    return KEPT_SHARE * sum(cost.written_bytes * calls for cost, calls in costs if cost)

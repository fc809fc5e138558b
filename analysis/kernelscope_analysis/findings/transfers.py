"""Select and rate the copies between host and GPU, for several rules."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.profile import Direction, Mask
from kernelscope_analysis.replay.dependencies import STAGED_AT_ONCE_BYTES

COPY_START_NS = 2_000
# Over 16 lanes. PCIe 5 was measured at 50 to 55 GB/s, and each generation before has half the rate.
PCIE_5_GB_S = 52.0


def bulk(evidence: Evidence, *directions: Direction) -> Mask:
    """Select the copies that carry data, rather than a few values."""
    gpu = evidence.timeline.gpu
    return np.isin(gpu.direction, directions) & (gpu.bytes > STAGED_AT_ONCE_BYTES)


def pinned_gb_s(evidence: Evidence) -> float:
    """Return the bandwidth of the trace's own large pinned copies, or else of this GPU's link."""
    timeline, gpu = evidence.timeline, evidence.timeline.gpu
    pinned = bulk(evidence, Direction.TO_DEVICE, Direction.TO_HOST) & (gpu.pageable == 0) & (gpu.duration_ns > 100_000)
    if pinned.any():
        return float(gpu.bytes[pinned].sum() / gpu.duration_ns[pinned].sum())
    device = timeline.profile.devices.get(timeline.device)
    generation = evidence.hardware.platform.pcie_generations.get((device and device.architecture) or "", 5)
    return PCIE_5_GB_S / 2 ** (5 - generation)


def waits_after(evidence: Evidence, rows: Mask) -> Mask:
    """Select the graph's waits that directly follow the launch of one of these timeline rows."""
    return evidence.graph.is_wait & rows[evidence.launch_of_row]


def pageable_uploads(evidence: Evidence) -> Mask:
    return bulk(evidence, Direction.TO_DEVICE) & (evidence.timeline.gpu.pageable == 1)

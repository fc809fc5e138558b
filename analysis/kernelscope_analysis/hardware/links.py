"""Give the bus bandwidth that a collective reaches over each link between GPUs."""

import re
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.profile import Floats, Ints

GPUS_PER_NODE = 8  # assumed, since no trace says which ranks share a machine
SIZES = (2**20, 2**24, 2**28, 2**32)  # bytes
GATHER_SHARE = 0.75  # of an all-reduce's bus bandwidth, for an all-gather or a reduce-scatter: 322 of 430 GB/s on H100
NETWORK_RANKS = 32  # in the measurement of the network


class Link(NamedTuple):
    name: str
    gb_s: tuple[float, ...]  # of an all-reduce among eight GPUs per node, at each of SIZES
    scale: float = 1  # on the bandwidth
    size_scale: float = 1  # on the size
    is_network: bool = False

    def bus_gb_s(self, sizes: Ints) -> Floats:
        return self.scale * np.exp(np.interp(np.log(sizes * self.size_scale), np.log(SIZES), np.log(self.gb_s)))


# Published runs of nccl-tests and rccl-tests; docs/findings.md names them.
NVLINK_3 = Link("NVLink 3", (47, 136, 215, 235))
NVLINK_4 = Link("NVLink 4", (72, 241, 430, 482))
NVLINK_5 = Link("NVLink 5", (61, 296, 657, 846))
PCIE_5 = Link("PCIe 5", (14, 24, 20, 20))
XGMI = Link("xGMI", (22, 171, 303, 317))
NETWORK = Link("a network of 400 Gb/s per GPU", (5, 64, 229, 382), is_network=True)

# By the GPU's name in lower case; the first match wins. Other PCIe hosts differ too much for one figure.
_WITHIN_NODE = {
    r"pcie|nvl\b|\bmig\b": None,
    r"\ba100\b": NVLINK_3,
    r"\ba800\b": NVLINK_3._replace(scale=200 / 300),
    r"\bh(100|200|20)\b": NVLINK_4,
    r"\bh800\b": NVLINK_4._replace(scale=200 / 450),
    r"\bb[23]00\b": NVLINK_5,
    r"rtx pro 6000": PCIE_5,
    r"mi3(00|25|50|55)x": XGMI,
}


def link_of(gpu: str, group_size: int, ranks_per_node: int) -> Link | None:
    """Return the link that limits a process group, or None where no figure holds for its GPUs."""
    within = next((link for pattern, link in _WITHIN_NODE.items() if re.search(pattern, gpu.lower())), None)
    if within and ranks_per_node < group_size:
        # Each GPU has its own adapter, and the buffer is cut into a message for each adapter and rank.
        pieces = GPUS_PER_NODE * NETWORK_RANKS / (ranks_per_node * group_size)
        network = NETWORK._replace(scale=ranks_per_node / GPUS_PER_NODE, size_scale=min(pieces, GPUS_PER_NODE))
        return within if within is PCIE_5 and ranks_per_node > 1 else network
    # xGMI is a mesh, with one link to each peer.
    return XGMI._replace(scale=(group_size - 1) / (GPUS_PER_NODE - 1)) if within is XGMI else within

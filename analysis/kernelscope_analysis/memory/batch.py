"""Find the largest batch that fits a GPU."""

import numpy as np

from kernelscope_analysis.memory.history import bytes_in_use
from kernelscope_analysis.memory.replay import Tensors

# Of the batch that would fill the memory to the last byte. Free blocks between the tensors take the rest.
FILLED_SHARE = 0.9
# The memory that PyTorch reports, in GiB. It is less than the datasheet's, most of all where ECC takes a part.
GPU_GIB = {"T4": 14.7, "RTX 4090": 23.6, "A100 40 GB": 39.4, "L40S": 44.4, "H100": 79.2, "H200": 139.7, "MI300X": 192}


def largest_factor(tensors: Tensors, usable_bytes: int) -> float | None:
    """Return how many times the batch can be multiplied, or None if nothing depends on it."""
    count = int(tensors.end.max(initial=1))
    growing = bytes_in_use(tensors.start, tensors.end, tensors.bytes * tensors.per_sample, count)
    room = usable_bytes - (tensors.in_use() - growing)
    if not growing.any():
        return None
    return 0.0 if room.min() <= 0 else FILLED_SHARE * float(np.min(room[growing > 0] / growing[growing > 0]))

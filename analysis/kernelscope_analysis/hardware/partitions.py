"""Find how much of a GPU a profile's device is: all of it, a MIG slice, or another partition."""

import math
import re
from typing import NamedTuple

from kernelscope_analysis.hardware.table import GpuSpec
from kernelscope_analysis.profile import Device

MIN_WHOLE = 0.9  # of the table's processors; batches of one model differ by a few
_MIG = re.compile(r"\bMIG (?:([1-7])c\.)?([1-7])g\.([1-9]\d{0,3})gb")
_FOUR_SLICES = ("A30", "RTX PRO")  # the others have seven


class Share(NamedTuple):
    compute: float
    memory: float | None  # None where the name does not tell


WHOLE = Share(1, 1)


def share_of(device: Device, model: GpuSpec, is_named: bool = True) -> Share:
    """Return the device's share of the model, which is only its relative unless the device is named as that model."""
    compute = (device.processors or model.processors) / model.processors
    if not (mig := _MIG.search(device.name)):
        return WHOLE if is_named and compute > MIN_WHOLE else Share(compute, None)
    if not device.processors:
        compute = min(int(mig[1] or mig[2]) / (4 if model.name.startswith(_FOUR_SLICES) else 7), 1)
    # A slice has an eighth, a quarter, half or all of the memory's channels, which its name gives in rounded GB.
    return Share(compute, min(2.0 ** round(math.log2(int(mig[3]) / model.memory_gb)), 1))

"""List the platforms. No code above this package tests for a vendor by name."""

import re

from kernelscope_analysis.platforms.amd import AMD
from kernelscope_analysis.platforms.ascend import ASCEND
from kernelscope_analysis.platforms.description import CounterTool, Platform, Vendor
from kernelscope_analysis.platforms.generic import CPU, MTIA, OTHER, UNKNOWN
from kernelscope_analysis.platforms.intel import INTEL
from kernelscope_analysis.platforms.nvidia import NVIDIA
from kernelscope_analysis.platforms.tpu import TPU

__all__ = ["CPU", "PLATFORMS", "UNKNOWN", "CounterTool", "Platform", "Vendor", "counter_tools", "identify"]

PLATFORMS: dict[str, Platform] = {each.vendor: each for each in (AMD, NVIDIA, TPU, ASCEND, INTEL, MTIA, OTHER, UNKNOWN)}


def counter_tools(platform: Platform) -> dict[str, CounterTool]:
    """Return the tools whose counters can be read, by the name of the device that each measures."""
    candidates = (NVIDIA, AMD) if platform.vendor == UNKNOWN.vendor else (platform,)
    return {each.name: each.counters for each in candidates if each.counters}


def identify(description: str) -> Platform:
    """Return the platform of a device, from its architecture and name."""
    text = description.lower()
    return next((each for each in PLATFORMS.values() if each.pattern and re.search(each.pattern, text)), UNKNOWN)

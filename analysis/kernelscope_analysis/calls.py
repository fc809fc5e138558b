"""Classify the calls of a device's runtime and driver by their names, on every platform."""

import re

from kernelscope_analysis.platforms import PLATFORMS
from kernelscope_analysis.profile import INLINE_WAIT


def _any_of(*kinds: str) -> str:
    patterns = (getattr(platform.calls, kind) for platform in PLATFORMS.values() for kind in kinds)
    return "|".join(dict.fromkeys(filter(None, patterns)))


SYNCHRONIZE = re.compile(_any_of("synchronize"))
SYNC = re.compile(rf"{_any_of('synchronize', 'blocking_free')}|^{INLINE_WAIT}$")  # all that wait for the GPU
GRAPH_LAUNCH = re.compile(_any_of("graph_launch"))
LAUNCH = re.compile(_any_of("launch", "graph_launch"))
CAPTURE = re.compile(_any_of("capture"))
ALLOCATION = re.compile(_any_of("allocation"))
WHOLE_GRAPH = "CUDA graph "  # begins the name of the one kernel that stands for a graph that is traced as a whole

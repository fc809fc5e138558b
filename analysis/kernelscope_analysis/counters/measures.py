"""Define what counters measure of one launch, in terms that hold for every vendor.

NaN marks what was not measured. Every comparison with it is false, so no rule can fire on a missing metric.
"""

from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any, Self

from kernelscope_analysis.platforms import PLATFORMS, CounterTool
from kernelscope_analysis.profile import Counters

SECTOR_BYTES = 32
# A 0 here is a tool's way to say that it does not know.
_NEVER_ZERO = ("duration_ns", "blocks", "threads_per_block", "processors", "theoretical_occupancy", "fp64_rate")


@dataclass
class Measures:
    kernel: str = ""
    vendor: str = "nvidia"
    launches: float = 1  # more where the tool averaged several
    duration_ns: float = nan

    blocks: float = nan
    threads_per_block: float = nan
    registers: float = nan  # per thread
    shared_bytes: float = nan  # per block
    scratch_bytes: float = nan  # per thread
    processors: float = nan
    warp_size: float = 32

    occupancy: float = nan
    theoretical_occupancy: float = nan
    waves: float = nan
    block_limit: dict[str, float] = field(default_factory=dict)  # blocks that fit a processor, by resource

    # Shares of a unit's peak, over the whole launch and the whole GPU. `units.py` lists the keys.
    busy: dict[str, float] = field(default_factory=dict)
    hit_rate: dict[str, float] = field(default_factory=dict)  # by cache
    stall: dict[str, float] = field(default_factory=dict)  # shares of warp time, by reason

    flops: dict[str, float] = field(default_factory=dict)  # by precision, such as "FP32" and "BF16 tensor"
    peak_tflops: dict[str, float] = field(default_factory=dict)
    fp64_rate: float = nan  # the FP64 peak over the FP32 peak
    traffic: dict[str, float] = field(default_factory=dict)  # bytes, by level: DRAM, L2, L1
    peak_gb_s: dict[str, float] = field(default_factory=dict)
    read_bytes: float = nan  # of DRAM
    written_bytes: float = nan

    instructions: float = nan  # of whole warps
    active_lanes: float = nan  # the share of a warp's threads that an instruction works for
    sectors: float = nan  # that global accesses ask for
    ideal_sectors: float = nan  # if they were coalesced
    lines: float = nan  # 128-byte cache lines that they look up
    shared_cycles: float = nan  # that shared memory takes to serve its accesses
    ideal_shared_cycles: float = nan  # without bank conflicts
    local_sectors: float = nan
    local_instructions: float = nan
    atomic_busiest: float = nan  # how busy the atomic unit of the busiest L2 slice is
    atomic_total: float = nan  # the same, summed over the slices
    shared_atomics: float = nan  # instructions
    shared_atomic_cycles: float = nan

    def __post_init__(self) -> None:
        for name in _NEVER_ZERO:
            setattr(self, name, getattr(self, name) or nan)

    @classmethod
    def from_row(cls, counters: Counters, row: int) -> Self:
        fields: dict[str, Any] = {}
        for column, values in counters.values.items():
            if not isnan(value := float(values[row])):
                name, _, key = column.partition(".")
                fields[name] = fields.get(name, {}) | {key: value} if key else value
        return cls(kernel=counters.kernels[row], vendor=counters.vendor, **fields)

    @property
    def tool(self) -> CounterTool:
        tool = PLATFORMS[self.vendor].counters
        assert tool, "only a platform with a counter tool has counters"
        return tool

    def load(self, *units: str) -> float:
        """Return how busy the busiest of these units is."""
        return max((self.busy[unit] for unit in units if unit in self.busy), default=nan)


def known(*values: float) -> bool:
    return not any(map(isnan, values))


def first_known(*values: float) -> float:
    """Return the first value that was measured."""
    return next(filter(known, values), nan)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else nan

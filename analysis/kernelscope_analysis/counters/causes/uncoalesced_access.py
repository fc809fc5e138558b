"""The threads of a warp touch scattered addresses, so memory moves sectors of which little is used."""

from math import inf

from kernelscope_analysis.counters.causes.rule import Detection, Question, Rule
from kernelscope_analysis.counters.gain import estimate, exposure
from kernelscope_analysis.counters.measures import SECTOR_BYTES, Measures, first_known, known, ratio
from kernelscope_analysis.formatting import figure, percent, size

_MIN_WASTE = 1.5  # a merely misaligned access touches five sectors for four
_SECTORS_PER_LINE = 4


def check(launch: Measures) -> Detection | None:
    waste = ratio(launch.sectors, launch.ideal_sectors)
    if not waste >= _MIN_WASTE:
        return None
    # A cache works once for each sector and once for each line, and coalescing shrinks both counts.
    line_waste = max(first_known(ratio(launch.lines * _SECTORS_PER_LINE, launch.ideal_sectors), waste), waste)
    kept = (waste * line_waste) ** -0.5
    needed = launch.ideal_sectors * SECTOR_BYTES
    dram_kept = min(first_known(ratio(needed, launch.traffic.get("DRAM", 0)), 1), 1)
    l1 = launch.load("l1") - (first_known(launch.load("shared"), 0) if launch.tool.shared_memory_is_l1 else 0)
    l1_kept = 1 - ratio(l1, launch.load("l1")) * (1 - kept)
    l2_kept = 1 if launch.traffic.get("L2", inf) < _MIN_WASTE * needed else kept
    # Where a cache absorbs the waste, the load of the levels behind it says nothing about it.
    behind = exposure(launch.load("l2")) if l2_kept < 1 else 0
    share = max(behind, exposure(l1), exposure(launch.load("dram")) * (1 - dram_kept))
    relief = {"dram": dram_kept, "l2": l2_kept, "l1": l1_kept, "memory": kept}
    return Detection(
        title="Global memory accesses are not coalesced",
        fix="Coalesced accesses",
        advice="Let neighbouring threads touch neighbouring addresses: index the innermost dimension with "
        "`threadIdx.x`, and keep a structure of arrays instead of an array of structures. Where one side must be "
        "strided, as in a transpose, pass a tile through shared memory.",
        code=_CODE,
        evidence=[
            f"Global accesses move {size(launch.sectors * SECTOR_BYTES)} where {size(needed)} would do: "
            f"{figure(waste)} times as much.",
            f"Moving them accounts for {percent(share)} of the kernel's time.",
        ],
        gain=estimate(launch, share=share, kept=kept, relief=relief),
    )


_CODE = """\
// Before: neighbouring threads are a row apart.
out[threadIdx.x * width + i] = ...;
// After: neighbouring threads, neighbouring addresses.
out[i * width + threadIdx.x] = ...;
"""

RULE = Rule(
    "uncoalesced_access",
    check,
    Question(
        "Are global accesses coalesced?",
        lambda launch: known(launch.sectors, launch.ideal_sectors),
        nvidia=("memory_l2_theoretical_sectors_global", "memory_l2_theoretical_sectors_global_ideal"),
        amd=("TCP_TOTAL_CACHE_ACCESSES_sum", "TA_TOTAL_WAVEFRONTS_sum"),
    ),
    effort="medium",
)

"""Threads of a warp ask one bank of shared memory for different words, and are served one after another."""

from kernelscope_analysis.counters.causes.rule import Detection, Question, Rule
from kernelscope_analysis.counters.gain import estimate, exposure
from kernelscope_analysis.counters.measures import Measures, first_known, known, ratio
from kernelscope_analysis.formatting import figure, percent

_MIN_WAYS = 1.5  # half of the accesses in a two-way conflict


def check(launch: Measures) -> Detection | None:
    ways = ratio(launch.shared_cycles, launch.ideal_shared_cycles)
    if not ways >= _MIN_WAYS:
        return None
    kept, busy = 1 / ways, first_known(launch.load("shared"), launch.load("l1"))
    relief = {"shared": kept, "memory": kept}
    if launch.tool.shared_memory_is_l1:
        relief["l1"] = 1 - min(ratio(busy, launch.load("l1")), 1) * (1 - kept)
    return Detection(
        title="Threads collide in the banks of shared memory",
        fix="Padding or swizzling",
        advice="Shared memory has 32 banks of four bytes, and a stride that is a multiple of 32 words puts a whole "
        "warp into one. Pad each row of the tile by one element, or swizzle the column with `col ^ row` where the "
        "rows must stay aligned.",
        code=_CODE,
        evidence=[
            f"An access to shared memory takes {figure(ways)} times the cycles that it needs "
            f"({figure(ways - 1)} conflict cycles for each useful one).",
            f"That keeps shared memory {percent(busy)} busy.",
        ],
        gain=estimate(launch, share=exposure(busy), kept=kept, relief=relief),
    )


_CODE = """\
// Before: a column lies in one bank.
__shared__ float tile[32][32];
// After: each row starts one bank further on.
__shared__ float tile[32][32 + 1];
"""

RULE = Rule(
    "bank_conflicts",
    check,
    Question(
        "Does shared memory have bank conflicts?",
        lambda launch: known(launch.shared_cycles, launch.ideal_shared_cycles) or launch.shared_bytes == 0,
        nvidia=("memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"),
        amd=("SQ_LDS_BANK_CONFLICT", "SQ_LDS_IDX_ACTIVE"),
    ),
    effort="low",
)

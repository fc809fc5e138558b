"""A thread's variables live in memory, because they were spilled or are indexed at run time."""

from kernelscope_analysis.counters.causes.rule import Detection, Question, Rule
from kernelscope_analysis.counters.gain import estimate, exposure
from kernelscope_analysis.counters.measures import SECTOR_BYTES, Measures, first_known, known, ratio
from kernelscope_analysis.formatting import percent, size

_MIN_SHARE = 0.1  # of the kernel's memory traffic


def check(launch: Measures) -> Detection | None:
    traffic = ratio(launch.local_sectors, launch.local_sectors + launch.sectors)
    instructions = first_known(ratio(launch.local_instructions, launch.instructions), 0)
    local = first_known(traffic, instructions)  # its share of all instructions is at most that of the accesses
    if local < _MIN_SHARE:
        return None
    shared = first_known(ratio(launch.load("shared"), launch.load("l1")), 0) if launch.tool.shared_memory_is_l1 else 0
    relief = {
        "dram": first_known(ratio(launch.sectors * SECTOR_BYTES, launch.traffic.get("DRAM", 0)), 1 - local),
        "issue": 1 - instructions,
        **dict.fromkeys(("l2", "memory", "compute"), 1 - local),
        **dict.fromkeys(("l1", "load_store"), 1 - local * (1 - min(shared, 1))),
    }
    # The unit that loses most of its work tells how much time local memory takes.
    share = max(exposure(launch.load(unit)) * (1 - kept) for unit, kept in relief.items() if unit != "compute")
    at_least = "" if launch.tool.counts_all_local_traffic else "at least "
    evidence = []
    if known(traffic):
        moved = size(launch.local_sectors * SECTOR_BYTES)
        evidence.append(f"Local memory moves {at_least}{moved}, which is {percent(traffic)} of the kernel's traffic.")
    if instructions:
        evidence.append(f"Local loads and stores are {percent(instructions)} of all instructions.")
    if known(launch.registers):
        evidence.append(f"A thread has {launch.registers:.0f} registers.")
    return Detection(
        title="Variables are kept in local memory, not in registers",
        fix="Keeping variables in registers",
        advice="If registers spill, loosen `__launch_bounds__` or `-maxrregcount`, or keep fewer values alive. If a "
        "thread's array is indexed at run time, unroll the loop so that every index is a constant, or move the "
        "array to shared memory. `nvcc -Xptxas -v` shows both spills and stack frames.",
        code=_CODE,
        evidence=evidence,
        gain=estimate(launch, share=max(share, 0), kept=0, relief=relief),
    )


_CODE = """\
// Before: 32 registers per thread at most.
__global__ void __launch_bounds__(1024, 2) kernel(...)
// After: room for the working set, and constant indices.
__global__ void __launch_bounds__(256) kernel(...) {
  #pragma unroll
  for (int i = 0; i < N; ++i) state[i] = ...;
}
"""

RULE = Rule(
    "local_memory",
    check,
    Question(
        "Are registers spilled to local memory?",
        lambda launch: launch.local_sectors == 0 or known(launch.local_sectors, launch.sectors),
        nvidia=("l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum", "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum"),
        amd=("TCP_TOTAL_CACHE_ACCESSES_sum",),
    ),
    effort="medium",
)

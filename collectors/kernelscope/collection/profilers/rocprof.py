"""A timeline and counters from rocprofv3. CSV alone: its JSON and its database hold the command or the environment."""

import re
from collections.abc import Sequence
from pathlib import Path

from kernelscope.collection.profilers.hotspots import functions_pattern
from kernelscope.collection.profilers.runner import Capture, Runner, written
from kernelscope.collection.profilers.tools import ask
from kernelscope.collection.recording.tracing import OUTER_PROFILER

TRACES = ("--kernel-trace", "--hip-runtime-trace", "--memory-copy-trace", "--marker-trace")
INVOCATIONS = "[1-4]"  # of each kernel

# Each pass runs the program again, and must fit the hardware: 8 SQ, 4 TCC, 4 TCP, 2 TA and 2 GRBM counters.
_MI300 = (
    "SQ_INSTS_VALU_ADD_F32 SQ_INSTS_VALU_MUL_F32 SQ_INSTS_VALU_FMA_F32 SQ_INSTS_VALU_TRANS_F32 "
    "SQ_INSTS_VALU_ADD_F16 SQ_INSTS_VALU_MUL_F16 SQ_INSTS_VALU_FMA_F16 SQ_INSTS_VALU_TRANS_F16 "
    "TCC_EA0_RDREQ_sum TCC_EA0_RDREQ_32B_sum TCC_BUBBLE_sum",
    "SQ_INSTS_VALU_ADD_F64 SQ_INSTS_VALU_MUL_F64 SQ_INSTS_VALU_FMA_F64 SQ_INSTS_VALU_TRANS_F64 SQ_INSTS_VALU "
    "SQ_INSTS TCC_EA0_WRREQ_sum TCC_EA0_WRREQ_64B_sum TCC_HIT_sum TCC_MISS_sum",
    "SQ_WAVE_CYCLES SQ_ACTIVE_INST_VALU SQ_THREAD_CYCLES_VALU SQ_LDS_BANK_CONFLICT SQ_LDS_IDX_ACTIVE GRBM_GUI_ACTIVE "
    "SQ_WAIT_ANY SQ_WAIT_INST_ANY SQ_ACTIVE_INST_ANY "
    "TCC_ATOMIC_sum TA_TA_BUSY_sum TA_TOTAL_WAVEFRONTS_sum TCP_TOTAL_CACHE_ACCESSES_sum",
    "SQ_INSTS_VALU_MFMA_MOPS_F16 SQ_INSTS_VALU_MFMA_MOPS_BF16 SQ_INSTS_VALU_MFMA_MOPS_F32 SQ_INSTS_VALU_MFMA_MOPS_F64 "
    "SQ_INSTS_VALU_MFMA_MOPS_F8 SQ_INSTS_VALU_MFMA_MOPS_I8 SQ_VALU_MFMA_BUSY_CYCLES TCP_TCC_READ_REQ_sum "
    "TCP_TCC_WRITE_REQ_sum TCP_TCC_ATOMIC_WITH_RET_REQ_sum TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum",
)
_CHANGES = {
    "gfx942": {},
    "gfx90a": {"TCC_EA0_": "TCC_EA_", "TCC_BUBBLE_sum": "", "SQ_INSTS_VALU_MFMA_MOPS_F8": ""},
    "gfx950": {
        "TCC_BUBBLE_sum": "TCC_EA0_RDREQ_64B_sum TCC_EA0_RDREQ_128B_sum",
        "MOPS_I8": "MOPS_I8 SQ_INSTS_VALU_MFMA_MOPS_F6F4",
    },
}
# For other chips: derived counters, one or two a pass since each takes several of the hardware's.
_DERIVED = ("FETCH_SIZE", "WRITE_SIZE", "GRBM_GUI_ACTIVE L2CacheHit", "OccupancyPercent MemUnitBusy", "LDSBankConflict")
_REMEDY = (
    "The user must be able to open /dev/kfd and /dev/dri (the groups `render` and `video`), no other profiler may be "
    "running, and a Radeon needs `amd-smi set --perf-level STABLE_STD`."
)


def timeline(rocprof: str, command: Sequence[str], folder: Path, runner: Runner) -> Capture:
    outcome = runner([rocprof, *TRACES, *_output(folder), "--", *command], {OUTER_PROFILER: "rocprofv3"})
    if not written(folder, "**/*kernel_trace.csv"):
        return Capture(warnings=["rocprofv3 traced no kernel, so there is no timeline."], outcome=outcome)
    return Capture(written(folder, "**/*_trace.csv") + written(folder, "**/*agent_info.csv"), outcome=outcome)


def counters(
    rocprof: str, command: Sequence[str], folder: Path, runner: Runner, kernels: Sequence[str], architecture: str | None
) -> Capture:
    """Runs the program once per pass, so that one which the chip refuses loses no other."""
    wanted, capture = passes(architecture, _available(rocprof)), Capture()
    chosen = ["--kernel-include-regex", functions_pattern(kernels), "--kernel-iteration-range", INVOCATIONS]
    failed = 0
    for number, names in enumerate(wanted, 1):
        part = folder / f"pass{number}"
        arguments = [rocprof, "--pmc", *names, *chosen, *_output(part), "--", *command]
        capture.outcome = runner(arguments, {OUTER_PROFILER: "rocprofv3"})
        if found := written(folder, f"{part.name}/**/*counter_collection.csv"):
            capture.files += found + written(folder, f"{part.name}/**/*agent_info.csv")
        else:
            failed += 1
    if not capture.files:
        capture.warnings.append(f"There are no counters, only times: rocprofv3 read none. {_REMEDY}")
    elif failed:
        capture.warnings.append(f"{failed} of rocprofv3's {len(wanted)} passes failed, so some counters are missing.")
    return capture


def passes(architecture: str | None, available: set[str]) -> list[list[str]]:
    """Groups the counters into passes. Without a list from the tool, only a known chip is asked for any."""
    lines: Sequence[str] = _MI300 if architecture in _CHANGES else _DERIVED if available else ()
    for old, new in _CHANGES.get(architecture or "", {}).items():
        lines = [line.replace(old, new) for line in lines]
    kept = ([name for name in line.split() if name in available or not available] for line in lines)
    return [names for names in kept if names]


def _available(rocprof: str) -> set[str]:
    """Returns every word of the tool's list, whose layout differs between releases."""
    words = set(re.findall(r"\w+", ask(rocprof, "--list-avail") or ask(rocprof, "--list-metrics")))
    return words if "SQ_WAVES" in words else set()


def _output(folder: Path) -> list[str]:
    return ["--output-format", "csv", "--output-directory", str(folder), "--output-file", "%pid%"]

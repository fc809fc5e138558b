"""Describe the devices of which little is known, and the CPU."""

from dataclasses import replace

from kernelscope_analysis.platforms.description import DATA_CENTRE_GPU, WAITING_RULES, Platform, RuntimeCalls
from kernelscope_analysis.platforms.nvidia import NVIDIA

_RECORD = "Record with `torch.profiler.profile`, with the activities of the CPU and of the device."

# A device that a PyTorch extension adds, as a PrivateUse1 backend.
OTHER = Platform(
    vendor="other",
    name="Accelerator",
    words={"a GPU": "a device", "GPU": "device"},
    calls=RuntimeCalls(synchronize=r"^[a-z]+(Device|Stream|Event)Synchronize"),  # most mirror CUDA's runtime
    causes=frozenset({"input_stall", "host_work", "recompilation", "graph_breaks"}),
    timeline=_RECORD,
    launches=_RECORD,
)

# Its jobs are whole compiled programs, which many threads submit at once. No rule was made for that.
MTIA = replace(OTHER, vendor="meta", name="MTIA", pattern=r"\bmtia\b", causes=frozenset())

# A file of NVIDIA's or AMD's tools that does not say whose GPU it is of.
UNKNOWN = Platform(
    vendor="unknown",
    name="Unknown GPU",
    runtime_prefix="cuda",
    has_measured_share=True,
    peak_ratios=DATA_CENTRE_GPU,
    remedies={**NVIDIA.remedies, "clocks": "nvidia-smi -q -d CLOCK,PERFORMANCE   (or: amd-smi metric)"},
    has_own_rates=True,
    timeline="Upload a PyTorch, Nsight Systems or rocprofv3 trace of the same program with it.",
    launches="Trace the runtime's API calls too.",
)

CPU = replace(UNKNOWN, name="CPU", words={"GPU time": "operator time"}, causes=WAITING_RULES | {"input_stall"})

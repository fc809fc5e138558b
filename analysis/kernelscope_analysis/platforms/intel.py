"""Describe Intel's GPUs, which PyTorch calls XPUs."""

from kernelscope_analysis.platforms.description import HOST_RULES, RANK_RULES, Platform, RuntimeCalls

_RECORD = "Record with `torch.profiler.profile`, with CPU and XPU activities."

INTEL = Platform(
    vendor="intel",
    name="Intel GPU",
    pattern=r"\bintel\b",
    spellings={"torch.cuda.": "torch.xpu.", '"cuda"': '"xpu"'},
    calls=RuntimeCalls(
        launch=r"^(ur|pi)EnqueueKernelLaunch",
        synchronize=r"^(ur|pi)(EventWait|EventsWait|QueueFinish)$|^ze(Event|CommandList)HostSynchronize",
    ),
    causes=HOST_RULES | RANK_RULES,
    remedies={"clocks": "xpu-smi stats"},
    timeline=_RECORD,
    launches=_RECORD,
)

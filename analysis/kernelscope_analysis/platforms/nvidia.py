"""Describe NVIDIA's GPUs."""

from kernelscope_analysis.platforms.description import DATA_CENTRE_GPU, CounterTool, Platform, RuntimeCalls

_NCU = "ncu --set full --export report COMMAND && ncu --import report.ncu-rep --csv --page raw > raw.csv"

_ATTENTION = """\
from torch.nn.attention import SDPBackend, sdpa_kernel

order = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
with sdpa_kernel(order, set_priority=True):  # for calls of scaled_dot_product_attention
    output = model(batch)

# In place of the flash-attn package's flash_attn_func(q, k, v), call:
q, k, v = (x.transpose(1, 2) for x in (q, k, v))
out = F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2)"""

NSIGHT_COMPUTE = CounterTool(
    name="a Nsight Compute report (`ncu --set full`)",
    add="`raw.csv`",
    command=_NCU,
    command_for=lambda counters: _NCU,
    roofline_note="Ceilings are the hardware's peaks at the clocks of the measurement, or else the datasheet's.",
    shared_memory_is_l1=True,
    has_fp32_matrix_units=False,
    counts_all_local_traffic=True,
)

NVIDIA = Platform(
    vendor="nvidia",
    name="NVIDIA GPU",
    pattern=r"sm_|nvidia|tesla|geforce|quadro",
    traces=r"^(Nsight|nvprof|cuda[A-Z])",
    brand="NVIDIA",
    runtime_prefix="cuda",
    calls=RuntimeCalls(
        launch=r"Launch(Cooperative)?Kernel",
        graph_launch=r"GraphLaunch",
        capture=r"Stream(Begin|End)Capture",
        synchronize=r"^cu(da)?(Device|Stream|Event|Ctx|Thread)Synchronize",
        blocking_free=r"^(cudaFree|cuMemFree)$",
        allocation=r"^cuda(Malloc|Free|HostAlloc|MallocHost|FreeHost)$|^cuMem(Alloc|Free)$",
    ),
    attainable_share=(0.81, 0.89),
    has_measured_share=True,
    peak_ratios=DATA_CENTRE_GPU,
    pcie_generations={"sm_60": 3, "sm_70": 3, "sm_75": 3, "sm_80": 4, "sm_86": 4, "sm_89": 4},
    has_own_rates=True,
    remedies={"attention_kernel": _ATTENTION, "clocks": "nvidia-smi -q -d CLOCK,PERFORMANCE"},
    timeline="Upload a PyTorch or Nsight Systems trace of the same program with it.",
    launches="Trace the runtime's API calls too, such as with `nsys profile --trace=cuda,nvtx`.",
    counters=NSIGHT_COMPUTE,
)

"""Describe AMD's GPUs."""

from collections.abc import Sequence

from kernelscope_analysis.platforms.description import DATA_CENTRE_GPU, CounterTool, Platform, RuntimeCalls


def _rocprof_command(counters: Sequence[str]) -> str:
    # The two sizes need the same hardware counters, so each takes a pass. Every run also describes the GPU.
    passes = [[counter] for counter in counters] if "FETCH_SIZE" in counters else [counters or ["SQ_WAVES"]]
    return " && ".join(f"rocprofv3 --pmc {' '.join(names)} --output-format csv -d pmc -- COMMAND" for names in passes)


ROCPROF = CounterTool(
    name="rocprofv3 counters",
    add="the folder under `workloads/counters`",
    command="rocprof-compute profile -n counters -- COMMAND",
    command_for=_rocprof_command,
    roofline_note="Ceilings are those of `roofline.csv`, or else the datasheet's. DRAM is all traffic that leaves L2, "
    "some of which the Infinity Cache may serve.",
    shared_memory_is_l1=False,
    has_fp32_matrix_units=True,
    counts_all_local_traffic=False,
)

AMD = Platform(
    vendor="amd",
    name="AMD GPU",
    pattern=r"gfx|amd|instinct|radeon|\bmi\d",
    traces=r"^(roc[mp]|hip[A-Z])",
    brand="AMD Instinct",
    words={"tensor core": "matrix core", "CUDA graph": "HIP graph"},
    runtime_prefix="hip",
    calls=RuntimeCalls(
        launch=r"Launch(Cooperative)?Kernel",
        graph_launch=r"GraphLaunch",
        capture=r"Stream(Begin|End)Capture",
        synchronize=r"^hip(Device|Stream|Event|Ctx|Thread)Synchronize",
        blocking_free=r"^hipFree$",
        allocation=r"^hip(Malloc|Free|HostAlloc|HostMalloc|MallocHost|FreeHost|HostFree)$",
    ),
    attainable_share=(0.80, 0.81),
    has_measured_share=True,
    peak_ratios=DATA_CENTRE_GPU,
    chip_names_model=True,
    pcie_generations={"gfx908": 4, "gfx90a": 4},
    remedies={
        "attention_kernel": 'torch.backends.cuda.preferred_rocm_fa_library("ck")  # where PyTorch was built with it',
        "channels_last": " On ROCm, also set `PYTORCH_MIOPEN_SUGGEST_NHWC=1`.",
        "tf32": "\n# On ROCm, also set HIPBLASLT_ALLOW_TF32=1.",
        "clocks": "amd-smi metric",
    },
    timeline="Upload a PyTorch or rocprofv3 trace of the same program with it.",
    launches="Trace the runtime's API calls too, such as with `rocprofv3 --hip-runtime-trace`.",
    counters=ROCPROF,
)

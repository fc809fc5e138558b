"""Describe Huawei's Ascend NPUs, as `torch_npu` drives them."""

from kernelscope_analysis.platforms.description import HOST_RULES, RANK_RULES, Platform, RuntimeCalls

_RECORD = "Record with `torch_npu.profiler.profile`, with CPU and NPU activities, and upload its `trace_view.json`."

ASCEND = Platform(
    vendor="huawei",
    name="Ascend NPU",
    pattern=r"ascend",
    words={"a GPU": "an NPU", "GPU": "NPU", "CUDA graph": "NPU graph"},
    spellings={"torch.cuda.CUDAGraph": "torch.npu.NPUGraph", "torch.cuda.": "torch.npu.", '"cuda"': '"npu"'},
    calls=RuntimeCalls(
        graph_launch=r"^aclmdlRIExecute",
        capture=r"^aclmdlRICapture(Begin|End)",
        synchronize=r"^aclrtSynchronize(Device|Stream|Event)",
    ),
    causes=HOST_RULES | RANK_RULES | {"launch_overhead"},
    remedies={"clocks": "npu-smi info"},
    timeline=_RECORD,
    profiler="torch_npu.profiler",
    queued_idle="`torch_npu` launches from a second thread, which can fall behind, as when it compiles an operator. "
    "The timeline shows that thread's work as `Dequeue`.",
    launches=_RECORD,
)

"""Working submissions to start from, a folder each."""

from pathlib import Path
from typing import Literal, NamedTuple


class Example(NamedTuple):
    name: str
    title: str
    kind: Literal["script", "model", "kernel", "program"]
    needs_gpu: bool
    files: tuple[str, ...]
    action: Literal["profile", "tune"] = "profile"

    @property
    def folder(self) -> Path:
        return Path(__file__).parent / self.name

    @property
    def paths(self) -> list[Path]:
        return [self.folder / file for file in self.files]


_KERNEL = ("task.py", "submission.py")

EXAMPLES = {
    example.name: example
    for example in (
        Example("training_script", "A plain training script", "script", False, ("train.py",)),
        Example("transformer_block", "A transformer block in PyTorch", "model", False, ("model.py",)),
        Example("triton_softmax", "A fused softmax in Triton", "kernel", True, _KERNEL),
        Example("cuda_bias_gelu", "A fused bias and GELU in CUDA, through PyTorch", "kernel", True, _KERNEL),
        Example("cpu_distances", "Pairwise distances as a GEMM, on the CPU", "kernel", False, _KERNEL),
        Example("triton_matmul", "A Triton matmul to tune", "kernel", True, _KERNEL, "tune"),
        Example("cpu_tiles", "Tiled distances to tune, on the CPU", "kernel", False, _KERNEL, "tune"),
        Example("cuda_transpose", "Two matrix transposes in a CUDA program", "program", True, ("main.cu",)),
    )
}

"""The fixes, as plain data. Each has a module of the same name in `fixes/`."""

from collections.abc import Iterable
from dataclasses import dataclass

MAX_LOADER_WORKERS = 32  # in a trial, since each holds a copy of the dataset's objects


@dataclass(frozen=True)
class Fix:
    name: str
    title: str
    causes: tuple[str, ...]  # of the findings and options that it answers, the closest first
    kernel_kind: str | None  # a key of kernelscope_analysis.kinds.KINDS; None where it is aimed at the whole step
    changes_numerics: bool = False  # beyond the order of sums
    needs_gpu: bool = False
    training_only: bool = False
    scripts_only: bool = False  # a task has no loader, and its file decides on checkpointing


# In the order in which they compose: the weights and settings, then what wraps the forward pass, then what traces it,
# and last what captures all of that.
_FIXES = [
    Fix("loader_workers", "Loader workers", ("input_stall",), None, scripts_only=True),
    Fix("no_checkpointing", "No checkpointing", ("recomputation",), None, training_only=True, scripts_only=True),
    Fix("pad_linear", "Padded linear layers", ("misaligned_gemm",), "matmul"),
    Fix("channels_last", "Channels-last", ("memory_layout",), "convolution"),
    Fix("fused_optimizer", "Fused optimizer", ("unfused_optimizer",), "optimizer", training_only=True),
    Fix("pinned_memory", "Pinned memory", ("pageable_copy",), "copy", needs_gpu=True),
    Fix("tf32", "TF32", ("no_tensor_cores",), "matmul", changes_numerics=True, needs_gpu=True),
    Fix("bf16_autocast", "BF16 autocast", ("mixed_precision",), "matmul", changes_numerics=True),
    Fix("fused_attention", "Fused attention", ("unfused_attention",), "attention"),
    Fix("torch_compile", "torch.compile", ("unfused_elementwise", "dtype_round_trip"), "elementwise"),
    Fix("cuda_graphs", "CUDA graphs", ("launch_overhead",), None, needs_gpu=True),
]
FIXES = {fix.name: fix for fix in _FIXES}

# Only Optimize tries this one, by itself, as a second form of plain torch.compile to beat.
COMPILE_GRAPHS = Fix("compile_graphs", "torch.compile, reduce-overhead", ("launch_overhead",), None, needs_gpu=True)
EVERY_FIX = FIXES | {COMPILE_GRAPHS.name: COMPILE_GRAPHS}


def fix_for(cause: str) -> Fix | None:
    return next((fix for fix in _FIXES if cause in fix.causes), None)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=list(EVERY_FIX).index))

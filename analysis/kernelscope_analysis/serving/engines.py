"""List the serving engines, and recognise one in a trace. No code above this package tests for an engine by name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import RangeKind
from kernelscope_analysis.serving import remedies
from kernelscope_analysis.serving.remedies import Remedy

_TRAINING = re.compile(r"^autograd::engine::|^Optimizer\.step#")
_TRAINING_KERNEL = re.compile(r"backward|_bwd|bprop|[dw]grad", re.IGNORECASE)
_RANK_CAUSES = frozenset({"slow_collectives", "straggler"})  # their remedies are the same in every engine


@dataclass(frozen=True, kw_only=True)
class Engine:
    name: str
    # Patterns of what only this engine puts into a trace.
    ranges: str = ""
    frames: str = ""
    operators: str = ""
    kernels: str = ""
    is_server: bool = False  # it schedules the requests itself, and its user writes no PyTorch
    mixes_prompts: bool = False  # a prompt joins the step of the running decodes, and does not pause them
    remedies: Mapping[str, Remedy] = field(default_factory=dict)  # by topic, which is mostly a cause
    usual_causes: frozenset[str] | None = None  # those whose usual remedy applies too, or None for all
    recording: str = ""  # a sentence on how to record a trace that has the step's counts and shapes


SGLANG = Engine(
    name="SGLang",
    ranges=r"^step\[[A-Z_]+ bs=|^scheduler\.run_batch$",
    frames=r"(^|/)sglang/srt/",
    operators=r"^(sglang|sgl_kernel)::",
    kernels=r"sglang::|sgl_|create_flashinfer_kv_indices|write_req_to_token_pool|store_kvcache",
    is_server=True,
    remedies=remedies.SGLANG,
    usual_causes=_RANK_CAUSES,
    recording='Use SGLang 0.5.11 or later, and send `"detailed_annotations": true` to `/start_profile`.',
)
TENSORRT_LLM = Engine(
    name="TensorRT-LLM",
    ranges=r"^\[Executor\] _forward_step",
    frames=r"(^|/)tensorrt_llm/",
    operators=r"^trtllm::",
    kernels=r"mmha::masked_multihead_attention|applyBiasRopeUpdateKVCache",
    is_server=True,
    mixes_prompts=True,
    remedies=remedies.TENSORRT_LLM,
    usual_causes=_RANK_CAUSES,
    recording="Record with `nsys profile --trace=cuda,nvtx --cuda-graph-trace=node`.",
)
VLLM = Engine(
    name="vLLM",
    ranges=r"^execute_(new_\d+_cached|(\d+_)?context)_\d|^gpu_model_runner: ",
    frames=r"(^|/)vllm/(v1|worker|engine)/",
    operators=r"^(vllm|_C_cache_ops)::",
    kernels=r"vllm::|reshape_and_cache",
    is_server=True,
    mixes_prompts=True,
    remedies=remedies.VLLM,
    usual_causes=_RANK_CAUSES,
    recording="Set `detailed_trace_annotation` and `torch_profiler_record_shapes` in `--profiler-config` (vLLM 0.26 or "
    "later). For Nsight Systems, set its `profiler` to `cuda`.",
)
GENERATE = Engine(
    name="Hugging Face `generate`",
    frames=r"(^|/)transformers/generation/utils\.py",
    remedies=remedies.GENERATE,
    usual_causes=_RANK_CAUSES | {"input_stall", "pageable_copy", "no_tensor_cores"},
    recording="Record with `torch.profiler.profile(record_shapes=True)`, with CPU and CUDA activities.",
)
OWN_LOOP = Engine(name="A generation loop", recording=GENERATE.recording)

# SGLang and TensorRT-LLM come first, since they borrow vLLM's kernels and the form of its ranges.
ENGINES = (SGLANG, TENSORRT_LLM, VLLM, GENERATE)


def is_training(timeline: Timeline) -> bool:
    """Return whether the trace has a backward pass. A step that samples and then learns is a training step."""
    ranges = timeline.profile.ranges
    if (ranges.kind == RangeKind.OPERATOR).any():
        return bool(where_text(timeline.strings, ranges.name, _TRAINING.match).any())
    return bool(timeline.named(_TRAINING_KERNEL.search).any())


def recognise(timeline: Timeline, by_kernels: bool = False) -> Engine | None:
    """Return the engine that the ranges or frames name. Other programs borrow an engine's operators and kernels."""
    ranges, texts = timeline.profile.ranges, timeline.strings.texts
    clues = {
        "ranges": ranges.name[ranges.kind == RangeKind.ANNOTATION],
        "frames": ranges.name[ranges.kind == RangeKind.FRAME],
        "operators": ranges.name[ranges.kind == RangeKind.OPERATOR],
        "kernels": timeline.gpu.name,
    }
    for clue in ("operators", "kernels") if by_kernels else ("ranges", "frames"):
        codes = clues[clue]
        names = "\n".join(texts[code] for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist())
        for engine in ENGINES:
            if (pattern := getattr(engine, clue)) and re.search(pattern, names, re.MULTILINE):
                return engine
    return None

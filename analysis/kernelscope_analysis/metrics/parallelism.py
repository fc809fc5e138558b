"""Recognise the parallelism that each collective serves, from its process group or the code that launched it."""

import re

import numpy as np
from numpy.typing import NDArray

from kernelscope_analysis.metrics.attribution import place_of_calls
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Ints, Mask, Strings

# Megatron's names of process groups, and those of a device mesh's dimensions. The first match wins.
_DESCRIBED = {
    "fsdp": r"dp_shard|fsdp",
    "ddp": r"DATA_PARALLEL|^mesh_dp",
    "expert": r"^EXPERT_|^mesh_ep",
    "pipeline": r"^PIPELINE_|^mesh_pp",
    "tensor": r"^TENSOR_MODEL|^mesh_tp",
    "context": r"CONTEXT_PARALLEL|^mesh_cp",
}
_LAUNCHED_IN = {
    "fsdp": r"^FSDP::|^FullyShardedDataParallel\._",
    "ddp": r"evaluate_function: torch::autograd::AccumulateGrad$",  # where a gradient's hook runs
    "tensor": r"^Redistribute|(Model|Sequence)ParallelRegion|LinearWithGradAccumulation|fused_all_gather_matmul"
    r"|fused_matmul_reduce_scatter|^(vllm|sglang)::\w*all_(reduce|gather)",
    "expert": r"^(_AllToAll|FusedDispatch|FusedCombine)",
}
_KERNELS = {"expert": r"deep_ep|(inter|intra)node(_ll)?(::|\d)", "tensor": r"cross_device_reduce"}
_ANY_LAUNCHER = re.compile("|".join(_LAUNCHED_IN.values()))
_SCHEDULE = re.compile(r"PP:\d|(Forward|Backward) \d+$")


def recognise(
    timeline: Timeline,
    rows: Ints,
    descriptions: NDArray[np.str_],
    is_point_to_point: Mask,
    call: Ints,
    is_send: Mask,
    peer: Ints,
) -> NDArray[np.str_]:
    """Return a key of PARALLELISM for each row, or an empty text. The last three arguments list the messages."""
    profile, strings = timeline.profile, timeline.strings
    launchers = Nest(profile.ranges, where_text(strings, profile.ranges.name, _ANY_LAUNCHER.search))
    nodes = launchers.innermost(*place_of_calls(profile, timeline.gpu.call[rows]))
    found = _classify(_LAUNCHED_IN, strings, launchers.column("name", nodes))
    found = np.where(found == "", _classify(_KERNELS, strings, timeline.gpu.name[rows]), found)
    if is_point_to_point.any():
        has_schedule = where_text(strings, profile.ranges.name, _SCHEDULE.match).any()
        found[is_point_to_point] = "pipeline" if has_schedule or _is_stage(call, is_send, peer) else ""
    texts, codes = np.unique(descriptions, return_inverse=True)
    described = _classify(_DESCRIBED, Strings(texts.tolist()), codes)
    # FSDP also runs in groups that are only described as data parallel.
    return np.where((described == "") | ((described == "ddp") & (found == "fsdp")), found, described)


def _is_stage(call: Ints, is_send: Mask, peer: Ints) -> bool:
    """Return whether a rank's messages are a pipeline's. A ring passes data on, and a halo exchange is batched."""
    receivers, senders = set(peer[is_send].tolist()), set(peer[~is_send].tolist())
    is_ring = bool(receivers and senders and receivers != senders)
    return bool(len(receivers | senders) in (1, 2) and not is_ring and (np.bincount(call) == 1).any())


def _classify(patterns: dict[str, str], strings: Strings, codes: Ints) -> NDArray[np.str_]:
    found = np.zeros(len(codes), "U8")
    for key, pattern in reversed(patterns.items()):
        found[where_text(strings, codes, re.compile(pattern).search)] = key
    return found

"""List why transfers are exposed, each with its fix in the framework's own settings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed.replayed import Transfers, uses_megatron
from kernelscope_analysis.findings.small_microbatches import count_micro_batches
from kernelscope_analysis.formatting import duration, plural, size
from kernelscope_analysis.hardware.links import NVLINK_4, SIZES
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Floats, Mask
from kernelscope_analysis.report.counters import Effort
from kernelscope_analysis.workload.parameters import stored_gradients
from kernelscope_analysis.workload.phases import backward_passes

BUCKET_BYTES = 25 * 2**20  # DDP's default
MIN_SMALL_BUCKETS = 8
# The likely, least and most that gets hidden. An assumption: data dependencies decide, and no trace shows them.
HIDDEN = (0.5, 0.1, 1.0)

_NO_SYNC = """\
with contextlib.nullcontext() if is_last_micro_batch else model.no_sync():
    loss_fn(model(x), y).backward()  # the forward pass must be inside too"""
_PREFETCH = {
    "fsdp2": """\
for block, following in zip(model.blocks, model.blocks[1:]):
    block.set_modules_to_forward_prefetch([following])
    following.set_modules_to_backward_prefetch([block])""",
    "fsdp1": "model = FSDP(model, forward_prefetch=True, backward_prefetch=BackwardPrefetch.BACKWARD_PRE)",
}
_KEEP_GATHERED = {
    "fsdp2": "fully_shard(block, reshard_after_forward=False)",
    "fsdp1": "model = FSDP(model, sharding_strategy=ShardingStrategy.SHARD_GRAD_OP)",
}
_COMPRESS = """\
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

model.register_comm_hook(None, bf16_compress_hook)"""
_OVERLAP = {
    "tensor": "torch._inductor.config._micro_pipeline_tp = True  # with torch.compile and symmetric memory\n"
    "# in torchtitan: enable_async_tensor_parallel",
    "context": 'torch.distributed.tensor.experimental._attention.set_rotate_method("alltoall")',
}
_MEGATRON_OVERLAP = {
    "ddp": "ddp_config.overlap_grad_reduce = True\nddp_config.overlap_param_gather = True",
    "tensor": "config.sequence_parallel = True\nconfig.tp_comm_overlap = True",
    "expert": 'config.overlap_moe_expert_parallel_comm = True\nconfig.moe_token_dispatcher_type = "flex"',
    "pipeline": "config.overlap_p2p_comm = True  # with virtual pipeline stages\nconfig.batch_p2p_comm = False",
    "context": 'config.cp_comm_type = "p2p"',
}
_ASYNCHRONOUS = """\
work = dist.{name}(..., async_op=True)
other = independent_work()  # such as the other half of the batch
work.wait()"""


class Cause(NamedTuple):
    title: str
    fix: str
    advice: str
    fact: str
    code: str
    saved_ns: Floats  # by transfer
    effort: Effort = "low"
    changes_numerics: bool = False
    spread: tuple[float, ...] = (1, 0.5)  # factors on the saving: the likely one first
    kept: Floats | float = 1.0  # of each transfer's launches


def _every_micro_batch(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    chosen = counts & _of(evidence, transfers, ("ddp", "fsdp"), "all_reduce", "reduce_scatter")
    if not chosen.any() or uses_megatron(evidence) or (count := count_micro_batches(evidence)) < 2:
        return None
    begins = [rows[0] for rows in backward_passes(evidence)]
    updates_before = np.searchsorted(evidence.replayed(evidence.timeline.sites.in_optimizer), begins)
    is_followed = np.r_[np.diff(updates_before) == 0, False, False]  # by another pass of the same update
    chosen &= is_followed[np.searchsorted(begins, evidence.graph.work[transfers.row], side="right") - 1]
    sharding = _sharding(evidence)
    return Cause(
        "Gradients are reduced after every micro-batch",
        "Reducing once per update",
        "Only the sum is needed, so reduce with the last micro-batch alone."
        + " Each rank then keeps whole gradients between them, which takes more memory." * bool(sharding),
        f"An update has {count} micro-batches, and those before the last start "
        f"{plural(evidence.per_step(chosen.sum()), 'reduction')} per step.",
        "model.set_requires_gradient_sync(is_last_micro_batch)" if sharding == "fsdp2" else _NO_SYNC,
        transfers.transfer_ns * chosen,
        spread=(1,),
    )


def _bucket_size(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    sizes = evidence.world.typical.calls.bytes[transfers.call]
    chosen = counts & _of(evidence, transfers, ("ddp",), "all_reduce") & (sizes > 0)
    if not chosen.any() or uses_megatron(evidence):
        return None
    buckets, usual = evidence.per_step(chosen.sum()), float(np.median(sizes[chosen]))
    code = "model = DistributedDataParallel(model, bucket_cap_mb=25, gradient_as_bucket_view=True)"
    if buckets >= MIN_SMALL_BUCKETS and usual < BUCKET_BYTES / 8:
        # Every link's bandwidth grows with the size in much the same way.
        speeds = NVLINK_4.bus_gb_s(sizes.clip(SIZES[0], BUCKET_BYTES)) / NVLINK_4.bus_gb_s(np.array([BUCKET_BYTES]))
        advice = "Each all-reduce has a fixed cost, which small buckets pay many times."
        fact = f"A step reduces {plural(buckets, 'bucket')} of about {size(usual)}."
        saved_ns = transfers.transfer_ns * (1 - speeds) * chosen
        kept = np.where(chosen, sizes / BUCKET_BYTES, 1).clip(max=1)
        title = "The gradient buckets are too small"
        return Cause(title, "Larger gradient buckets", advice, fact, code, saved_ns, kept=kept)
    # One gradient is never split, and an embedding's is both large and last. DDP keeps its first bucket small.
    largest = max((each.bytes for each in stored_gradients(evidence)), default=0)
    if not largest and evidence.per_step((chosen & (sizes <= 2 * BUCKET_BYTES)).sum()) > 1:
        return None
    smallest = max(BUCKET_BYTES, largest)
    saved_ns = transfers.exposed_ns * (1 - smallest / sizes.clip(min=1)) * (chosen & (sizes > 2 * smallest))
    return Cause(
        "The gradient buckets are too large to overlap",
        "Smaller gradient buckets",
        "A bucket is reduced only once all its gradients are ready. Smaller ones start during the backward pass.",
        f"The largest of a step's {plural(buckets, 'bucket')} holds {size(sizes[chosen].max())}.",
        code,
        _within_compute(evidence, transfers, saved_ns, evidence.timeline.sites.in_backward),
    )


def _no_prefetch(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    gathers = counts & _of(evidence, transfers, ("fsdp",), "all_gather")
    if not gathers.any() or not (sharding := _sharding(evidence)):
        return None
    graph, timeline = evidence.graph, evidence.timeline
    computed = np.cumsum(graph.duration_ns * graph.pick(~timeline.is_communication & ~timeline.sites.in_optimizer))
    # A gather can hide behind the layer before it, but not behind the update of its own weights.
    before_ns = np.diff(computed[transfers.row[gathers]], prepend=np.nan) * evidence.real.time_scale.gpu
    updates = np.cumsum(graph.pick(timeline.sites.in_optimizer))[transfers.row[gathers]]
    saved_ns = np.zeros(len(gathers))
    saved_ns[gathers] = np.nan_to_num(before_ns) * (np.diff(updates, prepend=0) == 0)
    saved_ns = np.minimum(saved_ns, transfers.exposed_ns) * (transfers.exposed_ns > 0.9 * transfers.transfer_ns)
    return Cause(
        "Each layer waits for its weights to be gathered",
        "Prefetching the all-gathers",
        "Start each layer's all-gather while the layer before it computes. That keeps one more layer in memory.",
        f"{plural(evidence.per_step((saved_ns > 0).sum()), 'all-gather')} per step run with no compute beside them.",
        _PREFETCH[sharding],
        saved_ns,
    )


def _gathered_twice(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    chosen = counts & _of(evidence, transfers, ("fsdp",), "all_gather")
    if not chosen.any() or not (sharding := _sharding(evidence)):
        return None
    chosen &= evidence.timeline.sites.in_backward[evidence.graph.work[transfers.row]]
    held = evidence.world.typical.calls.bytes[transfers.call[chosen]].clip(min=0).sum() / max(
        len(backward_passes(evidence)), 1
    )
    return Cause(
        "The backward pass gathers the weights again",
        "Keeping the gathered weights",
        "Keep each layer's weights from its forward pass to its backward pass, for as many layers as memory allows.",
        f"The backward pass gathers {size(held)}, which every rank would then hold.",
        _KEEP_GATHERED[sharding],
        transfers.transfer_ns * chosen,
    )


def _wide_gradients(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    chosen = counts & _of(evidence, transfers, ("ddp", "fsdp"), "all_reduce", "reduce_scatter")
    calls = evidence.world.typical.calls
    chosen &= (calls.element_bytes[transfers.call] == 4) & (calls.bytes[transfers.call] >= SIZES[0])
    if not chosen.any() or uses_megatron(evidence):
        return None
    codes = {
        "fsdp2": "fully_shard(block, mp_policy=MixedPrecisionPolicy(reduce_dtype=torch.bfloat16))",
        "fsdp1": "model = FSDP(model, mixed_precision=MixedPrecision(reduce_dtype=torch.bfloat16))",
    }
    return Cause(
        "Gradients are reduced in FP32",
        "Reducing gradients in BF16",
        "The backward pass cannot hide all of the reductions, so halve their bytes. Check the loss afterwards.",
        f"A step reduces {size(evidence.per_step(calls.bytes[transfers.call[chosen]].sum()))} of FP32 gradients.",
        codes.get(_sharding(evidence), _COMPRESS),
        transfers.transfer_ns / 2 * chosen,
        changes_numerics=True,
    )


def _not_overlapped(evidence: Evidence, transfers: Transfers, counts: Mask) -> Cause | None:
    calls, is_megatron = evidence.world.typical.calls, uses_megatron(evidence)
    parallelism, names = calls.parallelism[transfers.call], calls.names[transfers.call]
    # PyTorch's own DDP and FSDP already overlap what they can.
    exposed_ns = transfers.exposed_ns * (counts & (is_megatron | ~np.isin(parallelism, ("ddp", "fsdp"))))
    if not exposed_ns.any():
        return None
    worst = max(np.unique(parallelism).tolist(), key=lambda key: exposed_ns[parallelism == key].sum())
    exposed_ns *= parallelism == worst
    name = max(np.unique(names).tolist(), key=lambda each: exposed_ns[names == each].sum())
    function = {"all_to_all": "all_to_all_single"}.get(
        name, name if name.startswith(("all", "red", "br")) else "all_reduce"
    )
    codes = _MEGATRON_OVERLAP if is_megatron else _OVERLAP if evidence.timeline.sites.in_backward.any() else {}
    return Cause(
        "Communication is not hidden behind compute",
        "Overlapping the collectives",
        "Start each collective as soon as its data is ready, and wait for it only where the result is needed. "
        "The gain assumes that half can be hidden; the trace does not show which kernels need the result.",
        f"`{name}` alone is exposed for {duration(evidence.real.per_step_ms(exposed_ns[names == name].sum()))}.",
        codes.get(worst, _ASYNCHRONOUS.format(name=function)),
        _within_compute(evidence, transfers, exposed_ns, evidence.timeline.is_kernel) * HIDDEN[0],
        effort="medium" if worst in codes else "high",
        spread=tuple(share / HIDDEN[0] for share in HIDDEN),
    )


def _of(evidence: Evidence, transfers: Transfers, parallelism: tuple[str, ...], *names: str) -> Mask:
    calls = evidence.world.typical.calls
    return (np.isin(calls.parallelism, parallelism) & calls.named(*names))[transfers.call]


def _sharding(evidence: Evidence) -> str:
    """Return "fsdp1" or "fsdp2", whose settings differ, or an empty text."""
    strings, names = evidence.timeline.strings, evidence.timeline.profile.ranges.name
    if where_text(strings, names, lambda name: name.startswith("FullyShardedDataParallel")).any():
        return "fsdp1"
    return "fsdp2" if (evidence.world.typical.calls.parallelism == "fsdp").any() else ""


def _within_compute(evidence: Evidence, transfers: Transfers, wanted_ns: Floats, rows: Mask) -> Floats:
    """Scale down the time to hide, so that it fits behind those of these rows that hide nothing yet."""
    graph = evidence.graph
    compute_ns = graph.duration_ns[graph.pick(rows & ~evidence.timeline.is_communication)].sum()
    free_ns = max(compute_ns * evidence.real.time_scale.gpu - (transfers.transfer_ns - transfers.exposed_ns).sum(), 0)
    return wanted_ns * min(free_ns / max(wanted_ns.sum(), 1), 1)


# The surest and least invasive comes first.
CAUSES: list[Callable[[Evidence, Transfers, Mask], Cause | None]] = [
    _every_micro_batch,
    _bucket_size,
    _no_prefetch,
    _gathered_twice,
    _wide_gradients,
    _not_overlapped,
]

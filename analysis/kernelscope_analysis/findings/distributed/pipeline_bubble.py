"""A pipeline's stages idle while it fills and drains."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.distributed.replayed import ReplayedRank, replayed_ranks, uses_megatron
from kernelscope_analysis.findings.distributed.stages import stage_compute_ns
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import percent, plural
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.profile import Mask
from kernelscope_analysis.replay.edit import Edit

_MEGATRON_BUBBLE = """\
# Either halves the bubble:
config.virtual_pipeline_model_parallel_size = 2  # twice what it is now
# --micro-batch-size at half, with the same --global-batch-size"""


def find(evidence: Evidence) -> Proposal | None:
    if (compute := stage_compute_ns(evidence)) is None:
        return None
    world, ranks, stages = evidence.world, replayed_ranks(evidence), len(compute)
    count = round(_forward_sends(world.ranks[world.stages[0][0]]))
    own, real = ranks[0], evidence.real
    busy_ns = own.graph.duration_ns[own.computes & _is_pipelined(own)].sum() * real.time_scale.gpu / own.graph.steps
    if not count or not busy_ns:
        return None
    # One micro-batch crosses every stage, and the rest follow it at the slowest stage's pace.
    ideal_ns = busy_ns * (compute.sum() / compute.max() - 1) / count
    idle_ns = max(real.ms * 1e6 - own.rank.compute_ns * real.time_scale.gpu, 0)
    # The replay cannot reorder a schedule, so the pipelined work shrinks by as much as the bubble would.
    left = 1 - min(ideal_ns, idle_ns) / 2 / (busy_ns + min(ideal_ns, idle_ns))

    def halved(start_up_ns: float) -> Edit:
        def edit(each: ReplayedRank) -> Edit:
            rows, durations = _is_pipelined(each), each.graph.duration_ns.clip(min=1)
            longer = np.where(each.computes, 1 + np.minimum(start_up_ns / durations, 1), 1)
            return Edit.launches(np.where(rows, left * longer, 1), np.where(rows, 2 * left, 1))

        return Edit(by_rank={each.place: edit(each) for each in ranks})

    code = f"""\
schedule = Schedule1F1B(stage, n_microbatches={2 * count}, loss_fn=loss_fn)  # the same batch, in smaller pieces
# Or keep their size, and give each rank two stages: ScheduleInterleaved1F1B, ScheduleZBVZeroBubble"""
    return Proposal(
        cause="pipeline_bubble",
        title="The pipeline idles while it fills and drains",
        fix="Twice as many micro-batches",
        advice="Later stages wait for the first micro-batch, and earlier ones for the last. Micro-batches of half the "
        "size halve that time, as does an interleaved schedule. Smaller GEMMs may run less efficiently.",
        evidence=[
            f"{plural(stages, 'stage')} and {plural(count, 'micro-batch', 'micro-batches')} leave a bubble of "
            f"{percent((stages - 1) / (count + stages - 1))}, even with even stages.",
            f"The busiest stage is idle for {evidence.describe_time(idle_ns / 1e6)}.",
        ],
        code=_MEGATRON_BUBBLE if uses_megatron(evidence) else code,
        effort="low",
        edits=[halved(rates.KERNEL_OVERHEAD_NS * factor) for factor in (1, 10, 0)],
        excludes=["small_microbatches"],
    )


def _forward_sends(first: RankCollectives) -> float:
    """Return the first stage's micro-batches in a step. Several sends with no compute between them are one."""
    call, is_send, peer = first.calls.messages
    is_own = first.calls.parallelism[call] == "pipeline"
    rows = first.rows[call[is_own & is_send & (peer == peer[is_own].min())]]
    computed = np.cumsum(first.timeline.is_kind("matmul", "attention", "convolution", "other"))
    return len(np.unique(computed[rows[first.steady_rows[rows]]])) / first.steps.steady_count


def _is_pipelined(rank: ReplayedRank) -> Mask:
    """Select the rows of the forward and backward passes, and of the messages between them."""
    own = rank.rank
    is_outside = own.timeline.sites.in_optimizer.copy()
    is_outside[own.rows[own.calls.parallelism == "ddp"]] = True
    return ~is_outside[rank.launch]

"""The router sends some ranks' experts more tokens, and the other ranks wait for them in the next all-to-all."""

from collections import defaultdict

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed.replayed import ReplayedRank, replayed_ranks, uses_megatron
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask
from kernelscope_analysis.replay.edit import Edit

MIN_IMBALANCE = 1.1  # the busiest rank's time in the experts, over the mean
EVENED = (0.75, 0.4, 1.0)  # assumed: the likely, least and most of the imbalance that balancing removes

_MEGATRON = """\
config.moe_router_load_balancing_type = "aux_loss"
config.moe_aux_loss_coeff = 1e-2
# or, without an extra loss: config.moe_router_enable_expert_bias = True"""
_TRAINING = """\
share = torch.bincount(chosen_experts.flatten(), minlength=experts) / chosen_experts.numel()
loss = loss + 0.01 * experts * (share * router_probabilities.mean(0)).sum()"""
_INFERENCE = "# Let the engine copy and move the busiest experts: --enable-eplb, in vLLM and in SGLang"


def find(evidence: Evidence) -> Proposal | None:
    ranks = replayed_ranks(evidence)
    if not ranks or not (evidence.world.typical.calls.parallelism == "expert").any():
        return None
    # By process group, step and position in the step: each member's time in that layer's experts.
    layers, keys = defaultdict[tuple[object, ...], dict[int, float]](dict), dict[tuple[int, int], tuple[object, ...]]()
    for rank in evidence.world.ranks:
        call_of_row, calls = _following_call(rank), rank.calls
        ns = np.bincount(call_of_row + 1, rank.timeline.gpu.duration_ns, len(calls) + 1)[1:]
        exchanges = np.flatnonzero(_is_exchange(rank))
        step = rank.steps.of_rows(rank.rows[exchanges])
        for call, number, position in zip(
            exchanges.tolist(), step, np.arange(len(step)) - np.searchsorted(step, step), strict=True
        ):
            if ns[call] and not np.isnan(rank.waiting_ns[call]):
                keys[rank.rank, call] = calls.groups[calls.group[call]], rank.first_step + number, position
                layers[keys[rank.rank, call]][rank.rank] = ns[call]

    def evened(each: ReplayedRank) -> Floats:
        factors = np.ones(len(each.rank.calls) + 1)
        for call in np.unique(calls := expert_rows(each)).tolist():
            if times := layers.get(keys.get((each.rank.rank, call), ())):
                factors[call] = np.mean(list(times.values())) / times[each.rank.rank]
        return factors[calls]

    own = [layers[key] for call in np.unique(expert_rows(ranks[0])) if (key := keys.get((ranks[0].rank.rank, call)))]
    most, mean = (float(sum(pick(list(times.values())) for times in own)) for pick in (np.max, np.mean))
    if most <= MIN_IMBALANCE * mean:
        return None
    busiest, factors = [max(times, key=times.__getitem__) for times in own], list(map(evened, ranks))
    often, is_training = max(busiest, key=busiest.count), evidence.timeline.sites.in_backward.any()
    return Proposal(
        cause="uneven_experts",
        title="Some ranks' experts get more tokens than others",
        fix="Balancing the experts",
        advice="Each layer waits for the rank with the busiest experts. Make the router spread the tokens, or place "
        "busy experts on different ranks. The gain assumes that three quarters of the imbalance go.",
        evidence=[
            f"Between the all-to-alls, the busiest rank computes for {duration(evidence.real.per_step_ms(most))} per "
            f"step, and the mean one for {duration(evidence.real.per_step_ms(mean))}.",
            f"Rank {often} is the busiest in {busiest.count(often)} of {len(busiest)} passes through the experts.",
        ],
        code=_INFERENCE if not is_training else _MEGATRON if uses_megatron(evidence) else _TRAINING,
        effort="medium",
        changes_numerics=bool(is_training),
        edits=[
            Edit(by_rank={place: Edit(duration=1 + share * (factor - 1)) for place, factor in enumerate(factors)})
            for share in EVENED
        ],
        rows=evidence.graph.work[expert_rows(ranks[0]) != ABSENT],
        explains=["straggler", "rank_jitter"],
    )


def expert_rows(rank: ReplayedRank) -> Ints:
    """Return, for each graph row of an expert, the call that collects its results. Other rows get ABSENT."""
    return rank.graph.pick(_following_call(rank.rank), ABSENT)


def _is_exchange(rank: RankCollectives) -> Mask:
    return (rank.calls.parallelism == "expert") & rank.calls.named("all_to_all")


def _following_call(rank: RankCollectives) -> Ints:
    """Return that call by timeline row. Experts lie between two all-to-alls with no attention or norm between them."""
    timeline, exchanges = rank.timeline, np.flatnonzero(_is_exchange(rank))
    stretch = np.searchsorted(rank.rows[exchanges], np.arange(len(timeline)))
    if not len(exchanges):
        return np.full(len(timeline), ABSENT)
    # The router's softmax runs before the dispatch, so it also marks the rest of the model.
    is_other = timeline.is_kind("attention", "norm", "softmax", "loss", "optimizer")
    has_other = np.bincount(stretch, is_other, len(exchanges) + 1) > 0
    has_other[[0, -1]] = True
    return np.where(~has_other[stretch] & ~timeline.is_communication, np.r_[exchanges, ABSENT][stretch], ABSENT)

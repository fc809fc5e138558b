"""One stage of a pipeline has more work than the others, which idle."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed.replayed import replayed_ranks, uses_megatron
from kernelscope_analysis.findings.distributed.stages import stage_compute_ns
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration, list_numbered
from kernelscope_analysis.replay.edit import Edit

MIN_IMBALANCE = 1.05  # the busiest stage's compute, over the mean

_MEGATRON_LAYOUT = """\
config.pipeline_model_parallel_layout = "Et*7|t*9|t*9|t*7,L"  # an example: t is a layer, and | ends a stage
# or: num_layers_in_first_pipeline_stage, num_layers_in_last_pipeline_stage"""
_SPLIT = 'split_spec = {"layers.N": SplitPoint.BEGINNING}  # choose each N anew'


def find(evidence: Evidence) -> Proposal | None:
    if (compute := stage_compute_ns(evidence)) is None or compute.max() < MIN_IMBALANCE * compute.mean():
        return None
    world, heavy, scale = evidence.world, int(compute.argmax()), evidence.real.time_scale.gpu / 1e6
    whom = list_numbered("rank", [world.ranks[index].rank for index in world.stages[heavy]])

    def evened(share: float) -> Edit:
        # Layers take their launches with them.
        factors = 1 + share * (compute.mean() / compute - 1)
        rows = {each.place: np.where(each.computes, factors[each.rank.stage], 1) for each in replayed_ranks(evidence)}
        return Edit(by_rank={place: Edit.launches(factor, factor) for place, factor in rows.items()})

    changes = ", ".join(f"{each:+.0%}" for each in compute.mean() / compute - 1)
    return Proposal(
        cause="uneven_stages",
        title=f"Pipeline stage {heavy} has more work than the others",
        fix="Balancing the pipeline's stages",
        advice=f"Every micro-batch passes through the slowest stage, so move layers off stage {heavy}. "
        "The gain is that of even stages, and whole layers may not divide so finely.",
        evidence=[
            f"Stage {heavy}, on {whom}, computes for {duration(compute.max() * scale)} per step. The mean stage "
            f"computes for {duration(compute.mean() * scale)}, and the lightest for {duration(compute.min() * scale)}."
        ],
        code=f"# Change the stages' work by {changes}.\n{_MEGATRON_LAYOUT if uses_megatron(evidence) else _SPLIT}",
        effort="medium",
        edits=[evened(1), evened(0.5)],
    )

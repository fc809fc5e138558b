"""Measure the stages of a pipeline, for the rules that need all of them."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.distributed.replayed import replayed_ranks
from kernelscope_analysis.profile import Floats


def stage_compute_ns(evidence: Evidence) -> Floats | None:
    """Return each stage's compute in a step, if the replay holds a whole pipeline."""
    world, ranks = evidence.world, replayed_ranks(evidence)
    if not ranks or any(rank.stage is None for rank in world.ranks):
        return None
    known, count = {rank.rank for rank in world.ranks}, len(world.stages)
    has_neighbours = all(known.issuperset(each.rank.calls.messages.peer.tolist()) for each in ranks)
    if count < 2 or not has_neighbours or {each.rank.stage for each in ranks} != set(range(count)):
        return None
    compute = np.array([world.usual_compute_ns(indices) for indices in world.stages])
    return compute if compute.all() else None

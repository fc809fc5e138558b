"""An engine waits for each step's tokens, and the GPU then waits while it schedules the next step."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.serving.steps import EngineSteps


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    graph, remedy = evidence.graph, remedy_for(evidence, "host_sync")
    # A step after a wait has none before it to overlap with, as far as the trace can tell.
    is_steady = evidence.steps.steady_rows(len(evidence.timeline))[served.bounds[:-1]]
    later = np.flatnonzero((is_steady & ~served.follows_wait)[1:]) + 1
    # With overlap, a step's first launch comes before the last step's GPU work has ended.
    gaps_ns = evidence.timeline.issued_ns[served.bounds[later]] - served.ends_ns[later - 1]
    if not remedy or not len(later) or np.median(gaps_ns) <= 0:
        return None
    between = graph.is_wait & (graph.call >= 0) & ~served.parts.layers[evidence.launch_of_row]
    if not between.any():
        return None
    return Proposal(
        cause="host_sync",
        title="The GPU idles between steps",
        **remedy.texts(),
        evidence=[
            "The engine waits for a step's tokens before it schedules the next. That leaves the GPU idle for "
            f"{evidence.describe_time(evidence.idle_ms('idle_sync'))}."
        ],
        effort="low",
        edits=[Edit(waits=np.where(between, 0.0, 1.0))],
        where=[],
    )

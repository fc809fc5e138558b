"""Under tensor parallelism, every layer waits for two all-reduces, and then runs a norm on their results."""

import re

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import Proposal, scaled
from kernelscope_analysis.serving.steps import EngineSteps

_ALL_REDUCE = re.compile(r"all_?reduce(?!_?fusion)|cross_device_reduce", re.IGNORECASE)
_RING = re.compile(r"nccl(Dev)?Kernel")


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    timeline, remedy = evidence.timeline, remedy_for(evidence, "exposed_communication")
    is_all_reduce = served.parts.layers & timeline.is_communication & timeline.named(_ALL_REDUCE.search)
    rows = evidence.replayed(is_all_reduce)
    if not remedy or not len(rows):
        return None
    # Inductor's norms are reductions by name.
    norms = evidence.replayed(np.roll(is_all_reduce, 1) & timeline.is_kind("norm", "reduction"))
    # A decode step's messages are so small that the number of hops sets their time.
    rings = rows[(timeline.named(_RING.search) & served.rows(served.kind == "decode"))[rows]]
    facts = [
        f"A step makes {evidence.per_step(len(rows)):,.0f} all-reduces, which take "
        f"{evidence.describe_time(evidence.gpu_ms(rows))}. The next layer needs each, so none can be hidden.",
        f"The norms after them take {evidence.describe_time(evidence.gpu_ms(norms))}.",
    ]
    if len(rings):
        facts.append("NCCL runs them, which takes more hops than the engine's own all-reduce does within a node.")
    return Proposal(
        cause="exposed_communication",
        title="Every layer waits for its all-reduces",
        **remedy.texts(),
        evidence=facts,
        effort="low",
        edits=[
            scaled(evidence, norms, norm, 0) & scaled(evidence, rings, ring)
            for norm, ring in zip(rates.FUSED_NORM_TIME, rates.CUSTOM_ALL_REDUCE_TIME, strict=True)
        ],
        rows=np.union1d(rows, norms),
    )

"""The sampler sorts the whole vocabulary to apply top-k and top-p."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import Proposal, scaled
from kernelscope_analysis.serving.steps import EngineSteps


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    timeline, remedy = evidence.timeline, remedy_for(evidence, "slow_sampler")
    sampler = served.parts.sampler & timeline.is_kernel & ~timeline.is_communication
    sorts = sampler & timeline.named(lambda name: "sort" in name.lower())
    softmaxes = evidence.replayed(sampler & timeline.is_kind("softmax"))
    if not (remedy and len(evidence.replayed(sorts)) and len(softmaxes)):
        return None
    sorted_so_far = np.cumsum(sorts)
    at_start = np.r_[0, sorted_so_far][
        served.bounds[np.searchsorted(served.bounds, np.arange(len(timeline)), "right") - 1]
    ]
    rows = evidence.replayed(sampler & (sorted_so_far > at_start))
    # Like a softmax, rejection sampling reads each request's probabilities a few times in one block.
    pass_ms, sorting_ms = evidence.gpu_ms(softmaxes) / evidence.per_step(len(softmaxes)), evidence.gpu_ms(rows)
    kept = min(rates.SAMPLER_SOFTMAXES[0] / evidence.per_step(len(rows)), 1)
    return Proposal(
        cause="slow_sampler",
        title="The sampler sorts the vocabulary",
        **remedy.texts(),
        evidence=[f"Sorting the logits and sampling from them takes {evidence.describe_time(sorting_ms)}."],
        effort="low",
        edits=[scaled(evidence, rows, min(count * pass_ms / sorting_ms, 1), kept) for count in rates.SAMPLER_SOFTMAXES],
        rows=rows,
    )

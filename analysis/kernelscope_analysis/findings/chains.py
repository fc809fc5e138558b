"""Find runs of memory-bound kernels that follow each other, and could be one kernel."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.findings.attention_pattern import attention_rows
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.profile import ABSENT, Ints, Mask
from kernelscope_analysis.workload.capture import compilable
from kernelscope_analysis.workload.kv_cache import cache_appends

# Shapes show that each kernel can feed the next. Without them, only the order does, so it must be nearly certain.
MIN_PROXIMITY = 0.1
MIN_PROXIMITY_UNSHAPED = 0.9

# A compiler fuses the framework's own kernels, and not custom or already generated ones.
_FRAMEWORK = re.compile(r"at::native|at_cuda|cudnn::|batch_norm|MIOpenBatchNorm|softmax_warp")
_NOT_FUSED = re.compile("multi_tensor|nchwTo|nhwcTo|nhwcAdd")


@dataclass
class Chain:
    """A chain holds every occurrence of one sequence of kernels."""

    rows: Ints  # occurrence by position
    proximity: float  # SKIP's score: how often its first kernel is followed by the rest


@cached
def find_chains(evidence: Evidence) -> list[Chain]:
    timeline, roofline, gpu = evidence.timeline, evidence.roofline, evidence.timeline.gpu
    kernels = evidence.replayed(timeline.is_kernel & ~timeline.is_communication)
    if not len(kernels):
        return []
    fusible = timeline.is_kind("elementwise", "reduction", "norm", "softmax", "layout") & ~roofline.is_matrix
    fusible &= timeline.named(_FRAMEWORK.search) & ~timeline.named(_NOT_FUSED.search)
    fusible &= ~timeline.sites.in_optimizer & ~attention_rows(evidence) & compilable(evidence).rows
    if evidence.serving:
        fusible &= evidence.serving.parts.layers  # the sampler is no part of the model that is compiled
    if (appends := cache_appends(evidence)) is not None:
        fusible &= ~appends  # they write a whole new cache, whatever is fused into them
    firsts, token = distinct(gpu.name[kernels], roofline.cost_index[kernels], gpu.grid_x[kernels])
    sizes = np.array([_elements(evidence, row) for row in kernels[firsts]])[token]

    runs: dict[tuple[int, ...], list[Ints]] = {}
    for run in _runs(evidence, kernels, fusible[kernels], sizes):
        runs.setdefault(tuple(token[run].tolist()), []).append(kernels[run])
    counts = Counter(token.tolist())
    chains = [Chain(np.stack(found), len(found) / counts[tokens[0]]) for tokens, found in runs.items()]
    return [
        chain
        for chain in chains
        if chain.proximity >= (MIN_PROXIMITY if roofline.modelled[chain.rows[0]].any() else MIN_PROXIMITY_UNSHAPED)
    ]


def _elements(evidence: Evidence, row: int) -> int:
    return max((tensor.elements for tensor in evidence.roofline.inputs(row).tensors), default=0)


def _runs(evidence: Evidence, kernels: Ints, fusible: Mask, sizes: Ints) -> Iterator[slice]:
    """Yield runs of fusible kernels. One ends before a much larger tensor, or a second norm or softmax."""
    timeline, sites = evidence.timeline, evidence.timeline.sites
    lane = distinct(timeline.gpu.stream[kernels], sites.in_backward[kernels], sites.annotation[kernels])[1]
    # Without operators, each kernel stands for one.
    operator = np.where(sites.operator_node[kernels] == ABSENT, ABSENT - 1 - kernels, sites.operator_node[kernels])
    normalises = timeline.is_kind("norm", "softmax", rows=kernels) & (operator != np.r_[ABSENT, operator[:-1]])
    follows = np.r_[False, fusible[1:] & fusible[:-1] & (lane[1:] == lane[:-1])]
    columns = zip(follows.tolist(), sizes.tolist(), normalises.tolist(), strict=True)
    first, largest, has_norm = 0, 0, False
    for at, (goes_on, size, is_norm) in enumerate([*columns, (False, 0, False)]):
        if not goes_on or 0 < 2 * largest < size or (has_norm and is_norm):
            if at - first > 1 and operator[first] != operator[at - 1]:
                yield slice(first, at)
            first, largest, has_norm = at, 0, False
        largest, has_norm = max(largest, size), has_norm or is_norm

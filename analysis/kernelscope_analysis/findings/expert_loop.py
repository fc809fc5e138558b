"""A mixture of experts runs as a Python loop, with small GEMMs and syncs for each expert."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.proposal import Proposal, replaced
from kernelscope_analysis.formatting import duration, plural
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.workload.phases import in_phase, with_backward

MIN_EXPERTS = 4

_ROUTING = re.compile(r"aten::(topk|argmax|max|sort)$")

CODE = """\
# In Hugging Face models:
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, experts_implementation="grouped_mm")

# In your own layer, with the experts' weights stacked as up[expert, in, hidden] and down[expert, hidden, out]:
expert, order = chosen.flatten().sort()  # chosen, weights: (tokens, top_k)
ends = torch.searchsorted(expert, torch.arange(len(up), device=x.device), right=True, out_int32=True)
token = order // chosen.shape[1]
y = torch._grouped_mm(activation(torch._grouped_mm(x[token], up, ends)), down, ends)
out = torch.zeros_like(x).index_add_(0, token, y * weights.flatten()[order, None])"""


class ExpertLoop(NamedTuple):
    first: int  # timeline rows, from after the router to the last expert's result
    last: int
    tokens: list[int]  # that each expert takes


def find(evidence: Evidence) -> Proposal | None:
    timeline, roofline, loops = evidence.timeline, evidence.roofline, list(_loops(evidence))
    if not loops:
        return None
    rows = with_backward(evidence, *np.array([loop[:2] for loop in loops]).T)
    gemms, tokens = rows[roofline.is_matrix[rows]], [count for loop in loops for count in loop.tokens]
    peak = evidence.hardware.tflops.get("bf16")
    if not peak or not np.isin(roofline.precision[gemms], ("bf16", "fp16")).any():
        return None  # grouped GEMMs are fast in 16 bits only
    # The work on the experts' tokens stays, in fewer kernels. What is done to whole tensors for each expert goes.
    sizes, others = set(tokens), groups(rows[~roofline.is_matrix[rows]], timeline.sites.inputs)
    kept_ns = sum(
        (timeline.gpu.duration_ns[same] - rates.KERNEL_OVERHEAD_NS).clip(min=0).sum()
        for same in others
        if any(tensor.dims[:1] and tensor.dims[0] in sizes for tensor in roofline.inputs(same[0]).tensors)
    )
    weights_ns = np.nansum(roofline.memory_ns[gemms])
    gpu_ns = kept_ns + max(roofline.flops[gemms].sum() / (peak.attainable * 1e3), weights_ns) / rates.GROUPED_GEMM
    is_training = timeline.sites.in_backward[rows].any()
    calls = len(loops) * (rates.GROUPED_EXPERTS_CALLS[0] + is_training * rates.GROUPED_EXPERTS_CALLS[1])
    syncs = evidence.graph.is_wait & np.isin(evidence.launch_of_row, rows)
    return Proposal(
        cause="expert_loop",
        title="Experts run one by one in a Python loop",
        fix="Grouped GEMMs",
        advice="Sort the tokens by expert, and multiply them all in one grouped GEMM. The host then neither loops nor "
        "waits to learn how many tokens each expert got. `torch._grouped_mm` needs BF16, and PyTorch 2.8 or later.",
        evidence=[
            f"After each of {plural(evidence.per_step(len(loops)), 'router')} per step, the same GEMMs run for about "
            f"{len(tokens) / len(loops):.0f} experts, on {min(tokens):,} to {max(tokens):,} tokens.",
            f"The loops make {evidence.per_step(len(rows)):,.0f} launches and {evidence.per_step(syncs.sum()):,.0f} "
            f"syncs per step, for {duration(evidence.gpu_ms(gemms))} of GEMMs.",
        ],
        code=CODE,
        effort="medium",
        edits=[replaced(evidence, rows, gpu_ns * spread, calls * spread) for spread in rates.REWRITE_SPREAD],
        rows=rows,
        explains=["launch_overhead", "host_sync", "host_work", "unfused_elementwise"],
    )


def _loops(evidence: Evidence) -> Iterator[ExpertLoop]:
    """Yield the loops in which, after a choice among E, one weight shape meets up to E different token counts."""
    timeline, roofline, forward = evidence.timeline, evidence.roofline, in_phase(evidence, "forward")
    forward &= ~timeline.in_graph  # a graph has no loop on the host
    routers = evidence.replayed(forward & where_text(timeline.strings, timeline.sites.operator, _ROUTING.match))
    gemms = evidence.replayed(forward & roofline.is_matrix & roofline.modelled)
    gemms = gemms[np.diff(roofline.node[gemms], prepend=-1) != 0]
    for router, after in zip(routers, np.split(gemms, np.searchsorted(gemms, routers))[1:], strict=True):
        choices = [tensor.dims[-1] for tensor in timeline.sites.tensors(router)[:1] if len(tensor.dims) > 1]
        tokens, last = _experts(evidence, after)
        if choices and len(set(tokens)) > 1 and MIN_EXPERTS <= len(tokens) <= choices[0]:
            each = (last - int(after[0])) // (len(tokens) - 1)  # launches of an expert
            # The last expert's result is weighted and added, like those before it.
            ending = [row for row in range(last, min(last + each, len(timeline))) if _has(evidence, row, tokens[-1])]
            yield ExpertLoop(int(router) + 1, max(ending, default=last), tokens)


def _experts(evidence: Evidence, gemms: Ints) -> tuple[list[int], int]:
    """Return each expert's token count while one cycle of weight shapes repeats, and the last such GEMM."""
    shapes = [cost.gemm if (cost := evidence.roofline.cost(row)) else None for row in gemms]
    weights = [(shape.n, shape.k) if shape and shape.batch == 1 else None for shape in shapes]
    cycles = (size for size in (3, 2) if weights[:size] == weights[size : 2 * size] and len(set(weights[:size])) > 1)
    size = next(cycles, 1)  # GEMMs per expert
    tokens: list[int] = []
    for first in range(0, len(shapes), size):
        counts = {shape.m for shape in shapes[first : first + size] if shape}
        if None in weights[:size] or weights[first : first + size] != weights[:size] or len(counts) != 1:
            break
        tokens += counts
    return tokens, int(gemms[len(tokens) * size - 1]) if tokens else 0


def _has(evidence: Evidence, row: int, length: int) -> bool:
    return any(tensor.dims[:1] == (length,) for tensor in evidence.timeline.sites.tensors(row))

"""Generation appends to its KV cache, so every token has new shapes and is launched kernel by kernel."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import launch_overhead, rates, unfused_elementwise
from kernelscope_analysis.findings.proposal import Proposal, launching_more, retimed, scaled
from kernelscope_analysis.formatting import duration
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.workload.kv_cache import cache_appends

CODE = """\
# Hugging Face compiles the decode step when the cache is static:
output = model.generate(**inputs, cache_implementation="static")

# In your own loop, allocate the cache once, write to it in place, and mask what is not filled yet:
keys.index_copy_(2, position, new_keys)  # not torch.cat; `position` is a tensor
decode = torch.compile(decode, mode="reduce-overhead")"""


def find(evidence: Evidence) -> Proposal | None:
    served, appending = evidence.serving, cache_appends(evidence)
    if not served or appending is None:
        return None
    decoding = served.rows(served.kind == "decode") & (served.parts.layers | served.parts.head)
    appends, rows = evidence.replayed(appending), evidence.replayed(decoding)
    tokens = len(np.unique(np.searchsorted(served.bounds, rows, side="right")))
    fused = unfused_elementwise.fused(evidence, decoding)
    edits, before = [], np.setdiff1d(rows - 1, rows).clip(min=0)
    masked = _with_a_mask(evidence, evidence.replayed(decoding & evidence.timeline.is_kind("attention")))
    for spread, fusion in zip(rates.REWRITE_SPREAD, fused, strict=True):
        compiled = launch_overhead.as_graph(evidence, decoding, launch_overhead.GRAPH_GAP_NS, 0, 0)
        edit = compiled & fusion & masked & retimed(evidence, appends, rates.KERNEL_OVERHEAD_NS)
        # The compiled step builds its mask, checks its guards and copies its inputs before it launches anything.
        calls = spread * rates.COMPILED_DECODE_CALLS * tokens / max(len(before), 1)
        edits.append(edit & launching_more(evidence, before, calls))
    return Proposal(
        cause="dynamic_cache",
        title="The KV cache grows with every token",
        fix="A static KV cache with a compiled decode step",
        advice="A cache of fixed length gives every token the same shapes, so one compiled graph can decode them all. "
        "The first call compiles, and so does each new batch size or cache length.",
        evidence=[
            f"Each decode step takes {len(rows) / tokens:,.0f} launches, for "
            f"{duration(evidence.gpu_ms(rows) / evidence.per_step(tokens))} of GPU work.",
            f"It copies the whole cache to append one token, in "
            f"{duration(evidence.gpu_ms(appends) / evidence.per_step(tokens))}.",
        ],
        code=CODE,
        effort="low",
        edits=edits,
        rows=appends,
        explains=["launch_overhead", "unfused_elementwise", "host_sync", "dtype_round_trip"],
    )


def _with_a_mask(evidence: Evidence, attention: Ints) -> Edit:
    """A static cache needs a mask. Attention then takes no grouped heads, so they are repeated, and read again."""
    roofline, rows = evidence.roofline, attention[evidence.roofline.modelled[attention]]
    heads = [[roofline.inputs(row)[operand].dims[1] for operand in (0, 1)] for row in rows]
    repeats = np.array([queries / keys - 1 if queries > keys else 0 for queries, keys in heads])
    added_ns = np.nan_to_num(2 * repeats * roofline.memory_ns[rows])
    return scaled(evidence, rows, 1 + added_ns / evidence.timeline.gpu.duration_ns[rows].clip(min=1))

"""Recognise a KV cache that grows by concatenation as tokens are generated."""

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Mask

REACH = 12  # launches from appending to the attention that reads it


@cached
def cache_appends(evidence: Evidence) -> Mask | None:
    """Select the launches in decode steps that append to the keys, and then to the values, just before attention."""
    timeline, served = evidence.timeline, evidence.serving
    if not served:
        return None
    decoding = served.rows(served.kind == "decode") & served.parts.layers & ~served.parts.in_graph
    is_cat = timeline.named(lambda name: "CatArray" in name)
    is_cat |= where_text(timeline.strings, timeline.sites.operator, "aten::cat".__eq__)
    appends = decoding & is_cat & (np.roll(is_cat, 1) | np.roll(is_cat, -1))
    attending = np.r_[0, np.cumsum(timeline.is_kind("attention", "softmax"))]
    appends &= attending[(np.arange(len(timeline)) + REACH).clip(max=len(timeline))] > attending[:-1]
    writes_in_place = timeline.is_kind("kv_cache") | timeline.named(lambda name: "index_copy" in name)
    return appends if len(evidence.replayed(appends)) and not (decoding & writes_in_place).any() else None

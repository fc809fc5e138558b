"""Work out the time that a serving run loses by padding its steps to the sizes of its graphs."""

import numpy as np

from kernelscope_analysis.formatting import percent, plural
from kernelscope_analysis.report.serving import Padding
from kernelscope_analysis.workload.step_groups import ServingRun


def describe_padding(run: ServingRun) -> Padding | None:
    steps, timeline = run.steps, run.steps.timeline
    graphed = run.counted & (steps.captured > 0) & (steps.tokens > 0)
    padded = graphed & (steps.captured > steps.tokens)
    if not padded.any():
        return None
    token_share = float((steps.captured - steps.tokens)[graphed].sum() / steps.captured[graphed].sum())
    # Attention skips the padding. What a smaller graph's other kernels would take lies between the sizes that ran.
    rows = steps.parts.layers & steps.parts.in_graph & ~timeline.is_kind("attention")
    graph_ms, sizes = steps.total(timeline.gpu.duration_ns * rows) / 1e6, np.unique(steps.captured[graphed])
    by_size = np.maximum.accumulate([np.median(graph_ms[graphed & (steps.captured == size)]) for size in sizes])
    lost_ms = np.interp(steps.captured[padded], sizes, by_size) - np.interp(steps.tokens[padded], sizes, by_size)
    lost = float(lost_ms.sum() / run.real_ms[run.counted].sum()) if len(sizes) > 1 else None
    cost = "The trace has no smaller graph to price that by."
    if lost is not None:
        about = "about" if steps.tokens[padded].min() >= sizes[0] else "at least"
        cost = f"That costs {about} {percent(lost)} of the run."
    count = int(padded.sum())
    return Padding(
        steps=count,
        token_share=token_share,
        lost_share=lost,
        summary=f"{plural(count, 'step is', 'steps are')} padded to a captured size, so {percent(token_share)} of the "
        f"tokens in graphs are padding. {cost}",
    )

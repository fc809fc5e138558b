"""An engine launches its layers kernel by kernel, because graphs are off or were captured for smaller steps."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.launch_overhead import GRAPH_GAP_NS, MIN_LAUNCHES, as_graph
from kernelscope_analysis.findings.proposal import Proposal, launching_more
from kernelscope_analysis.formatting import duration, percent, plural
from kernelscope_analysis.serving.steps import EngineSteps


def find(evidence: Evidence, served: EngineSteps) -> Proposal | None:
    timeline, parts = evidence.timeline, served.parts
    steps = np.unique(np.searchsorted(served.bounds, evidence.replayed(parts.layers), side="right") - 1)
    is_graphed = served.total(parts.layers & parts.in_graph) > 0
    if not len(steps) or not timeline.launched.any():
        return None
    is_decode, tokens = (served.kind[steps] == "decode").all(), int(served.tokens[steps].max())
    # A graph cannot hold a prompt's attention, whose launches depend on the requests' lengths.
    stays_eager = timeline.is_kind("attention", "kv_cache") & ~served.rows(served.kind == "decode")
    if is_graphed[steps].all():
        topic, why = "piecewise_decode", "Graphs hold all of its layers but attention."
        if not is_decode or not len(evidence.replayed(timeline.is_kind("attention") & ~parts.in_graph)):
            return None
    elif not is_decode and (is_graphed.any() or not (served.kind == "decode").any()):
        topic, why = "prefill_graphs", "This step replays no graph."
    elif is_graphed.any():
        topic, why = "graphs_too_small", "This step replays no graph, although others do."
    else:
        topic, why = "graphs_off", "No step of the trace replays a graph."
    captured = parts.layers & timeline.launched & ~parts.in_graph & ~stays_eager
    rows, remedy = evidence.replayed(captured), remedy_for(evidence, topic)
    if not remedy or not len(rows):
        return None
    if 0 < (largest := served.captured.max()) < tokens:
        why += f" It has {plural(tokens, 'token')}, and the largest graph in the trace has {largest:,}."
    # Each stretch between two eager launches is a graph of its own.
    pieces = rows[np.diff(rows, prepend=-2) > 1] if topic != "piecewise_decode" else rows[:0]
    launched = launching_more(evidence, (pieces - 1).clip(min=0), MIN_LAUNCHES / 2)
    remedy = remedy.with_tokens(2 ** int(np.ceil(np.log2(tokens))) if tokens > 0 else None)
    waiting = (evidence.idle_ms("idle_launch") + evidence.idle_ms("idle_sync")) / evidence.real.ms
    launches = evidence.per_step(len(rows))
    return Proposal(
        cause="launch_overhead",
        title="Kernels are launched one by one",
        **remedy.texts(),
        evidence=[
            why,
            f"A graph could hold {launches:,.0f} of a step's launches, which take the GPU "
            f"{duration(evidence.gpu_ms(rows) / launches)} each.",
            f"The GPU waits for launches for {percent(waiting)} of the step.",
        ],
        effort="low",
        edits=[
            as_graph(evidence, captured, *outcome) & launched
            for outcome in ((GRAPH_GAP_NS, 0.01, 1), (3 * GRAPH_GAP_NS, 0.1, 1), (0, 0, 0))
        ],
        rows=rows,
        where=[],
    )

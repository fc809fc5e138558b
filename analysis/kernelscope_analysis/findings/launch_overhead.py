"""The host launches kernels more slowly than the GPU runs them."""

import numpy as np

from kernelscope_analysis.calls import GRAPH_LAUNCH
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import host_sync
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration, percent
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Mask
from kernelscope_analysis.replay.dependencies import MAX_GAP_NS
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.workload.capture import capturable, padding_factor
from kernelscope_analysis.workload.syncs import describe_needed, find_syncs

GRAPH_GAP_NS = 300  # a graphed step's time beyond its kernels', for each: 100 to 600 ns in three recorded models
MIN_LAUNCHES = 4  # a graph's own launch costs about as much as this many

_CAPTURE = """\
static_batch = batch.clone()
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):  # warm up
    for _ in range(3):
        step(static_batch)
torch.cuda.current_stream().wait_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    static_result = step(static_batch)

static_batch.copy_(batch)  # then, for each batch
graph.replay()             # and read static_result"""
INFERENCE = f"# step(batch) runs the model without gradients, and returns its output.\n{_CAPTURE}"
TRAINING = (
    "# step(batch) runs forward, backward, optimizer.step() and zero_grad(), and returns loss.detach().\n"
    f"# Give Adam or AdamW capturable=True.\n{_CAPTURE}"
)
PARTS = f"# Capture each part by itself. step(batch) is the code from one needed sync to the next.\n{_CAPTURE}"


def find(evidence: Evidence) -> Proposal | None:
    timeline, graph = evidence.timeline, evidence.graph
    if not timeline.launched.any():
        return None
    in_graph = where_text(timeline.strings, timeline.profile.calls.name[timeline.gpu.call], GRAPH_LAUNCH.search)
    eager = timeline.launched & ~in_graph & ~timeline.is_unknown
    rows = evidence.replayed(eager)
    launches = evidence.per_step(len(rows))
    if launches < MIN_LAUNCHES:
        return None
    part, syncs = capturable(evidence), find_syncs(evidence)
    captured = eager & part.rows
    in_the_way = ~syncs.is_needed & syncs.is_within & captured[evidence.launch_of_row[syncs.rows]]
    prepared = host_sync.without(evidence, in_the_way)
    if not part.pieces:
        prepared &= Edit(duration=padding_factor(evidence))
    left = max(MIN_LAUNCHES * part.pieces / max(len(evidence.replayed(captured)), 1), 0.01)

    host_ms = evidence.real.per_step_ms(graph.dispatch_ns.sum() * evidence.real.time_scale.dispatch)
    waiting = (evidence.idle_ms("idle_launch") + evidence.idle_ms("idle_sync")) / evidence.real.ms
    facts = [
        f"A step launches {launches:,.0f} kernels, copies and memsets. Each takes the host "
        f"{duration(host_ms / launches)}, and the GPU {duration(evidence.gpu_ms(rows) / launches)}.",
        f"The GPU waits for launches for {percent(waiting)} of the step, and the gaps between queued kernels "
        f"take {percent(evidence.idle_ms('idle_gaps') / evidence.real.ms)}.",
    ]
    if part.obstacle:
        facts.append(f"The whole step cannot be captured as it is. {part.obstacle}")
    elif syncs.is_needed.any():
        needed = describe_needed(evidence, syncs.is_needed)
        facts.append(f"A step makes {needed}, before or after the model runs. Keep that out of the captured part.")
    is_training = (timeline.sites.in_backward | timeline.sites.in_optimizer).any()
    return Proposal(
        cause="launch_overhead",
        title="Kernels are launched one by one",
        fix="CUDA graphs",
        advice="Capture the launches as a graph, so that one call makes them all. "
        + ("First remove the syncs among them; the gain includes that. " if in_the_way.any() else "")
        + 'Where a trainer owns the loop, `model.compile(mode="reduce-overhead")` captures the model alone. '
        * bool(is_training)
        + "Where latency matters less than throughput, a larger batch gives each launch more work instead.",
        evidence=facts,
        code=PARTS if part.pieces else TRAINING if is_training else INFERENCE,
        effort="high" if part.pieces else "medium",
        edits=[
            prepared & as_graph(evidence, captured, *outcome)
            for outcome in ((GRAPH_GAP_NS, left, 1), (3 * GRAPH_GAP_NS, min(5 * left, 1), 1), (0, left - 0.01, 0))
        ],
        rows=evidence.replayed(captured),
        where=timeline.sites.callers(evidence.replayed(captured), np.ones(len(timeline), np.int64)),
        needs=["host_sync"] if in_the_way.any() else [],
        scope=part.scope,
        obstacle=part.obstacle,
    )


def as_graph(evidence: Evidence, rows: Mask, gap_ns: float, dispatch: float, plain: float) -> Edit:
    """Return an edit that replays these timeline rows as a graph, with these shares of the host's time left."""
    graph = evidence.graph
    captured, gaps = graph.pick(rows, False), graph.gap_ns.clip(1, MAX_GAP_NS)
    gap = np.where(captured, np.minimum(gap_ns / gaps, 1), 1)
    return Edit(dispatch=np.where(captured, dispatch, 1), plain=np.where(captured, plain, 1), gap=gap)

"""Split a step into parts that add up to it."""

import numpy as np

from kernelscope_analysis.formatting import percent
from kernelscope_analysis.kinds import KINDS
from kernelscope_analysis.metrics.intervals import Intervals, Times
from kernelscope_analysis.metrics.timeline import KIND_KEYS, Timeline
from kernelscope_analysis.profile import Mask
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.replay.explanation import Explanation, explain
from kernelscope_analysis.replay.graph import Graph
from kernelscope_analysis.replay.model import RealStep
from kernelscope_analysis.report import Slice, WhatIf
from kernelscope_analysis.report.step import Bound

BOUND_SHARE = 0.10  # of the step, that the GPU loses to one cause
HOST_CAUSES = ("idle_launch", "idle_sync", "idle_input", "idle_host")
UNKNOWN_PARTS = ("unknown", "idle_other")

_PARTS = {
    "compute": ("Compute", "At least one compute kernel is running."),
    "communication": ("Communication", "A collective is running, and no compute kernel hides it."),
    "copies": ("Copies", "Only copies or memsets are running."),
    "unknown": ("Not recorded", "The GPU may be running work that the trace does not hold."),
    "idle_launch": ("Waiting for launches", "The GPU is idle while the host dispatches the next operator."),
    "idle_sync": ("Waiting after syncs", "The GPU is idle because a sync emptied its queue."),
    "idle_input": ("Waiting for input", "The GPU is idle while the host fetches a batch."),
    "idle_host": ("Waiting for other host work", "The GPU is idle while the host runs code that launches nothing."),
    "idle_gaps": ("Gaps between kernels", "The microsecond or so that the GPU takes to start each queued kernel."),
    "idle_other": ("Idle, cause unknown", "The GPU is idle, and the trace does not show what it waits for."),
    "idle": ("Idle", "The GPU is running nothing."),
    "host": ("Host", "Host time that the GPU waits for."),
    "gaps": ("Gaps between kernels", "Time from the end of one kernel to the start of the next."),
}


_ON_CPU = {
    "compute": ("Operators", "At least one operator is running."),
    "communication": ("Communication", "A collective is running, and no operator is."),
    "idle_input": ("Waiting for input", "The program fetches a batch."),
    "idle_host": ("Between operators", "Python, PyTorch's dispatch, and any other code."),
}


def on_cpu(parts: list[Slice]) -> list[Slice]:
    """Merge all but operators, communication and input into one part, since a CPU launches and queues nothing."""
    merged: dict[str, Slice] = {}
    for part in parts:
        key = part.key if part.key in _ON_CPU else "idle_host"
        label, meaning = _ON_CPU[key]
        whole = merged.setdefault(key, Slice(key=key, label=label, meaning=meaning, ms=0, share=0))
        whole.ms, whole.share = whole.ms + part.ms, whole.share + part.share
    return list(merged.values())


def busy_parts(start: Times, end: Times, is_communication: Mask, is_copy: Mask, is_unknown: Mask) -> dict[str, float]:
    """Return the busy time by part. Overlapping time counts once, for the first part that applies."""
    chosen = (~is_communication & ~is_copy & ~is_unknown, ~is_copy & ~is_unknown, ~is_unknown, slice(None))
    covered = np.diff([0, *(Intervals.union(start[rows], end[rows]).length for rows in chosen)])
    return dict(zip(("compute", "communication", "copies", "unknown"), covered.tolist(), strict=True))


def recorded_busy(timeline: Timeline, rows: Mask) -> dict[str, float]:
    gpu, masks = timeline.gpu, (timeline.is_communication, ~timeline.is_kernel, timeline.is_unknown)
    return busy_parts(gpu.start_ns[rows], gpu.end_ns[rows], *(mask[rows] for mask in masks))


def breakdown(busy: dict[str, float], total: float, idle: dict[str, float], step_ms: float) -> list[Slice]:
    """Return the step's slices. The idle rest of `total` is shared among the causes in proportion."""
    spare, explained = max(total - sum(busy.values()), 0), sum(idle.values())
    causes = {key: spare * time / explained for key, time in idle.items()} if explained else {"idle_other": spare}
    return _slices(busy | causes, step_ms)


def replayed_breakdown(graph: Graph, explanation: Explanation) -> list[Slice]:
    rows = ~graph.is_wait
    masks = (graph.kind[rows] == KIND_KEYS.index(key) for key in ("communication", "copy", "unknown"))
    busy = busy_parts(explanation.start[rows], explanation.end[rows], *masks)
    return breakdown(busy, explanation.cycle, idle_totals(explanation), explanation.cycle / graph.steps / 1e6)


def idle_totals(explanation: Explanation) -> dict[str, float]:
    return {cause: float(times.sum()) for cause, times in explanation.idle.items()}


def critical_path(graph: Graph, explanation: Explanation) -> list[Slice]:
    by_kind = np.bincount(graph.kind.clip(min=0), explanation.critical_work, len(KIND_KEYS))
    parts = dict(zip(KIND_KEYS, by_kind.tolist(), strict=True)) | {"host": explanation.critical_host}
    parts["gaps"] = explanation.cycle - sum(parts.values())
    return sorted(_slices(parts, explanation.cycle / graph.steps / 1e6), key=lambda part: -part.ms)


def share(parts: list[Slice], *keys: str) -> float:
    return sum(part.share for part in parts if part.key in keys)


def bound(parts: list[Slice]) -> Bound:
    """Return what the GPU loses most time to, or "gpu" if no loss reaches BOUND_SHARE of the step."""
    is_mostly_idle = share(parts, "compute", "copies") < 0.5
    losses: dict[Bound, float] = {
        # Kernels that are shorter than the gaps between them are limited by their launches.
        "host": share(parts, *HOST_CAUSES, *["idle_gaps"] * is_mostly_idle),
        "communication": share(parts, "communication"),
        "unknown": share(parts, *UNKNOWN_PARTS),
    }
    worst = max(losses, key=losses.__getitem__)
    return worst if losses[worst] >= BOUND_SHARE else "gpu"


def predict(real: RealStep, edit: Edit) -> WhatIf:
    """Replay the step with an edit, and say what then limits it."""
    explanation = explain(real.graph, real.time_scale, edit)
    step_ms = real.per_step_ms(max(explanation.cycle, 1))
    parts, path = replayed_breakdown(real.graph, explanation), critical_path(real.graph, explanation)
    return WhatIf(
        step_ms_before=real.ms,
        step_ms=step_ms,
        speedup=real.ms / step_ms,
        bound=bound(parts),
        next_limit=_next_limit(parts, path),
        critical_path=path,
    )


def _next_limit(breakdown: list[Slice], path: list[Slice]) -> str:
    """Return what limits a step, in words."""
    limit = bound(breakdown)
    if limit == "host":
        waits = (part for part in breakdown if part.key in (*HOST_CAUSES, "idle_gaps"))
        worst = max(waits, key=lambda part: part.share)
        doing = "between kernels" if worst.key == "idle_gaps" else worst.label.lower()
        return f"The host is the bottleneck: the GPU spends {percent(worst.share)} of the step {doing}."
    if limit == "communication":
        exposed = percent(share(breakdown, limit))
        return f"Communication is the bottleneck: {exposed} of the step is exposed collectives."
    if limit == "unknown":
        unknown = percent(share(breakdown, *UNKNOWN_PARTS))
        return f"The trace does not show the bottleneck: {unknown} of the step is unaccounted for."
    top = next((part for part in path if part.key != "host"), None)
    if top is None:
        return ""
    return f"The GPU is the bottleneck: {top.label.lower()} is {percent(top.share)} of the critical path."


def _slices(parts: dict[str, float], step_ms: float) -> list[Slice]:
    visible = {key: time for key, time in parts.items() if time > 1e-4 * sum(parts.values()) and time > 0}
    total = sum(visible.values())
    slices = []
    for key, time in visible.items():
        label, meaning = _PARTS.get(key) or (KINDS[key], "GPU work that the end of the step waits for.")
        slices.append(Slice(key=key, label=label, meaning=meaning, ms=time / total * step_ms, share=time / total))
    return slices

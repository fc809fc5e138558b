"""Mark recorded events with what the replay knows: each gap's cause, the critical path, and what each fix changes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.profile import Floats, Mask
from kernelscope_analysis.replay.dependencies import MAX_GAP_NS
from kernelscope_analysis.replay.edit import AS_RECORDED, UNCHANGED, Edit, Factor
from kernelscope_analysis.replay.explanation import Explanation, explain
from kernelscope_analysis.replay.graph import Graph
from kernelscope_analysis.tracks.layout import Layout
from kernelscope_analysis.tracks.model import SPAN, Highlight, SpanArray
from kernelscope_analysis.tracks.styles import CODES

MAX_HIGHLIGHTS = 64  # the bits of a span's marks

Labels = NDArray[np.str_]


class MarkedFix(NamedTuple):
    title: str
    edit: Edit


class Selection(NamedTuple):
    """These masks select, by graph row, its work, its call, and the gap before it."""

    work: Mask
    call: Mask
    gap: Mask


def mark(layout: Layout, evidence: Evidence, fixes: Mapping[str, MarkedFix]) -> list[Highlight]:
    graph = evidence.graph
    explanation = explain(graph, AS_RECORDED, UNCHANGED)
    gap_of_work = np.full(len(evidence.timeline), -1)
    gap_of_work[layout.after_gap] = np.arange(len(layout.after_gap))
    gap = graph.pick(gap_of_work, -1)
    cause = _causes(graph, explanation, np.append(layout.gaps, np.zeros(1, SPAN))[gap])
    shown = np.where(cause == "idle_input", "cpu_idle_input", "cpu_idle_host") if evidence.hardware.is_cpu else cause
    layout.gaps["style"][gap[gap >= 0]] = [CODES[key] for key in shown[gap >= 0]]
    layout.name_gaps()

    choices = {"critical_path": ("Critical path", _critical(graph, explanation, cause))}
    choices |= {key: (fix.title, _changed(graph, fix.edit, cause)) for key, fix in fixes.items()}
    highlights = []
    for bit, (key, (title, chosen)) in enumerate(list(choices.items())[:MAX_HIGHLIGHTS]):
        marked = []
        for spans, rows, wanted in zip(
            (layout.work, layout.calls, layout.gaps), (graph.work, graph.call, gap), chosen, strict=True
        ):
            spans["marks"][rows[wanted & (rows >= 0)]] |= np.uint64(1 << bit)
            marked.append(spans[rows[wanted & (rows >= 0)]])
        on_gpu = np.concatenate(marked[::2])
        highlights.append(Highlight(key, title, _place(layout.steps, on_gpu if len(on_gpu) else marked[1])))
    return highlights


def replayed_steps(evidence: Evidence) -> tuple[int, int]:
    """Return the first and the last replayed step, counted from 0."""
    work = evidence.graph.work[~evidence.graph.is_wait]
    first, last = np.searchsorted(evidence.steps.bounds, (work.min(), work.max()), side="right") - 1
    return int(first), int(last)


def step_time(steps: SpanArray, step: int) -> tuple[int, int]:
    return int(steps["start"][step]), int(steps["start"][step] + max(steps["duration"][step], 1))


def _causes(graph: Graph, explanation: Explanation, gaps: SpanArray) -> Labels:
    """Return the cause with the largest part in the gap before each row."""
    # The replay has the queues of a steady state, so it can lack a gap. The host's own time then says who was late.
    host = {"idle_launch": graph.dispatch_ns, "idle_input": graph.input_at(AS_RECORDED), "idle_host": graph.plain_ns}
    return np.select(
        [
            sum(explanation.idle.values()) > gaps["duration"] / 2,
            (graph.call >= 0) & (graph.host_ended_ns + graph.latency_ns > gaps["start"] + MAX_GAP_NS),
            gaps["duration"] <= MAX_GAP_NS,
        ],
        [_largest(explanation.idle), _largest(host), np.array("idle_gaps")],
        "idle_other",
    )


def _largest(times: Mapping[str, Floats]) -> Labels:
    return np.array(list(times))[np.argmax(list(times.values()), axis=0)]


def _critical(graph: Graph, explanation: Explanation, cause: Labels) -> Selection:
    """Select the critical path. Off the GPU, it runs through the host's calls from any sync to the next kernel."""
    work = explanation.critical_work > 0
    rows, calls = np.flatnonzero(work), np.zeros(len(graph), bool)
    previous = np.r_[rows[-1:] - len(graph), rows[:-1]]
    pause_ns = explanation.start[rows] - explanation.end[previous] + (previous < 0) * explanation.cycle
    for last, resumed in np.c_[previous, rows][pause_ns > MAX_GAP_NS]:
        between = np.arange(last + 1, resumed + 1)
        calls[between[graph.is_wait[between].argmax() :]] = True
    return Selection(work, calls, work | (calls & (cause != "idle_gaps")))


def _changed(graph: Graph, edit: Edit, cause: Labels) -> Selection:
    def shrinks(scale: Factor) -> Mask:
        return np.broadcast_to(np.less(scale, 1), len(graph))

    removed_waits = shrinks(edit.waits) & graph.is_wait
    shorter_gaps = {
        "idle_launch": shrinks(edit.dispatch),
        "idle_gaps": shrinks(edit.gap),
        "idle_host": shrinks(edit.plain),
        "idle_input": shrinks(edit.input),
        "idle_sync": removed_waits.any(),
    }
    gap = np.any([(cause == key) & rows for key, rows in shorter_gaps.items()], axis=0)
    # Host work has no event of its own, so the call that it holds up stands for it.
    held_up = (shrinks(edit.plain) & (graph.plain_ns > 0)) | (shrinks(edit.input) & (graph.input_ns > 0))
    calls = removed_waits | held_up | (shrinks(edit.dispatch) & ~graph.is_wait)
    return Selection(shrinks(edit.duration), calls, gap)


def _place(steps: SpanArray, marked: SpanArray) -> tuple[int, int] | None:
    if not len(marked):
        return None
    longest = marked[marked["duration"].argmax()]
    began, ended = int(longest["start"]), int(longest["start"] + longest["duration"])
    start, end = step_time(steps, max(int(np.searchsorted(steps["start"], began, side="right")) - 1, 0))
    return min(start, began), max(end, ended)

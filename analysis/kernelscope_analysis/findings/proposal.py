"""A rule returns a proposal: text for the user, and edits for the replay to price."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.profile import ABSENT, Floats, Ints
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.report import Caller
from kernelscope_analysis.report.counters import Effort
from kernelscope_analysis.serving.steps import EngineSteps

MIN_FIX_SPEEDUP = 1.05


@dataclass(kw_only=True)
class Proposal:
    cause: str
    title: str
    fix: str
    advice: str
    evidence: list[str]
    code: str
    effort: Effort
    changes_numerics: bool = False
    edits: list[Edit]  # how the fix most likely turns out, then the other ways that it may
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the timeline's, that it concerns
    where: list[Caller] | None = None  # by default, the places that launch those rows
    needs: list[str] = field(default_factory=list)  # causes to fix first
    explains: list[str] = field(default_factory=list)  # causes that are its symptoms
    excludes: list[str] = field(default_factory=list)  # causes whose fixes cannot be made together with this one
    scope: str | None = None  # the part of the step that the fix covers, where it cannot cover all
    obstacle: str | None = None  # why it cannot, as a sentence
    loader_workers: int | None = None  # how many the fix takes, if that is known and the cores suffice


Rule = Callable[[Evidence], Proposal | None]
ServerRule = Callable[[Evidence, EngineSteps], Proposal | None]


def retimed(evidence: Evidence, rows: Ints, new_ns: Floats | float, kept: Floats | float = 1.0) -> Edit:
    """Return an edit that gives these rows a new time, if it is shorter, and leaves `kept` of their launches."""
    return scaled(evidence, rows, np.minimum(new_ns / evidence.timeline.gpu.duration_ns[rows].clip(min=1), 1), kept)


def scaled(evidence: Evidence, rows: Ints, factor: Floats | float, kept: Floats | float = 1.0) -> Edit:
    """Return an edit that makes these rows take `factor` times as long, and leaves `kept` of their launches."""
    duration, launches = np.ones((2, len(evidence.timeline)))
    duration[rows], launches[rows] = factor, kept
    return Edit.launches(evidence.graph.pick(duration, 1), evidence.graph.pick(launches, 1))


def replaced(evidence: Evidence, rows: Ints, gpu_ns: float, calls: float) -> Edit:
    """Return an edit that replaces these rows and their syncs with this GPU time and this many operator calls."""
    timeline, graph = evidence.timeline, evidence.graph
    chosen = np.isin(evidence.launch_of_row, rows)
    host = calls * usual_dispatch_ns(evidence) / max(graph.dispatch_ns[chosen].sum(), 1)
    scales = {
        "duration": gpu_ns / max(timeline.gpu.duration_ns[rows].sum(), 1),
        "gap": calls / max(len(rows), 1),
        "dispatch": host,
        "plain": min(host, 1),
        "waits": 0,
    }
    return Edit.of({part: np.where(chosen, scale, 1.0) for part, scale in scales.items()})


def launching_more(evidence: Evidence, rows: Ints, launches: Floats | float) -> Edit:
    """Return an edit that adds the host's time for this many more launches at each row."""
    graph, added = evidence.graph, np.zeros(len(evidence.timeline))
    added[rows] = launches * usual_dispatch_ns(evidence)
    return Edit(dispatch=1 + graph.pick(added, 0) / graph.dispatch_ns.clip(min=1))


@cached
def usual_dispatch_ns(evidence: Evidence) -> float:
    """Return the host's median recorded time for an operator's first launch. Further ones cost much less."""
    graph = evidence.graph
    node = evidence.timeline.sites.node[graph.work[~graph.is_wait]]
    return float(np.median(graph.dispatch_ns[~graph.is_wait][(node == ABSENT) | (np.diff(node, prepend=ABSENT) != 0)]))


def shared_out(total_ns: float, durations: Ints) -> Floats:
    """Share a new total time among a group of kernels, in proportion to their durations."""
    return total_ns * durations / max(durations.sum(), 1)

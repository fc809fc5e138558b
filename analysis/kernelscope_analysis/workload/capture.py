"""Find the parts of a step that can be captured as a graph, or compiled.

A graph replays fixed launches on fixed shapes. So it ends at a sync that the algorithm needs, and holds nothing whose
shape depends on the data or grows. A compiler copes with changing shapes, but gains nothing between frequent syncs.
"""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.names import module_class
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.profile import ABSENT, Ints, Mask
from kernelscope_analysis.workload.kv_cache import cache_appends
from kernelscope_analysis.workload.syncs import Purpose, describe_needed, find_syncs

MIN_LAUNCHES = 32  # about one layer of a transformer; users wrap nothing smaller
MAX_COMPARED_STEPS = 64
NEARLY_ALL = 0.9  # of the launches


class Region(NamedTuple):
    rows: Mask  # of the timeline
    scope: str | None  # the part in words; None where it is the whole step
    obstacle: str | None = None  # why it is not, as a sentence
    pieces: int = 0  # how many runs of launches it is in the replayed steps, where the step is cut


@cached
def compilable(evidence: Evidence) -> Region:
    timeline, syncs = evidence.timeline, find_syncs(evidence)
    cuts = syncs.is_needed & (syncs.is_inner | (syncs.purpose == Purpose.SIZE))
    if not cuts.any():
        return Region(np.ones(len(timeline), bool), None)
    piece = np.searchsorted(np.sort(evidence.launch_of_row[syncs.rows[syncs.is_needed]]), np.arange(len(timeline)))
    is_long = np.bincount(piece)[piece] >= MIN_LAUNCHES
    # A backward pass is compiled with its forward pass.
    forward_row = np.searchsorted(timeline.issued_ns, timeline.sites.forward_ns).clip(max=len(timeline) - 1)
    rows = is_long & (is_long[forward_row] | ~timeline.sites.in_backward)
    obstacle = f"The program depends on its data: a step makes {describe_needed(evidence, syncs.is_needed)}."
    pieces = len(np.unique(piece[evidence.replayed(rows)]))
    return Region(rows, None if _share(evidence, rows) >= NEARLY_ALL else _name(evidence, rows), obstacle, pieces)


@cached
def capturable(evidence: Evidence) -> Region:
    timeline, syncs, part = evidence.timeline, find_syncs(evidence), compilable(evidence)
    rows, obstacle = part.rows, part.obstacle
    if (sizes := syncs.purpose == Purpose.SIZE).any():
        rows = rows & ~_from_first(evidence, evidence.launch_of_row[syncs.rows[sizes]])
    if cache_appends(evidence) is not None:
        rows = np.zeros_like(rows)
        obstacle = "The KV cache grows with each token, so no two tokens have the same shapes."
    if obstacle:
        pieces = np.count_nonzero(np.diff(rows[evidence.replayed(timeline.launched)].astype(int), prepend=0) > 0)
        return Region(rows, _name(evidence, rows), obstacle, part.pieces if rows is part.rows else int(pieces))
    if padding_factor(evidence) > 1:
        return Region(rows, "each step, once it is padded to one shape", "Shapes change from step to step.")
    return part


@cached
def padding_factor(evidence: Evidence) -> float:
    """Return the largest step's GPU time over the mean if the layers' shapes differ between steps, or else 1."""
    timeline, steps = evidence.timeline, evidence.steps
    is_shaped, bounds = timeline.is_kind(*MATRIX_KINDS, "indexing"), steps.bounds
    steady = [slice(bounds[step], bounds[step + 1]) for step in np.flatnonzero(steps.steady)[:MAX_COMPARED_STEPS]]
    shapes = [set(timeline.sites.inputs[rows][is_shaped[rows]].tolist()) for rows in steady]
    # A step may skip some work, as when a second network is updated every other time. That changes no shape.
    if set().union(*shapes) in shapes:
        return 1.0
    times = [timeline.gpu.duration_ns[rows].sum() for rows in steady]
    return max(float(max(times) / max(np.mean(times), 1)), 1.001)


def _from_first(evidence: Evidence, rows: Ints) -> Mask:
    """Select, in each step, the work from the first of these rows on."""
    timeline, steps = evidence.timeline, evidence.steps
    first = np.full(len(steps.bounds) + 1, len(timeline))
    np.minimum.at(first, steps.of_rows(rows), rows)
    return np.arange(len(timeline)) >= first[steps.of_rows(np.arange(len(timeline)))]


def _share(evidence: Evidence, rows: Mask) -> float:
    return len(evidence.replayed(rows)) / (~evidence.graph.is_wait).sum()


def _name(evidence: Evidence, rows: Mask) -> str:
    """Name the module that holds most of these rows and no others, or else say where they lie in the step."""
    if _share(evidence, rows) >= NEARLY_ALL:
        return "each stretch between the syncs that the algorithm needs"
    sites, chosen = evidence.timeline.sites, evidence.replayed(rows)
    launches = evidence.graph.work[~evidence.graph.is_wait]
    node, names = sites.module_node[launches], sites.modules.column("name", np.arange(len(sites.modules.rows)))
    inside, outside = np.zeros((2, len(evidence.timeline.strings.texts) + 1))
    while (is_held := node != ABSENT).any():
        launches, node = launches[is_held], node[is_held]
        np.add.at(inside, names[node], rows[launches])
        np.add.at(outside, names[node], ~rows[launches])
        node = sites.modules.parent[node]
    if (held := inside * (outside == 0)).max() > len(chosen) / 2:
        return f"the module {module_class(evidence.timeline.strings[held.argmax()])}"
    count, total = (evidence.per_step(each) for each in (len(chosen), (~evidence.graph.is_wait).sum()))
    return f"the launches that do not depend on the data, {count:,.0f} of a step's {total:,.0f}"

"""Find the phase of the step that each piece of GPU work belongs to."""

import numpy as np
from numpy.typing import NDArray

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.metrics.host_activity import loader_time
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.profile import ABSENT, Direction, Ints

PHASES = {
    "forward": "Forward",
    "recomputation": "Recomputation",
    "backward": "Backward",
    "optimizer": "Optimizer",
    "other": "Other",
}


@cached
def _phase_of_rows(evidence: Evidence) -> NDArray[np.int8]:
    """Return each timeline row's index into PHASES. Without operators, all rows are "other"."""
    timeline, sites = evidence.timeline, evidence.timeline.sites
    step = evidence.steps.of_rows(np.arange(len(timeline)))
    last_backward = np.full(step.max() + 2, len(timeline))
    last_backward[step[sites.in_backward]] = np.flatnonzero(sites.in_backward)
    # What follows a step's last backward pass, such as clipping the gradients, is not forward work. Nor is input.
    has_operator = (sites.node != ABSENT) | ((sites.operator_node != ABSENT) & (sites.tokens == ABSENT))
    has_operator &= loader_time(timeline).within(timeline.issued_ns, timeline.issued_ns + 1) == 0
    # A module's call always is, since a step may end between the forward and backward passes.
    is_forward = has_operator & ((np.arange(len(timeline)) < last_backward[step]) | (sites.module != ABSENT))
    if timeline.profile.framework:  # only scopes tell its phases, and XLA mixes the update into the backward pass
        first_backward = np.full(step.max() + 2, len(timeline))
        first_backward[step[sites.in_backward][::-1]] = np.flatnonzero(sites.in_backward)[::-1]
        is_forward = (sites.module != ABSENT) & (np.arange(len(timeline)) < first_backward[step])
    is_forward &= timeline.gpu.direction != Direction.TO_DEVICE
    found = {
        "recomputation": sites.in_recomputation,
        "backward": sites.in_backward,
        "optimizer": sites.in_optimizer,
        "forward": is_forward,
    }
    keys = list(PHASES)
    return np.select(list(found.values()), [keys.index(key) for key in found], keys.index("other")).astype(np.int8)


def in_phase(evidence: Evidence, key: str) -> NDArray[np.bool_]:
    return _phase_of_rows(evidence) == list(PHASES).index(key)


@cached
def backward_passes(evidence: Evidence) -> list[Ints]:
    """Return the replayed rows of each backward pass, which ends with its step, the optimizer or a forward layer."""
    timeline, sites = evidence.timeline, evidence.timeline.sites
    rows = evidence.replayed(sites.in_backward)
    breaks = np.cumsum(~sites.in_backward & (sites.in_optimizer | timeline.is_kind(*MATRIX_KINDS)))
    return np.split(rows, np.flatnonzero(np.diff(breaks[rows] + evidence.steps.of_rows(rows))) + 1) if len(rows) else []


def with_backward(evidence: Evidence, first: Ints, last: Ints) -> Ints:
    """Return the replayed rows of the forward pass from each first to each last, and those of their gradients."""
    timeline, calls = evidence.timeline, evidence.timeline.profile.calls
    rows = evidence.replayed(timeline.launched)
    # An operator that launches nothing, such as a view, can still have a gradient to compute.
    began, ended = calls.end_ns[timeline.gpu.call[first - 1]], calls.end_ns[timeline.gpu.call[last]]
    spans = Intervals.union(np.minimum(began, timeline.issued_ns[first]), ended)
    moments = timeline.sites.forward_ns[rows]
    return rows[spans.within(moments, moments + 1) > 0]

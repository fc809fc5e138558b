"""Find the forward passes, backward passes and steps of a history, as ranges of its events."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.memory.history import BEFORE, History, Phase
from kernelscope_analysis.profile import Ints


class Passes(NamedTuple):
    """A pass is a forward pass with its backward pass. Without one, `backward` and `last` equal `end`."""

    start: Ints
    backward: Ints  # its backward pass's first allocation
    last: Ints  # and the last
    end: Ints  # the next allocation of a model or an optimizer, or the optimizer's next step

    def of(self, events: Ints) -> Ints:
        """Return the pass that began last before each event, or -1."""
        return np.searchsorted(self.start, events, side="right") - 1


class Steps(NamedTuple):
    passes: Passes
    starts: Ints
    ends: Ints  # one for each whole step, so the last start may have none
    is_training: bool


def find_steps(history: History) -> Steps:
    count, start = len(history), history.allocations.start
    forward, backward, optimizer = (
        start[history.in_phase(phase) & (start != BEFORE)] for phase in (Phase.FORWARD, Phase.BACKWARD, Phase.OPTIMIZER)
    )
    if not (len(forward) and len(backward) and backward[-1] > forward[0]):
        starts = _inference_starts(history, forward)
        ends = np.r_[starts[1:], count][: len(starts)]
        # Only a repeat shows that a step is whole, and not the forward pass of one that trains.
        whole = len(starts) if len(starts) > 1 and not history.failure else len(starts) - 1
        return Steps(Passes(starts, ends, ends, ends), starts, ends[: max(whole, 0)], is_training=False)

    earlier = np.searchsorted(backward, forward)
    starts = forward[np.diff(earlier, prepend=-1) > 0]
    following = np.r_[starts[1:], count]
    bounds = np.array([np.searchsorted(backward, starts), np.searchsorted(backward, following) - 1])
    has_backward = bounds[0] <= bounds[1]
    first, last = np.where(has_backward, backward[bounds.clip(0, len(backward) - 1)], count)
    updates = np.unique(np.r_[optimizer, history.optimizer_steps])
    update = np.r_[updates, count + 1][np.searchsorted(updates, last, side="right")]
    passes = Passes(starts, first, last, np.minimum(update, following))

    is_update = update <= following
    # A fused optimizer allocates nothing, so before PyTorch recorded named ranges it left no sign.
    is_last = is_update if is_update.any() or history.failure else has_backward
    ends = following[is_last]
    if history.failure:
        ends = ends[ends <= history.failure.event]
    return Steps(passes, starts[np.r_[True, is_last[:-1]]], ends, is_training=True)


def _inference_starts(history: History, forward: Ints) -> Ints:
    """Return the marked steps, or else each return to the position in the model that allocated first."""
    if not len(forward):
        return forward
    if len(history.step_marks):
        firsts = np.unique(np.searchsorted(forward, history.step_marks))
        return forward[np.unique(np.r_[0, firsts[firsts < len(forward)]])]
    site = history.allocations.site[history.in_phase(Phase.FORWARD) & (history.allocations.start != BEFORE)]
    sites = [history.sites[code] for code in np.unique(site)]
    # Decorators come first in every stack, so the model's own lines are where the stacks first differ.
    depth = next((at for at in range(8) if len({each.calls[at : at + 1] for each in sites if each.calls}) > 1), 0)
    first = history.sites[site[0]].calls[: depth + 1]
    is_first = np.array([bool(first) and each.calls[: depth + 1] == first for each in history.sites])[site]
    return forward[np.r_[True, is_first[1:] & ~is_first[:-1]]]

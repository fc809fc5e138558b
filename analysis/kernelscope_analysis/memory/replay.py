"""Replay one step's allocations with other sizes and lifetimes. The peak is found again, wherever it has moved."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.memory.categories import Category
from kernelscope_analysis.memory.history import Operation, Phase, bytes_in_use, rounded
from kernelscope_analysis.memory.layers import Span, find_layers
from kernelscope_analysis.memory.usage import Usage
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import ABSENT, Ints, Mask, Table

MIN_WEIGHT_BYTES = 100_000  # smaller parameters are biases and scales, whose sizes say little
MIN_GROWTH = 1.02
MIN_CAST_SHARE = 0.7  # of the weights, that must have a copy of half their size to show autocast


class Tensors(Table):
    """These are the allocations that are live during the step. Its events are numbered from zero."""

    start: Ints
    end: Ints
    bytes: Ints
    site: Ints
    category: Ints
    phase: Ints
    per_sample: Ints  # 1 where the size is proportional to the batch
    layer: Ints  # the call of a repeated layer that made it in a forward pass
    backward: Ints  # the event at which the backward pass of its own pass begins

    TEXT = ()

    def in_use(self) -> Ints:
        return bytes_in_use(self.start, self.end, self.bytes, int(self.end.max(initial=1)))

    def peak(self) -> int:
        return int(self.in_use().max())

    def scaled(self, factor: float | np.ndarray) -> "Tensors":
        return self.replace(bytes=self.bytes * factor)

    def at_batch(self, factor: float) -> "Tensors":
        return self.scaled(np.where(self.per_sample, factor, 1))


class Step(NamedTuple):
    tensors: Tensors
    first_event: int
    is_whole: bool  # or else it ends at the failure, and its peaks are the least that it needs
    is_training: bool
    has_autocast: bool
    growth: float  # how much larger the failed step's tensors are than the whole one's, which is scaled to match


def step_of(usage: Usage) -> Step | None:
    """Return the steady step with the highest peak. After a failure, it is the last whole step with the failed one."""
    history, steps, failure = usage.history, usage.steps, usage.history.failure
    if not len(steps.starts) or (failure and failure.event < steps.starts[0]):
        return None
    is_whole = len(steps.ends) > 0
    if failure or not is_whole:
        first, last = int(steps.starts[max(len(steps.ends) - 1, 0)]), failure.event + 1 if failure else len(history)
    else:
        first, last = max(zip(usage.step_peaks, usage.steady_steps, strict=True))[1]

    table = history.allocations
    rows = np.flatnonzero((table.start < last) & (table.end > first))
    start, end, sizes, site, category = (
        each[rows] for each in (table.start, table.end, table.bytes, table.site, usage.category)
    )
    phase = np.array([each.phase for each in history.sites])
    if failure:
        kind = Category.ACTIVATIONS if phase[failure.site] == Phase.FORWARD else Category.TEMPORARIES
        failed = (failure.event, last, failure.bytes, failure.site, kind)
        start, end, sizes, site, category = map(np.append, (start, end, sizes, site, category), failed)
    own = steps.passes.of(start)
    # The first step makes the optimizer's state, which every later step has from its start.
    start = np.where((category == Category.OPTIMIZER_STATE) & is_whole, first, start)
    tensors = Tensors(
        start=np.maximum(start - first, -1),
        end=np.minimum(end, last) - first,
        bytes=sizes,
        site=site,
        category=category,
        phase=phase[site],
        backward=np.minimum(np.r_[steps.passes.backward, 0][own], last) - first,
    )
    is_cast = _weight_casts(usage, tensors, own)
    tensors = tensors.replace(per_sample=_per_sample(tensors, is_cast), layer=_layers(usage, tensors, own))
    growth = 1.0
    if failure and is_whole:
        is_earlier = tensors.start < steps.ends[-1] - first
        growth = _growth(tensors, is_earlier)
        tensors = tensors.scaled(np.where(is_earlier & (tensors.per_sample == 1), growth, 1))
    return Step(tensors, first, is_whole, steps.is_training or not is_whole, bool(is_cast.any()), growth)


def made_by(usage: Usage, tensors: Tensors, *operations: Operation) -> Mask:
    return np.array([site.operation in operations for site in usage.history.sites])[tensors.site]


def weight_sizes(tensors: Tensors) -> Ints:
    return tensors.bytes[(tensors.category == Category.PARAMETERS) & (tensors.bytes >= MIN_WEIGHT_BYTES)]


def _weight_casts(usage: Usage, tensors: Tensors, own: Ints) -> Mask:
    """Select autocast's 16-bit copies of the weights, of which each forward pass makes one for each weight."""
    is_cast = made_by(usage, tensors, Operation.WEIGHT_CAST)
    if usage.snapshot is None:  # a trace has the shapes
        return is_cast
    # A layer's copy is followed by its output, which the same line makes.
    is_matmul = made_by(usage, tensors, Operation.MATMUL) & (tensors.site == np.r_[tensors.site[1:], ABSENT])
    halves = Counter(rounded(weight_sizes(tensors) // 2).tolist())
    chosen = (tensors.phase == Phase.FORWARD) & (tensors.start >= 0) & np.isin(tensors.bytes, list(halves))
    for rows in groups(np.flatnonzero(chosen), own, tensors.bytes):
        is_cast[rows[np.argsort(~is_matmul[rows], kind="stable")][: halves[int(tensors.bytes[rows[0]])]]] = True
    by_pass = np.bincount(own[is_cast] - own[is_cast].min(initial=0), minlength=1)
    # A step that failed early has copied only its first weights.
    reached = min(halves.total(), max(len(np.unique(tensors.start[is_matmul])) // 2, 1))
    return is_cast & (by_pass.max() >= MIN_CAST_SHARE * reached) & (is_matmul[is_cast].sum() > is_cast.sum() / 2)


def _per_sample(tensors: Tensors, is_cast: Mask) -> Mask:
    """Select the activations, and the backward pass's temporaries unless they can only be weights' gradients."""
    is_forward = (tensors.category == Category.ACTIVATIONS) & ~is_cast
    weights = weight_sizes(tensors)
    like_weights = np.setdiff1d(np.r_[weights, rounded(weights // 2)], tensors.bytes[is_forward])
    is_backward = (tensors.category == Category.TEMPORARIES) & (tensors.phase == Phase.BACKWARD)
    return is_forward | (is_backward & ~np.isin(tensors.bytes, like_weights))


def _growth(tensors: Tensors, is_earlier: Mask) -> float:
    """Compare the failed step's activations with those that the same sites made in the step before."""
    before = now = 0
    chosen = (tensors.per_sample == 1) & (tensors.phase == Phase.FORWARD) & (tensors.start >= 0)
    for rows in groups(np.flatnonzero(chosen), tensors.site):
        earlier, later = rows[is_earlier[rows]], rows[~is_earlier[rows]]
        before += int(tensors.bytes[earlier[: len(later)]].sum())
        now += int(tensors.bytes[later[: len(earlier)]].sum())
    return now / before if before and now > MIN_GROWTH * before else 1.0


def _layers(usage: Usage, tensors: Tensors, own: Ints) -> Ints:
    layer, count = np.full(len(tensors), ABSENT), 0
    found: dict[tuple[int, ...], list[Span]] = {}
    forward = (tensors.phase == Phase.FORWARD) & (tensors.start >= 0) & (tensors.category == Category.ACTIVATIONS)
    for rows in groups(np.flatnonzero(forward), own):
        if (codes := tuple(tensors.site[rows].tolist())) not in found:  # micro-batches repeat one pass
            found[codes] = find_layers([usage.history.sites[code].calls for code in codes], tensors.bytes[rows])
        for first, last in found[codes]:
            layer[rows[first:last]], count = count, count + 1
    return layer

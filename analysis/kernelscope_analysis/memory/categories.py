"""Sort allocations into parameters, gradients, optimizer state and the rest, by their origin, lifetime and size."""

import re
from collections import Counter
from enum import IntEnum

import numpy as np

from kernelscope_analysis.memory.history import BEFORE, History, Operation, Phase
from kernelscope_analysis.memory.steps import Steps
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import Ints, Mask


class Category(IntEnum):
    PARAMETERS = 0
    OPTIMIZER_STATE = 1
    OTHER = 2  # inputs, buffers, workspaces, and whatever cannot be told
    LEAK = 3
    GRADIENTS = 4
    ACTIVATIONS = 5
    TEMPORARIES = 6  # of the backward pass, such as the activations' gradients, and of the optimizer

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()


def categorise(history: History, steps: Steps) -> Ints:
    table, passes = history.allocations, steps.passes
    category = np.full(len(table), Category.OTHER)
    own = passes.of(table.start)
    next_pass = np.r_[passes.start, len(history)][own + 1]
    # An output may live on into the next step, until its variable is assigned again. What outlives that too is state.
    step_after = np.r_[steps.ends, len(history) + 1, len(history) + 1][np.searchsorted(steps.ends, table.start) + 1]
    is_passing = (own >= 0) & (table.end < step_after)
    is_backward, is_optimizer = history.in_phase(Phase.BACKWARD), history.in_phase(Phase.OPTIMIZER)

    category[is_passing & history.in_phase(Phase.FORWARD, Phase.OTHER)] = Category.ACTIVATIONS
    category[is_passing & (is_backward | is_optimizer)] = Category.TEMPORARIES
    category[history.made_by(Operation.RECOMPUTATION)] = Category.ACTIVATIONS
    category[history.in_phase(Phase.LOADING)] = Category.PARAMETERS
    is_state = history.made_by(Operation.OPTIMIZER_STATE) | (is_optimizer & (table.end >= next_pass))
    category[is_state] = Category.OPTIMIZER_STATE
    keys = {each.key: each for each in Category}
    labelled = {row: keys[label.category] for row, label in history.labels.items() if label.category in keys}
    category[list(labelled)] = list(labelled.values())

    is_gradient = _gradients(history, steps, category, is_passing)
    category[is_gradient] = Category.GRADIENTS
    if not history.labels:
        by_pass = [table.bytes[rows].tolist() for rows in groups(np.flatnonzero(is_gradient), own)]
        _match_sizes(history, category, Counter(max([[], *by_pass], key=sum)), own < 0)
    return category


def _gradients(history: History, steps: Steps, category: Ints, is_passing: Mask) -> Mask:
    """Select what a backward pass makes and leaves behind. The libraries' workspaces have no parameter's size."""
    table, passes = history.allocations, steps.passes
    own = passes.of(table.start)
    last, end = (np.r_[each, len(history)][own] for each in (passes.last, passes.end))
    is_left = history.in_phase(Phase.BACKWARD) & ~history.made_by(Operation.RECOMPUTATION) & (table.end > last)
    is_unknown = (own < 0) & (table.end == len(history)) & history.in_phase(Phase.UNKNOWN)
    has_parameter = np.isin(table.bytes, table.bytes[(category == Category.PARAMETERS) | is_unknown])
    is_interrupted = (end == len(history)) & bool(history.failure)
    return is_left & (has_parameter | ((table.end >= end) & is_passing & ~is_interrupted))


def states_per_parameter(history: History) -> int:
    """Return how many tensors of a parameter's size the optimizer keeps, at the most."""
    names = " ".join([history.optimizer, *(each.name or "" for each in history.sites if each.phase == Phase.OPTIMIZER)])
    if re.search(r"(?i)adafactor|8bit|sparse", names) or not names.strip():
        return 0
    return 2 if re.search(r"(?i)adam|lamb|adadelta", names) else 1


def _match_sizes(history: History, category: Ints, gradients: Counter[int], is_older: Mask) -> None:
    """Give each gradient a parameter and optimizer state of its size, among older blocks of no known use."""
    table = history.allocations
    is_kept = table.end == len(history)
    states = states_per_parameter(history) * (not (category == Category.OPTIMIZER_STATE).any())
    for rows in groups(np.flatnonzero(is_older & is_kept & np.isin(table.bytes, list(gradients))), table.bytes):
        wanted = gradients[int(table.bytes[rows[0]])]
        lacking = max(wanted - int((category[rows] == Category.PARAMETERS).sum()), 0)
        free = rows[category[rows] == Category.OTHER]
        category[free[:lacking]] = Category.PARAMETERS
        rest = free[lacking:]
        category[rest[table.start[rest] == BEFORE][: states * wanted]] = Category.OPTIMIZER_STATE

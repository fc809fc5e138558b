"""Find the sites that hold more memory at the start of every step."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.memory.history import History, Operation
from kernelscope_analysis.memory.steps import Steps
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import Mask

MIN_LEAK_BYTES = 100_000  # per step; a few scalars that are kept for a log take less
MIN_STEPS = 2  # between the starts that are compared. The first step is left out, since it makes lasting state
# A tensor that is replaced by a larger one looks like a batch of another length, until it has grown this often.
MIN_REPLACEMENTS = 6


class Growth(NamedTuple):
    bytes_per_step: int
    steps: int  # over which it was measured
    by_site: dict[int, int]  # bytes per step
    is_leaked: Mask  # by allocation


def find_growth(history: History, steps: Steps) -> Growth | None:
    """Return the growth, which may be zero, or None if there are too few steps to tell."""
    moments, table = steps.starts[1:] - 1, history.allocations
    if (count := len(moments) - 1) < MIN_STEPS:
        return None
    first, last = np.searchsorted(moments, table.start), np.searchsorted(moments, table.end)
    by_site, is_leaked = {}, np.zeros(len(table), bool)
    spanning = (first < last) & ~history.made_by(Operation.CACHE)  # a KV cache is meant to grow
    has_grown = history.allocated[moments[-1]] > history.allocated[moments[0]]
    for rows in groups(np.flatnonzero(spanning & has_grown), table.site):
        live, held = (
            np.cumsum(np.bincount(first[rows], each, count + 2) - np.bincount(last[rows], each, count + 2))[:-1]
            for each in (None, table.bytes[rows])
        )
        # What is never freed must pile up in both halves of the history, or it is state that is made once.
        kept = rows[last[rows] > count]
        piles_up = len(np.unique(first[kept][first[kept] > 0] > count // 2)) == 2 and live[-1] - live[0] >= MIN_STEPS
        is_replaced = count >= MIN_REPLACEMENTS and (np.diff(held) > 0).all()
        if (piles_up or is_replaced) and (growth := int(held[-1] - held[0]) // count) > 0:
            by_site[int(table.site[rows[0]])] = growth
            is_leaked[kept] = True
    # The last step's share outlives no later start.
    is_leaked |= np.isin(table.site, list(by_site)) & (table.end == len(history))
    return Growth(sum(by_site.values()), count, by_site, is_leaked)

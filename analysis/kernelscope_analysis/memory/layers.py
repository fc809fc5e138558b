"""Find a model's repeated layers in the call paths of one forward pass."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby, pairwise

import numpy as np

from kernelscope_analysis.profile import Ints

MIN_INNER_SHARE = 0.8  # of a stage's bytes, for the layers inside it to count instead

Span = tuple[int, int]  # of the pass's allocations


def find_layers(paths: Sequence[tuple[Hashable, ...]], sizes: Ints) -> list[Span]:
    """Return the outermost repeated calls. A layer begins each time that its first position comes round again."""
    before = np.r_[0, np.cumsum(sizes)].tolist()

    def held(spans: list[Span]) -> int:
        return sum(before[end] - before[start] for start, end in spans)

    def search(start: int, end: int, depth: int) -> list[Span]:
        runs = [
            (position, rows[0], rows[-1] + 1)
            for position, group in groupby(range(start, end), lambda row: paths[row][depth : depth + 1])
            if position and (rows := list(group))
        ]
        inner = [span for _, first, last in runs if last - first > 1 for span in search(first, last, depth + 1)]
        repeated = {position for position, count in Counter(run[0] for run in runs).items() if count > 1}
        # One position alone comes back in any expression that spans several lines.
        if len(repeated) < 2:
            return inner
        loop = [run for run in runs if run[0] in repeated]
        outer = list(pairwise([*(first for position, first, _ in loop if position == loop[0][0]), loop[-1][2]]))
        inside = [span for span in inner if outer[0][0] <= span[0] < outer[-1][1]]
        if held(inside) >= MIN_INNER_SHARE * held(outer):
            return inner
        return sorted([*outer, *(set(inner) - set(inside))])

    return search(0, len(paths), 0)

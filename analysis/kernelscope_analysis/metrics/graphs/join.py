"""Join the launches that were made while a graph was captured to the kernels that it replays."""

from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np

from kernelscope_analysis.kinds import INDUCTOR_KERNEL, kernel_kind
from kernelscope_analysis.metrics.attribution import Sites
from kernelscope_analysis.metrics.graphs.captures import Capture
from kernelscope_analysis.metrics.graphs.launches import ReplayedGraph
from kernelscope_analysis.metrics.graphs.pairing import Pairs
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.operators import is_streaming
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.operators.resizing import is_linear, recorded_tokens
from kernelscope_analysis.profile import ABSENT, Ints, Mask

MAX_LOST_SHARE = 0.01  # of a launch's kernels, which the profiler may have dropped
MAX_SWAPPED_SHARE = 0.25  # of the kernels of a graph with parallel branches, which may have run out of order
MAX_PADDING = 2  # engines capture at least every power of two


def join_captures(graphs: list[ReplayedGraph], captures: list[Capture], pairs: Pairs) -> list[ReplayedGraph]:
    """Pair each graph with the captures that fit it, and return the graphs that none fits."""
    matcher = _Matcher(captures, pairs.launches)
    fitting = {graph: fits for graph in graphs if (fits := matcher.fitting(graph))}
    # For each choice of captures: the graphs that it fits, with the most tokens that each ran for.
    claims: dict[tuple[object, ...], Counter[bytes]] = defaultdict(Counter)
    for graph, fits in fitting.items():
        most = claims[*fits, len(graph.names)]
        most[graph.kernels] = max(most[graph.kernels], graph.tokens)
    for graph, fits in fitting.items():
        is_same_size = not graph.tokens or all(_holds(matcher.sizes[capture], graph.tokens) for capture in fits)
        # Graphs of several sizes fit the capture of one. It is at most that of the one with the most tokens.
        most = claims[*fits, len(graph.names)]
        is_same_size &= len(most) <= len(fits) or sum(each >= most[graph.kernels] for each in most.values()) == 1
        pairs.add(graph, np.stack(list(fits.values())), is_same_size, is_inferred=not graph.is_ordered)
    return [graph for graph in graphs if graph not in fitting]


class _Matcher:
    def __init__(self, captures: list[Capture], sites: Sites) -> None:
        self._sites = sites
        captures = [capture for capture in captures if (sites.operator[capture.launches] != ABSENT).any()]
        self.sizes = {capture: capture.tokens or _usual_tokens(capture, sites) for capture in captures}
        self._by_size = defaultdict(list)
        for capture in sorted(captures, key=self.sizes.__getitem__):
            self._by_size[self.sizes[capture]].append(capture)
        self._operators = {capture: sites.operator[capture.launches].tobytes() for capture in captures}
        self._positions: dict[
            tuple[bytes, bytes, bool], Ints | None
        ] = {}  # an engine captures thousands of like graphs

    def fitting(self, graph: ReplayedGraph) -> dict[Capture, Ints]:
        """Return the captures that the graph may be, with each node's launch. Steps are padded to the next size."""
        holding = [same for size, same in self._by_size.items() if size >= graph.tokens > 0]
        for group in (*holding, self.sizes):
            found = ((each, self._launches(graph, each)) for each in group if each.end_ns < graph.first_ns)
            if fits := {each: nodes for each, nodes in found if nodes is not None}:
                return {each: nodes for each, nodes in fits.items() if len(each.launches) == len(nodes)} or fits
        return {}

    def _launches(self, graph: ReplayedGraph, capture: Capture) -> Ints | None:
        if not 0 <= len(capture.launches) - len(graph.names) <= MAX_LOST_SHARE * len(capture.launches):
            return None
        key = (graph.names.tobytes(), self._operators[capture], graph.is_ordered)
        if key not in self._positions:
            self._positions[key] = _positions(graph, capture.launches, self._sites)
        return None if (positions := self._positions[key]) is None else np.append(capture.launches, ABSENT)[positions]


def _holds(size: int, tokens: int) -> bool:
    return not size or tokens <= size < MAX_PADDING * tokens


def _usual_tokens(capture: Capture, sites: Sites) -> int:
    """Return the number of tokens that most of its linear layers were called with, or 0."""
    strings, launches = sites.strings, capture.launches
    calls = zip(sites.operator[launches].tolist(), sites.inputs[launches].tolist(), strict=True)
    counts = Counter(recorded_tokens(strings[operator], strings[inputs]) for operator, inputs in calls)
    return next((tokens for tokens, _ in counts.most_common() if tokens), 0)


def _positions(graph: ReplayedGraph, launches: Ints, sites: Sites) -> Ints | None:
    """Return each node's position among the launches. One run of kernels may be lost; those around it stay unpaired."""
    position, lost = np.arange(len(graph.names)), len(launches) - len(graph.names)
    is_wrong = _contradicted(graph.names, launches[position], sites)
    if not lost:
        is_close = is_wrong.mean() <= (0 if graph.is_ordered else MAX_SWAPPED_SHARE)
        return np.where(is_wrong, ABSENT, position) if is_close else None
    # The kernels were lost before the first contradiction from the start, and after the last one from the end.
    latest = position[is_wrong].min(initial=len(position))
    earliest = position[_contradicted(graph.names, launches[lost:], sites)].max(initial=-1) + 1
    if not 0 <= latest - earliest <= len(position) / 2:
        return None
    return np.select([position < earliest, position >= latest], [position, position + lost], ABSENT)


def _contradicted(names: Ints, launches: Ints, sites: Sites) -> Mask:
    strings, operators = sites.strings, sites.operator[launches]
    first, each = distinct(names, operators)
    return np.array([_cannot_launch(strings[operators[node]], strings[names[node]]) for node in first])[each]


@lru_cache(maxsize=1 << 14)
def _cannot_launch(operator: str, kernel: str) -> bool:
    """Return whether the names show that this operator is not the one that launches this kernel."""
    if INDUCTOR_KERNEL.match(operator):
        return operator != kernel
    if INDUCTOR_KERNEL.match(kernel):
        return operator.startswith("aten::")
    kind = kernel_kind(kernel)
    if is_linear(operator) and operator.startswith("aten::"):
        return kind not in ("matmul", "other") and "copy" not in kernel  # it may copy its bias into its result
    return kind in MATRIX_KINDS and is_streaming(operator)

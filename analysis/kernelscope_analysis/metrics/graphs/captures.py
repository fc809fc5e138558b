"""Join the launches that were made while a graph was captured to the kernels that it replays."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from kernelscope_analysis.calls import CAPTURE, GRAPH_LAUNCH, LAUNCH
from kernelscope_analysis.kinds import INDUCTOR_KERNEL, kernel_kind
from kernelscope_analysis.metrics.attribution import Sites
from kernelscope_analysis.metrics.graphs.launches import ReplayedGraph
from kernelscope_analysis.metrics.graphs.pairing import Pairs
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.operators import is_streaming
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.operators.resizing import is_linear, recorded_tokens
from kernelscope_analysis.profile import ABSENT, Calls, Ints, Mask, Profile, Ranges

MAX_LOST_SHARE = 0.01  # of a launch's kernels, which the profiler may have dropped
MAX_SWAPPED_SHARE = 0.25  # of the kernels of a graph with parallel branches, which may have run out of order
MAX_PADDING = 2  # engines capture at least every power of two

_SIZE = re.compile(r"capture_(\d{1,9})_")

HostTable = TypeVar("HostTable", Calls, Ranges)


@dataclass(eq=False)
class Capture:
    launches: Ints  # as Pairs numbers them
    end_ns: int  # ABSENT where it is in a trace of its own


def with_capture_traces(profile: Profile) -> Profile:
    """Return the profile with its capture traces' host events appended: later, and on threads of their own."""
    for trace in profile.captures:
        codes = np.array([*profile.strings.codes(trace.strings.texts), ABSENT])
        tables = (profile.calls, profile.ranges)
        offsets = {
            "start_ns": max(table.end_ns.max(initial=0) for table in tables) + 1,
            "thread": max(table.thread.max(initial=0) for table in tables) + 1,
            "sequence": profile.ranges.sequence.max(initial=0) + 1,
        }
        calls = Calls.concatenate([profile.calls, _moved(trace.calls, codes, offsets)])
        ranges = Ranges.concatenate([profile.ranges, _moved(trace.ranges, codes, offsets)])
        profile = replace(profile, calls=calls, ranges=ranges)
    return profile


def _moved(table: HostTable, codes: Ints, offsets: dict[str, int]) -> HostTable:
    columns = table.columns()
    texts = {name: codes[columns[name]] for name in table.TEXT}
    numbers = {name: column.astype(np.int64) for name, column in columns.items() if name in offsets}
    return table.replace(
        **texts, **{name: np.where(each == ABSENT, ABSENT, each + offsets[name]) for name, each in numbers.items()}
    )


def find_captures(profile: Profile, own_calls: int, first_index: int) -> tuple[Ints, list[Capture]]:
    """Return the calls that launch a kernel during a capture, and the captures, which number them from an index."""
    calls, strings = profile.calls, profile.strings
    marks = np.flatnonzero(where_text(strings, calls.name, CAPTURE.search))
    if not len(marks):
        return marks, []
    marks = marks[np.argsort(calls.start_ns[marks], kind="stable")]
    is_launch = where_text(strings, calls.name, lambda name: LAUNCH.search(name) and not GRAPH_LAUNCH.search(name))
    is_launch[profile.gpu.call[profile.gpu.call != ABSENT]] = False  # these ran at once, in another stream
    # The runtime launches through the driver, and a trace may hold both calls.
    nest = Nest(Ranges(start_ns=calls.start_ns, duration_ns=calls.duration_ns, thread=calls.thread), is_launch)
    rows = nest.rows[nest.parent == ABSENT].astype(np.int64)
    rows = rows[np.argsort(calls.start_ns[rows], kind="stable")]
    positions, is_begin = np.searchsorted(calls.start_ns[rows], calls.start_ns[marks]), _begins(profile, marks)
    captures = [
        Capture(
            first_index + np.arange(*positions[at : at + 2]), int(calls.start_ns[end]) if end < own_calls else ABSENT
        )
        for at, end in enumerate(marks[1:])
        if is_begin[at] and not is_begin[at + 1] and positions[at] < positions[at + 1]
    ]
    return rows, captures


def _begins(profile: Profile, marks: Ints) -> Mask:
    return where_text(profile.strings, profile.calls.name[marks], lambda name: "Begin" in name)


def join_captures(graphs: list[ReplayedGraph], captures: list[Capture], pairs: Pairs) -> list[ReplayedGraph]:
    """Pair each graph with the captures that fit it, and return the graphs that none fits."""
    has_operator = pairs.launches.operator != ABSENT
    sizes = {
        capture: _captured_tokens(capture, pairs.launches)
        for capture in captures
        if has_operator[capture.launches].any()
    }
    fitting = {graph: fits for graph in graphs if (fits := _fitting(graph, sizes, pairs.launches))}
    replayed_as = defaultdict(list)
    for graph, fits in fitting.items():
        replayed_as[tuple(fits), len(graph.names)].append(graph)
    for graph, fits in fitting.items():
        is_same_size = not graph.tokens or all(_holds(sizes[capture], graph.tokens) for capture in fits)
        # Graphs of several sizes fit the capture of one. It is at most that of the one with the most tokens.
        rivals = [other for other in replayed_as[tuple(fits), len(graph.names)] if _differ(graph, other)]
        is_same_size &= all(other.tokens < graph.tokens for other in rivals) or len(rivals) < len(fits)
        pairs.add(graph, np.stack(list(fits.values())), is_same_size, is_inferred=not graph.is_ordered)
    return [graph for graph in graphs if graph not in fitting]


def _differ(one: ReplayedGraph, other: ReplayedGraph) -> bool:
    return not np.array_equal(np.sort(one.configs), np.sort(other.configs))


def _holds(size: int | None, tokens: int) -> bool:
    return size is None or tokens <= size < MAX_PADDING * tokens


def _captured_tokens(capture: Capture, sites: Sites) -> int | None:
    """Return the number of tokens that the engine's range names, or else that most linear layers were called with."""
    strings, launches = sites.strings, capture.launches
    if named := _SIZE.match(strings[sites.annotation[launches[0]]]):
        return int(named[1])
    calls = zip(sites.operator[launches].tolist(), sites.inputs[launches].tolist(), strict=True)
    counts = Counter(recorded_tokens(strings[operator], strings[inputs]) for operator, inputs in calls)
    return next((tokens for tokens, _ in counts.most_common() if tokens), None)


def _fitting(graph: ReplayedGraph, sizes: dict[Capture, int | None], sites: Sites) -> dict[Capture, Ints]:
    """Return the captures that the graph may be, with each node's launch. An engine pads to the next captured size."""
    earlier = [capture for capture in sizes if capture.end_ns < graph.first_ns]
    for group in _by_preference(earlier, sizes, graph.tokens):
        if fits := {each: nodes for each in group if (nodes := _aligned(graph, each.launches, sites)) is not None}:
            whole = {each: nodes for each, nodes in fits.items() if len(each.launches) == len(nodes)}
            return whole or fits
    return {}


def _by_preference(captures: list[Capture], sizes: dict[Capture, int | None], tokens: int) -> list[list[Capture]]:
    holding = defaultdict(list)
    for capture in captures:
        if tokens and (sizes[capture] or 0) >= tokens:
            holding[sizes[capture] or 0].append(capture)
    return [*(holding[size] for size in sorted(holding)), captures]


def _aligned(graph: ReplayedGraph, launches: Ints, sites: Sites) -> Ints | None:
    """Return each node's launch, by position. One run of kernels may be lost, and those around it stay unpaired."""
    nodes, lost = len(graph.names), len(launches) - len(graph.names)
    if not 0 <= lost <= MAX_LOST_SHARE * len(launches):
        return None
    from_start, from_end = launches[:nodes], launches[lost:]
    is_wrong = _contradicted(graph.names, from_start, sites)
    if not graph.is_ordered and not lost and is_wrong.mean() <= MAX_SWAPPED_SHARE:
        return np.where(is_wrong, ABSENT, launches)
    if not lost:
        return None if is_wrong.any() else launches
    # The kernels were lost before the first contradiction from the start, and after the last one from the end.
    position = np.arange(nodes)
    latest = position[is_wrong].min(initial=nodes)
    earliest = position[_contradicted(graph.names, from_end, sites)].max(initial=-1) + 1
    if earliest > latest or latest - earliest > nodes / 2:
        return None
    return np.select([position < earliest, position >= latest], [from_start, from_end], ABSENT)


def _contradicted(names: Ints, launches: Ints, sites: Sites) -> Mask:
    strings, operators = sites.strings, sites.operator[launches]
    first, each = distinct(names, operators)
    return np.array([cannot_launch(strings[operators[node]], strings[names[node]]) for node in first])[each]


@lru_cache(maxsize=1 << 14)
def cannot_launch(operator: str, kernel: str) -> bool:
    """Return whether the names show that this operator is not the one that launches this kernel."""
    if INDUCTOR_KERNEL.match(operator):
        return operator != kernel
    if INDUCTOR_KERNEL.match(kernel):
        return operator.startswith("aten::")
    kind = kernel_kind(kernel)
    if is_linear(operator) and operator.startswith("aten::"):
        return kind not in ("matmul", "other") and "copy" not in kernel  # it may copy its bias into its result
    return kind in MATRIX_KINDS and is_streaming(operator)

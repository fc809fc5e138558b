"""Split the memory in use by category, module and source line, at the peak and over time."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from kernelscope_analysis.memory.categories import Category
from kernelscope_analysis.memory.history import Phase, bytes_in_use
from kernelscope_analysis.memory.usage import Usage
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import ABSENT, Ints
from kernelscope_analysis.report.memory import MAX_ROWS, LiveTensor, MemorySeries, MemoryShare

CHART_STRETCHES = 300


def by_category(usage: Usage) -> list[MemoryShare]:
    return _shares(usage, lambda row: Category(usage.category[row]).label)


def by_module(usage: Usage) -> list[MemoryShare]:
    return _by_place(usage, lambda row: _module(usage, row))


def by_source(usage: Usage) -> list[MemoryShare]:
    return _by_place(usage, lambda row: usage.history.sites[usage.history.allocations.site[row]].source)


def largest(usage: Usage) -> list[LiveTensor]:
    """Return the largest tensors. Those of one size from one site, as in each layer, are listed once."""
    history, table = usage.history, usage.history.allocations
    # Memory that a trace does not list has no address, and is no one tensor.
    rows = np.flatnonzero(history.live_at(usage.peak_event) & (table.address != ABSENT))
    own_label = np.where(np.isin(np.arange(len(table)), list(history.labels)), table.address, 0)
    alike = sorted(
        groups(rows, table.bytes, table.site, usage.category, own_label), key=lambda same: -table.bytes[same[0]]
    )

    def describe(row: int, count: int) -> LiveTensor:
        site, category = history.sites[table.site[row]], Category(usage.category[row])
        return LiveTensor(
            bytes=int(table.bytes[row]),
            count=count,
            key=category.key,
            label=category.label,
            name=history.labels[row].name if row in history.labels else site.name,
            module=_module(usage, row),
            source=site.source,
        )

    return [describe(int(same[0]), len(same)) for same in alike[:MAX_ROWS]]


def chart_events(usage: Usage) -> Ints:
    """Return the peak, and the events with the most and the least memory in each stretch of the history."""
    allocated = usage.history.allocated
    edges = np.unique(np.linspace(0, len(allocated), CHART_STRETCHES + 1).astype(int))
    extremes = [start + pick(allocated[start:end]) for start, end in pairwise(edges) for pick in (np.argmin, np.argmax)]
    return np.unique([*extremes, usage.peak_event, len(allocated) - 1])


def series(usage: Usage, events: Ints) -> list[MemorySeries]:
    table = usage.history.allocations
    start, end = np.searchsorted(events, table.start), np.searchsorted(events, table.end)
    held = {each: bytes_in_use(start, end, table.bytes * (usage.category == each), len(events)) for each in Category}
    return [
        MemorySeries(key=each.key, label=each.label, bytes=sizes.tolist())
        for each, sizes in held.items()
        if sizes.any()
    ]


def _module(usage: Usage, row: int) -> str | None:
    label = usage.history.labels.get(row)
    return label.module if label else usage.history.sites[usage.history.allocations.site[row]].module


def _by_place(usage: Usage, place: Callable[[int], str | None]) -> list[MemoryShare]:
    """Return the largest places, or none if the input names none. What has no place is listed by its kind."""
    history = usage.history
    if not any(map(place, np.flatnonzero(history.live_at(usage.peak_event)).tolist())):
        return []

    def label(row: int) -> str:
        is_backward = history.sites[history.allocations.site[row]].phase == Phase.BACKWARD
        return place(row) or f"({'Backward pass' if is_backward else Category(usage.category[row]).label})"

    return _shares(usage, label)[:MAX_ROWS]


def _shares(usage: Usage, label: Callable[[int], str]) -> list[MemoryShare]:
    table, held, counts = usage.history.allocations, defaultdict[str, Counter[int]](Counter), Counter[str]()
    for row in np.flatnonzero(usage.history.live_at(usage.peak_event) & (table.bytes > 0)).tolist():
        held[name := label(row)][usage.category[row]] += int(table.bytes[row])
        counts[name] += 1
    shares = [
        MemoryShare(
            key=Category(kinds.most_common(1)[0][0]).key,
            label=name,
            bytes=kinds.total(),
            share=kinds.total() / max(usage.peak_bytes, 1),
            allocations=counts[name],
        )
        for name, kinds in held.items()
    ]
    return sorted(shares, key=lambda share: -share.bytes)

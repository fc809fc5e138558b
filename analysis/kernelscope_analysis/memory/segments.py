"""Find the free memory that the allocator can neither use for a large tensor nor give back to the driver."""

import numpy as np

from kernelscope_analysis.memory.usage import Usage
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.report.memory import PinnedSegment
from kernelscope_analysis.snapshot import Action, Snapshot


def partly_used(usage: Usage, event: int) -> list[PinnedSegment]:
    """Return the segments that hold both live blocks and free ones after that event, the most free first."""
    if not usage.snapshot or usage.snapshot.is_expandable:  # whose free pages can be given back one by one
        return []
    sizes, table = _segments_after(usage.snapshot, event), usage.history.allocations
    starts = np.array(sorted(sizes), np.int64)
    segment = np.searchsorted(starts, table.address, side="right") - 1
    found = [
        PinnedSegment(
            bytes=sizes[int(starts[segment[rows[0]]])],
            used_bytes=int(table.bytes[rows].sum()),
            blocks=len(rows),
            source=usage.history.sites[table.site[rows[table.bytes[rows].argmax()]]].source,
        )
        for rows in groups(np.flatnonzero(usage.history.live_at(event) & (segment >= 0)), segment)
    ]
    return sorted((each for each in found if each.free_bytes > 0), key=lambda each: -each.free_bytes)


def _segments_after(snapshot: Snapshot, event: int) -> dict[int, int]:
    events = snapshot.events
    sizes = dict(zip(snapshot.segments.address.tolist(), snapshot.segments.bytes.tolist(), strict=True))
    later = np.flatnonzero(np.isin(events.action, (Action.RESERVE, Action.RELEASE)))
    for row in later[later > event][::-1].tolist():
        if events.action[row] == Action.RESERVE:
            sizes.pop(int(events.address[row]), None)
        else:
            sizes[int(events.address[row])] = int(events.bytes[row])
    return sizes

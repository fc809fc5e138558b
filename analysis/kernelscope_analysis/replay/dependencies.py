"""Infer what each launch and each wait depended on. Traces record calls, but not the events that they name."""

from bisect import bisect_right, insort
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec import Struct

from kernelscope_analysis.calls import SYNC
from kernelscope_analysis.metrics.attribution import place_of_calls
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, INLINE_WAIT, Direction, Work
from kernelscope_analysis.replay.graph import NONE
from kernelscope_analysis.replay.host import MAX_DISPATCH_NS

MAX_GAP_NS = 4_000  # between kernels that were queued back to back; 1 to 3 µs in the recordings
HANDOVER_NS = 25_000  # work that starts this soon after another stream's has ended was waiting for it
LOOK_BACK = 128  # kernels of one stream, past which an earlier one elsewhere no longer matters
STAGED_AT_ONCE_BYTES = 64 * 1024  # CUDA returns from a smaller pageable upload without waiting


class GraphRow(Struct, gc=False):
    work: int
    call: int
    stream: int
    called: int  # when the host reached the row
    resumed: int  # when it went on
    after: int = NONE
    start: int = 0
    end: int = 0
    ahead: int | None = None  # when the work that it follows had ended


def trace_rows(timeline: Timeline, first: int, last: int) -> list[GraphRow]:
    """Return rows for the timeline's work from `first` up to `last`, and for the host's waits among it."""
    return _Tracer(timeline, first, last).rows


class _Tracer:
    def __init__(self, timeline: Timeline, first: int, last: int) -> None:
        self.rows: list[GraphRow] = []
        self._timeline, self._calls = timeline, timeline.profile.calls
        self._by_end: list[tuple[int, int]] = []  # each launch's end and index
        self._latest: dict[int, GraphRow] = {}  # by stream, as are the next two
        self._unawaited: dict[int, int] = {}
        self._followed: dict[int, int] = {}
        self._stream_of_thread: dict[int, int] = {}
        issued, calls = timeline.issued_ns, self._calls
        is_stream_wait = where_text(timeline.strings, calls.name, lambda name: "StreamWaitEvent" in name)
        self._stream_waits = np.sort(calls.start_ns[is_stream_wait]).tolist()

        syncs = np.flatnonzero(where_text(timeline.strings, calls.name, SYNC.search))
        syncs = syncs[np.argsort(calls.start_ns[syncs], kind="stable")]
        # A wait holds up the program only if no other thread launches kernels meanwhile.
        position = np.searchsorted(issued, calls.start_ns[syncs], side="right")
        kernels_before = np.r_[0, np.cumsum(timeline.is_kernel)]
        holds_up = kernels_before[np.searchsorted(issued, calls.end_ns[syncs])] <= kernels_before[position]
        holds_up &= (first < position) & (position < last)
        pending = list(zip(position[holds_up].tolist(), syncs[holds_up].tolist(), strict=True))[::-1]
        gpu = timeline.gpu.take(slice(first, last))
        times = (issued[first:last], gpu.start_ns, gpu.end_ns)
        columns = (gpu.call, gpu.stream.clip(min=0), *times, place_of_calls(timeline.profile, gpu.call)[0])
        launches = zip(*(column.tolist() for column in (*columns, gpu.work == Work.COPY)), strict=True)
        for work, (call, stream, called, start, end, thread, is_copy) in enumerate(launches, first):
            while pending and pending[-1][0] == work:
                self._add_sync(pending.pop()[1])
            self._add_launch(GraphRow(work, call, stream, called, called, NONE, start, end), thread, is_copy)

    def _add_launch(self, row: GraphRow, thread: int, is_copy: bool) -> None:
        call, stream = row.call, row.stream
        previous, self._latest[stream] = self._latest.get(stream), row
        row.ahead = previous.end if previous else None
        if len(self._latest) > 1:
            self._follow_other_stream(row, previous)
        insort(self._by_end, (row.end, len(self.rows)))
        self._unawaited[stream] = len(self.rows)
        self.rows.append(row)
        if call != ABSENT:
            self._stream_of_thread[thread] = stream
            if is_copy and self._copy_blocks(row):
                self._add_wait(call, len(self.rows) - 1)
                # Before the copy can start on an idle GPU, the call is preparing it, and not yet waiting.
                self.rows[-1].called += max(row.start - max(row.called, row.ahead or 0) - MAX_DISPATCH_NS, 0)

    def _follow_other_stream(self, row: GraphRow, previous: GraphRow | None) -> None:
        """Make the row follow another stream's latest work, if the host asked for a wait or the timing shows one."""
        waits_before = bisect_right(self._stream_waits, previous.called if previous else 0)
        was_asked = bisect_right(self._stream_waits, row.called) != waits_before
        was_late = row.start - max(row.called + HANDOVER_NS, row.ahead or 0) > MAX_GAP_NS
        if not (was_asked or was_late or self.rows[-1].call == row.call or row.call == ABSENT):
            return
        other = next((index for index in self._ended_by(row.start) if self.rows[index].stream != row.stream), None)
        if other is None or other == self._followed.get(row.stream):
            return
        end = self.rows[other].end
        was_asked |= self.rows[other].call == row.call
        if was_asked or (was_late and row.start - end < HANDOVER_NS and end > (row.ahead or 0)):
            self._followed[row.stream] = row.after = other
            row.ahead = max(end, row.ahead or 0)

    def _ended_by(self, moment: int) -> Iterator[int]:
        """Yield the most recent work that had ended, latest first."""
        position = bisect_right(self._by_end, (moment, len(self.rows)))
        return (self._by_end[at][1] for at in range(position - 1, max(position - LOOK_BACK, 0) - 1, -1))

    def _copy_blocks(self, row: GraphRow) -> bool:
        gpu, work = self._timeline.gpu, row.work
        direction = int(gpu.direction[work])
        returned = int(self._calls.start_ns[row.call] + self._calls.duration_ns[row.call])
        if returned < row.start or direction not in (Direction.TO_DEVICE, Direction.TO_HOST):
            return False
        if "Async" not in self._timeline.strings[self._calls.name[row.call]]:
            return True
        is_staged = direction == Direction.TO_DEVICE and gpu.bytes[work] <= STAGED_AT_ONCE_BYTES
        return bool(gpu.pageable[work] == 1 and not is_staged)

    def _add_sync(self, call: int) -> None:
        name = self._timeline.strings[self._calls.name[call]]
        called = int(self._calls.start_ns[call])
        returned = called + int(self._calls.duration_ns[call])
        if "Event" in name or name == INLINE_WAIT:
            # The event is unknown, unless the call visibly waited for something.
            for target in islice(self._ended_by(returned), 1):
                if self.rows[target].end > called:
                    self._add_wait(call, target)
            return
        current = self._stream_of_thread.get(int(self._calls.thread[call]))
        for target in sorted(self._unawaited.values(), key=lambda index: self.rows[index].end):
            last = self.rows[target]
            is_meant = "Stream" not in name or last.stream == current or last.end > called
            if is_meant and last.end <= returned + MAX_DISPATCH_NS:
                self._add_wait(call, self._unawaited.pop(last.stream))

    def _add_wait(self, call: int, target: int) -> None:
        called = int(self._calls.start_ns[call])
        # What a call does long after the work has ended is host work, which stays if the wait goes.
        returned = called + int(self._calls.duration_ns[call])
        returned = min(returned, max(called, self.rows[target].end) + MAX_DISPATCH_NS)
        if self.rows[-1].work == ABSENT and self.rows[-1].call == call:
            self.rows[-1].resumed = called = max(self.rows[-1].called, self.rows[-1].ahead or 0)
        self.rows.append(GraphRow(ABSENT, call, ABSENT, called, returned, after=target, ahead=self.rows[target].end))

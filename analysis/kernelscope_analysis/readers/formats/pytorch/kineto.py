"""Read PyTorch (Kineto) traces, from 2021 on, of any device.

Reads GPU work, runtime and driver calls, operators, annotations, Python frames and memory events. Flow events
and the annotations that are repeated on GPU rows add nothing to those, and are skipped.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from typing import Any, TypeVar

import msgspec
import numpy as np

from kernelscope_analysis.profile import (
    ABSENT,
    Calls,
    GpuWork,
    Ints,
    MemorySamples,
    Profile,
    RangeKind,
    Ranges,
    Work,
)
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.pytorch import (
    kineto_collectives,
    kineto_counters,
    kineto_header,
    kineto_merged,
    kineto_platforms,
)
from kernelscope_analysis.readers.formats.pytorch.kineto_schema import (
    NO_SIZE,
    NULL,
    DistributedArgs,
    DistributedEvent,
    KinetoEvent,
)
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.columns import (
    Memo,
    TableBuilder,
    api_name,
    finish_timeline,
    floats,
    graph_nodes,
    integers,
    nanoseconds,
    without_times,
)
from kernelscope_analysis.readers.parsing.json_stream import EventStream
from kernelscope_analysis.readers.parsing.markers import pytorch_range_kinds

FORMAT = "PyTorch trace"

_WORK = {
    "kernel": Work.KERNEL,
    "gpu_memcpy": Work.COPY,
    "memcpy": Work.COPY,
    "gpu_memset": Work.MEMSET,
    "memset": Work.MEMSET,
}
_RANGES = {
    "cpu_op": RangeKind.OPERATOR,
    "operator": RangeKind.OPERATOR,
    "user_annotation": RangeKind.ANNOTATION,
    "python_function": RangeKind.FRAME,
    "overhead": RangeKind.OVERHEAD,
}
_EXACT_FLOAT_US = 8e12  # a little under 2**43, past which a float loses nanoseconds
_MAX_TIMESTAMP_US = 9 * 10**15  # the most that fits in 64 bits of nanoseconds
_MAX_DURATION_US = 10**12

_LAUNCH = ("device", "stream", "grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")

Times = dict[str, Ints]
Value = TypeVar("Value")


def recognises(source: Source) -> bool:
    marks = rb'"(traceEvents|deviceProperties|baseTimeNanoseconds)"\s*:|"ph"\s*:\s*"X"'
    return source.is_json and re.search(marks, source.head) is not None


def read(source: Source) -> list[Profile]:
    if kineto_merged.is_merged(source):
        return _read(source, kineto_merged.MergedEvent)
    return _read(source, DistributedEvent if b'"distributedInfo"' in source.head else KinetoEvent)


def _read(source: Source, event: Any) -> list[Profile]:
    stamps = re.findall(rb'"ts"\s*:\s*(\d{1,20})', source.head)[:1000]
    on_epoch_clock = any(int(stamp) > _EXACT_FLOAT_US for stamp in stamps)
    is_merged = event is kineto_merged.MergedEvent
    stream: EventStream[Any] = EventStream(source, event[Decimal if on_epoch_clock else float])
    by_rank: dict[kineto_merged.Label, _Tables] = defaultdict(
        lambda: _Tables(Profile(format=FORMAT, source=source.name))
    )
    for events in stream:
        if event is KinetoEvent and [e for e in events if e.args.collective]:
            return _read(source, DistributedEvent)
        for label, own in (kineto_merged.by_label(events) if is_merged else {0: events}).items():
            by_rank[label].add(own)
            kineto_merged.check_count(len(by_rank), source)
    profiles = [tables.finish() for tables in list(by_rank.values()) or [by_rank[0]]]
    profiles[0].warnings += stream.warnings
    if any(tables.has_counters for tables in by_rank.values()):
        profiles[0].counters = kineto_counters.read(source)
    vendor = kineto_platforms.vendor_of(sum((tables.calls_by_category for tables in by_rank.values()), Counter()))
    for profile, rank in zip(profiles, kineto_merged.ranks_of(list(by_rank)), strict=True):
        kineto_header.describe(profile, stream.header, vendor)
        profile.rank = rank if is_merged else profile.rank
    return profiles


class _Tables:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.gpu, self.calls = TableBuilder(GpuWork), TableBuilder(Calls)
        self.ranges, self.memory = TableBuilder(Ranges), TableBuilder(MemorySamples)
        self.collectives = kineto_collectives.Records(profile)
        self.call_ids: list[Ints] = [np.zeros(0, np.int64)]
        self.calls_by_category = Counter[str]()
        self.without_times = 0
        self.has_counters = False
        strings, threads = profile.strings, dict[str, int]()
        self.text = Memo(lambda text: strings.code(text) if text else ABSENT)
        self.name = Memo(strings.code)
        self.call_name = Memo(lambda name: strings.code(api_name(name)))
        self.thread = Memo(lambda tid: threads.setdefault(str(tid), len(threads)))
        self.inputs = Memo(lambda raw: self.text["" if raw[:4] == b"null" else f"[{raw.decode(errors='replace')}]"])
        self.launch = Memo(_launch)
        self.kind_of_copy = Memo(kineto_platforms.kind_of_copy)

    def add(self, events: Sequence[KinetoEvent]) -> None:
        by_category = defaultdict(list)
        for event in events:
            if event.ph == "X":
                by_category[event.cat].append(event)
            elif event.name == "[memory]":
                by_category["[memory]"].append(event)
        for event in by_category.pop(kineto_platforms.MTIA_WORK, ()):
            by_category[kineto_platforms.mtia_category(event)].append(event)
            self.calls_by_category["mtia_runtime"] += 1
        for spelling, group in by_category.items():
            category = spelling.lower()
            if category in _WORK:
                self._add_work(*self._timed(group), _WORK[category])
            elif kineto_platforms.is_call(category):
                self.calls_by_category[category] += len(group)
                self._add_calls(*self._timed(group, on_host=True))
            elif category in _RANGES:
                self._add_ranges(*self._timed(group, on_host=True), _RANGES[category])
            elif category == "[memory]":
                self._add_memory(group)
            elif category == kineto_counters.CATEGORY:
                self.has_counters = True

    def _timed(self, events: list[Any], on_host: bool = False) -> tuple[list[KinetoEvent], Times]:
        """Return the events that have valid times, and those times."""
        stamps = [e.ts for e in events]
        starts, lengths = floats(stamps), floats([e.dur for e in events])
        sound = (starts >= 0) & (starts < _MAX_TIMESTAMP_US) & (lengths >= 0) & (lengths < _MAX_DURATION_US)
        if on_host:
            sound &= starts + lengths > 0  # a lost time is written as zeros; GPU work with one still counts
        if not sound.all():
            self.without_times += int((~sound).sum())
            return self._timed(list(compress(events, sound)))
        is_exact = stamps and isinstance(stamps[0], Decimal)
        return events, {"start_ns": nanoseconds(stamps if is_exact else starts), "duration_ns": nanoseconds(lengths)}

    def _add_work(self, events: list[KinetoEvent], times: Times, work: Work) -> None:
        args, name, launch, join = [e.args for e in events], self.name, self.launch, b"\0".join
        launches = b"".join([launch[join((a.device, a.stream, a.grid, a.block))] for a in args])
        columns: dict[str, Any] = dict(
            zip(_LAUNCH, np.frombuffer(launches, np.int64).reshape(-1, len(_LAUNCH)).T, strict=True)
        )
        if (columns["stream"] == ABSENT).all():  # other devices have queues, and a row of the trace for each
            columns["stream"] = integers([whole_number(e.tid) for e in events])
        if work == Work.COPY:
            kineto_platforms.describe_copies(events)
            args = [e.args for e in events]
            kinds = np.array([self.kind_of_copy[e.name] for e in events]).reshape(-1, 2)
            columns |= {"direction": kinds[:, 0], "pageable": kinds[:, 1]}
        columns["bytes"] = integers([a.bytes for a in args])
        if args and isinstance(args[0], DistributedArgs):
            columns |= self.collectives.add_kernels(events, times, columns["bytes"])
        self.gpu.add(
            start_ns=np.where(times["start_ns"] == 0, ABSENT, times["start_ns"]),
            duration_ns=times["duration_ns"],
            name=integers([name[e.name or "unnamed kernel"] for e in events]),
            work=work,
            call=integers([a.correlation for a in args]),
            graph_node=graph_nodes(integers([a.graph_node for a in args])),
            registers=integers([a.registers for a in args]),
            shared_bytes=integers([a.shared_bytes for a in args]),
            **columns,
        )

    def _add_calls(self, events: list[KinetoEvent], times: Times) -> None:
        name, thread = self.call_name, self.thread
        self.call_ids.append(integers([e.args.correlation for e in events]))
        self.calls.add(
            name=integers([name[e.name] for e in events]), thread=integers([thread[e.tid] for e in events]), **times
        )

    def _add_ranges(self, events: list[KinetoEvent], times: Times, kind: RangeKind) -> None:
        args, name, thread, inputs, join = [e.args for e in events], self.name, self.thread, self.inputs, b",".join
        shapes = [inputs[join((a.old_dims if a.dims is NULL else a.dims, a.types, a.strides, a.values))] for a in args]
        stacks = [a.stack for a in args]
        self.ranges.add(
            name=integers([name[e.name] for e in events]),
            thread=integers([thread[e.tid] for e in events]),
            kind=kind,
            inputs=integers(shapes),
            sequence=integers([a.sequence for a in args]),
            stack=integers([self.text[stack] for stack in stacks]) if any(stacks) else ABSENT,
            **times,
        )
        if kineto_collectives.RECORD in name:
            self.collectives.add(events, times)

    def _add_memory(self, events: list[Any]) -> None:
        on_gpu = [e for e in events if e.args.device_type == 1 and e.args.allocated >= 0 and _is_time(e.ts)]
        self.memory.add(
            time_ns=nanoseconds([e.ts for e in on_gpu]),
            device=[e.args.device_id for e in on_gpu],
            allocated_bytes=[e.args.allocated for e in on_gpu],
            reserved_bytes=[e.args.reserved for e in on_gpu],
            address=[e.args.address for e in on_gpu],
            change_bytes=[e.args.change for e in on_gpu],
            thread=[self.thread[e.tid] for e in on_gpu],
        )

    def finish(self) -> Profile:
        profile = self.profile
        profile.gpu, profile.calls = self.gpu.build(), self.calls.build()
        profile.ranges, profile.memory = self.ranges.build(), self.memory.build()
        profile.ranges.kind = pytorch_range_kinds(profile.ranges, profile.strings)
        if self.without_times:
            profile.warnings.append(without_times(self.without_times, profile.source))
        call_ids = np.concatenate(self.call_ids)
        profile.collectives = self.collectives.finish(call_ids)
        return finish_timeline(profile, call_ids)


def _is_time(microseconds: Any) -> bool:
    return microseconds is not None and microseconds == microseconds and 0 <= microseconds < _MAX_TIMESTAMP_US


def _launch(raw: bytes) -> bytes:
    """Return the columns of `_LAUNCH`, packed."""
    device, stream, *sizes = raw.split(b"\0")
    grid, block = (_parse(size, tuple[int, int, int], NO_SIZE) for size in sizes)
    return integers([max(_parse(device, int, 0), 0), _parse(stream, int, ABSENT), *grid, *block]).tobytes()


def _parse(raw: bytes, kind: Any, default: Value) -> Value:
    try:
        value = msgspec.json.decode(raw, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return default
    return value if np.all(np.abs(np.array(value, object)) < 2**62) else default  # int64 has no abs(-2**63)

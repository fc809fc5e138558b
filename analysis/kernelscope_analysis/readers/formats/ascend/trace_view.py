"""Read `trace_view.json` of `torch_npu`, and the trace of msprof, which is the same without PyTorch's events.

An operator puts its task into a queue, from which a second thread launches it. The call that counts as the launch is
the first of those two, since it lies in the operator. A flow leads from there to the task on the NPU.
"""

import re
from collections import defaultdict
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct, field

from kernelscope_analysis.profile import ABSENT, Calls, Device, GpuWork, Ints, Profile, RangeKind, Ranges, Work
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.ascend import tasks
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.columns import MAX_DURATION_NS, Memo, TableBuilder, finish_timeline
from kernelscope_analysis.readers.parsing.json_stream import EventStream
from kernelscope_analysis.readers.parsing.markers import in_operators, pytorch_range_kinds
from kernelscope_analysis.readers.parsing.operators import (
    Operator,
    OperatorRows,
    Shape,
    inputs_text,
    kind_of_type,
    size_of,
)

FORMAT = "Ascend trace"

_MARKS = (b'"Ascend Hardware"', b'"async_npu"', b'"AscendCL@')
# In a large trace those come late. Its first events are PyTorch's, with their keys in an order of its own.
_START = re.compile(rb'\s*\[\s*\{[^{]*"dur":\s*[\d.]+,\s*"cat":\s*"(cpu_op|python_function)"')
_RANGES = {"cpu_op": RangeKind.OPERATOR, "python_function": RangeKind.FRAME, "dequeue": RangeKind.INTERNAL}
_FLOWS = ("async_npu", "HostToDevice")  # from the operator, and from the call that launches; the better one first
_LAUNCHES = ("Enqueue", "Node@launch")
_CALL = re.compile(r"AscendCL@(aclrt(?:Synchronize|Memcpy|Malloc|Free)\w*|aclmdlRI\w+)")


class _Args(Struct, frozen=True, gc=False):
    task_type: Any = field(name="Task Type", default=None)
    level: Any = None  # of the host's calls
    dims: Any = field(name="Input Dims", default="")
    types: Any = field(name="Input type", default="")
    sequence: Any = field(name="Sequence number", default=ABSENT)
    count: Any = None
    data_type: Any = ""
    group_size: Any = field(name="rank_size", default=None)


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    id: int | str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: Decimal | None = None  # microseconds since 1970, which a float cannot hold
    dur: float | None = None
    args: _Args = _Args()

    @property
    def start_ns(self) -> int:
        is_valid = self.ts is not None and self.ts.is_finite() and 0 <= self.ts < 4 * 10**15
        return round(self.ts * 1000) if self.ts is not None and is_valid else ABSENT

    @property
    def duration_ns(self) -> int:
        is_valid = self.dur is not None and 0 <= self.dur < MAX_DURATION_NS / 1000 and self.start_ns != ABSENT
        return round(self.dur * 1000) if self.dur is not None and is_valid else ABSENT


def recognises(source: Source) -> bool:
    return source.is_json and bool(_START.match(source.head) or any(mark in source.head for mark in _MARKS))


def read(source: Source) -> list[Profile]:
    tables, stream = _Tables(Profile(FORMAT, source.name)), EventStream(source, _Event)
    for events in stream:
        tables.add(events)
    tables.profile.warnings += stream.warnings
    return [tables.finish()]


def count_collectives_once(profile: Profile) -> None:
    """Leave out the tasks that carry out a collective which is listed itself."""
    gpu, is_whole = profile.gpu, profile.gpu.stream == ABSENT
    if (is_whole & (gpu.collective != ABSENT)).any():
        is_part = np.array([bool(tasks.PART_OF_COLLECTIVE.search(text)) for text in profile.strings.texts])[gpu.name]
        profile.gpu = gpu.take(is_whole | ~is_part)


class _Tables:
    def __init__(self, profile: Profile) -> None:
        self.profile, self._strings = profile, profile.strings
        self._gpu, self._calls, self._ranges = TableBuilder(GpuWork), TableBuilder(Calls), TableBuilder(Ranges)
        self._operators = OperatorRows()
        self._operator = Memo(lambda name: self._operators.row(Operator(kind=kind_of_type(_op_type(name)))))
        self._inputs = Memo(lambda texts: self._code(inputs_text(tasks.shapes(*texts))))
        self._thread: Memo[int] = Memo(lambda tid: len(self._thread))
        self._task: Memo[int] = Memo(lambda place: len(self._task) + 1)  # numbers each track and start on the NPU
        self._flow_starts: dict[tuple[str, int | str], tuple[int, int]] = {}  # their thread and time
        self._flow_ends: dict[tuple[str, int], int | str] = {}  # their ids, by task

    def add(self, events: list[_Event]) -> None:
        groups = defaultdict(list)
        for event in events:
            if event.ph == "X":
                groups[_group(event)].append(event)
            elif event.ph == "s" and event.cat in _FLOWS:
                self._flow_starts[event.cat, event.id] = self._thread[event.tid], event.start_ns
            elif event.ph == "f" and event.cat in _FLOWS:
                self._flow_ends[event.cat, self._task_of(event)] = event.id
        self._add_work(groups["work"])
        self._add_calls(groups["call"])
        self._add_ranges(groups["range"])

    def finish(self) -> Profile:
        profile = self.profile
        profile.gpu, profile.calls, profile.ranges = self._gpu.build(), self._calls.build(), self._ranges.build()
        profile.operators, profile.devices = self._operators.build(self._strings), {0: Device(vendor="huawei")}
        is_internal = (profile.ranges.kind == RangeKind.ANNOTATION) & in_operators(profile.ranges)
        profile.ranges.kind = np.where(is_internal, RangeKind.INTERNAL, profile.ranges.kind)
        profile.ranges.kind = pytorch_range_kinds(profile.ranges, self._strings)
        count_collectives_once(profile)
        is_launch = np.isin(profile.calls.name, self._strings.codes(_LAUNCHES))
        launches = self._launches(np.flatnonzero(is_launch))
        kept = ~is_launch | np.isin(np.arange(len(is_launch)), launches)
        profile.gpu.call, profile.calls = launches + 1, profile.calls.take(kept)
        return finish_timeline(profile, np.flatnonzero(kept) + 1)

    def _launches(self, candidates: Ints) -> Ints:
        """Return each task's launch: the first on its flow's thread, from the flow's start on."""
        gpu, calls = self.profile.gpu, self.profile.calls
        thread, time = np.array([*map(self._flow_start, gpu.call.tolist())], np.int64).reshape(-1, 2).T
        found = np.full(len(gpu), ABSENT)
        for own in np.unique(calls.thread[candidates]):
            rows = candidates[calls.thread[candidates] == own]
            rows = rows[np.argsort(calls.start_ns[rows], kind="stable")]
            found[thread == own] = np.append(rows, ABSENT)[np.searchsorted(calls.start_ns[rows], time[thread == own])]
        return found

    def _flow_start(self, task: int) -> tuple[int, int]:
        starts = (self._flow_starts.get((flow, self._flow_ends.get((flow, task), ""))) for flow in _FLOWS)
        return next(filter(None, starts), (ABSENT, ABSENT))

    def _add_work(self, events: list[_Event]) -> None:
        collectives = [tasks.collective_of(event.name) for event in events]
        names = [f"hcom_{kind}" if kind else e.name or "unnamed" for e, kind in zip(events, collectives, strict=True)]
        self._gpu.add(
            **_spans(events),
            name=self._strings.codes(names),
            work=[Work.COPY if tasks.COPY.search(str(e.args.task_type)) else Work.KERNEL for e in events],
            device=0,
            stream=[whole_number(event.tid) if event.args.task_type else ABSENT for event in events],
            call=[*map(self._task_of, events)],
            collective=[*map(self._code, collectives)],
            bytes=[*map(_collective_bytes, events)],
            group_size=[whole_number(event.args.group_size) for event in events],
            operator=[self._operator[name] for name in names],
        )

    def _add_calls(self, events: list[_Event]) -> None:
        names = ("Enqueue" if event.cat == "enqueue" else event.name.removeprefix("AscendCL@") for event in events)
        self._calls.add(**_spans(events), name=self._strings.codes(names), thread=[self._thread[e.tid] for e in events])

    def _add_ranges(self, events: list[_Event]) -> None:
        self._ranges.add(
            **_spans(events),
            name=self._strings.codes(event.name for event in events),
            thread=[self._thread[event.tid] for event in events],
            kind=[*map(_range_kind, events)],
            inputs=[self._inputs[str(event.args.dims), str(event.args.types)] for event in events],
            sequence=[whole_number(event.args.sequence) for event in events],
        )

    def _task_of(self, event: _Event) -> int:
        return self._task[event.pid, event.tid, event.start_ns]

    def _code(self, text: str) -> int:
        return self._strings.code(text) if text else ABSENT


def _group(event: _Event) -> str | None:
    if event.args.task_type is not None:
        task_type = str(event.args.task_type)
        return "work" if tasks.KERNEL.search(task_type) or tasks.COPY.search(task_type) else None
    if event.cat in _RANGES:
        return "range"
    if event.cat == "enqueue" or event.name in _LAUNCHES or _CALL.match(event.name):
        return "call"
    return "work" if tasks.collective_of(event.name) and event.args.level is None else None


def _range_kind(event: _Event) -> RangeKind:
    """Return a range's kind. The program's own ranges, and the NPU's operators, have the category of PyTorch's."""
    is_operator = re.search(r"::|Backward\d*$|^triton_", event.name) or whole_number(event.args.sequence) > 0
    return RangeKind.ANNOTATION if event.cat == "cpu_op" and not is_operator else _RANGES[event.cat]


def _spans(events: list[_Event]) -> dict[str, list[int]]:
    return {"start_ns": [event.start_ns for event in events], "duration_ns": [event.duration_ns for event in events]}


def _op_type(kernel: str) -> str:
    """Return the type in a name such as `aclnnMm_CastAiCore_Cast` or `trans_Cast_22`."""
    bare = re.sub(r"^trans_|_?\d+$", "", kernel)
    return kernel.rpartition("_")[2] if kernel.startswith("aclnn") else bare


def _collective_bytes(event: _Event) -> int:
    count = whole_number(event.args.count)
    size = size_of([Shape(str(event.args.data_type), (count,))]) if count > 0 else None
    return min(size, 2**62) if size else ABSENT

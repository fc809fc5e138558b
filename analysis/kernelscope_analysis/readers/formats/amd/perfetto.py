"""Read the Perfetto traces of rocprofv3 and rocprof-sys.

A file is a sequence of packets. An event's begin and end are separate packets on one track, and each writer numbers
the names that it repeats.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kernelscope_analysis.profile import ABSENT, Ints
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.amd.part import Part, launch_shape
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.columns import spans
from kernelscope_analysis.readers.parsing.protobuf import Schema, open_protobuf, text

FORMAT = "Perfetto trace"

SCHEMA = Schema(
    Trace={1: "repeated Packet packets"},
    Packet={
        8: "uint64 timestamp",
        10: "uint32 sequence",
        11: "Event event",
        12: "Interned interned",
        13: "uint32 flags",
        58: "uint32 clock",
        59: "Defaults defaults",
        60: "Track track",
    },
    Event={
        3: "repeated uint64 category_ids",
        4: "repeated Annotation annotations",
        9: "int32 type",
        10: "uint64 name_id",
        11: "uint64 track",
        22: "repeated bytes categories",
        23: "bytes name",
    },
    Annotation={1: "uint64 name_id", 3: "uint64 unsigned", 4: "int64 signed", 6: "bytes string", 10: "bytes name"},
    Interned={1: "repeated Name categories", 2: "repeated Name names", 3: "repeated Name annotations"},
    Name={1: "uint64 id", 2: "bytes name"},
    Defaults={11: "Event event", 58: "uint32 clock"},
    Track={1: "uint64 id", 2: "bytes name", 3: "Process process", 5: "uint64 parent"},
    Process={1: "int32 pid"},
)
_SYNC_MARKER = bytes.fromhex("82477a76b28d42ba81dc33326d57a079")  # among the first packets of every trace
_BEGIN, _END = 1, 2
_CLEARS_STATE = 1
_FIRST_RELATIVE_CLOCK = 64
_KINDS = {
    "kernel_dispatch": "kernel",
    "memory_copy": "copy",
    "hip_api": "call",
    "hsa_api": "call",
    "marker_api": "marker",
    "user": "marker",
}


class _Slice(NamedTuple):
    kind: str
    name: str
    start_ns: int
    annotations: dict[str, Any]
    end_ns: int = ABSENT


@dataclass
class _Sequence:
    """This is the state of one writer."""

    names: dict[tuple[str, int], str] = field(default_factory=dict)
    track: int = 0
    clock: int = 0


def recognises(source: Source) -> bool:
    return source.raw_head.startswith(b"\n") and _SYNC_MARKER in source.raw_head


def read(source: Source) -> list[Part]:
    reader = _Reader(source.name)
    with open_protobuf(source) as file:
        for batch in file.batches(SCHEMA["Trace"], file.fields(file.whole)):
            reader.add(batch.packets)
        file.report_progress(file.whole)
    parts = list(reader.parts.values()) or [Part(FORMAT, source.name)]
    parts = [part for part in parts if part.kernel_count] or parts[:1]
    parts[0].warnings += file.warnings
    return parts


class _Reader:
    def __init__(self, source_name: str) -> None:
        self.parts: dict[int, Part] = defaultdict(lambda: Part(f"rocprof {FORMAT}", source_name))  # by process
        self._sequences: dict[int, _Sequence] = defaultdict(_Sequence)
        self._tracks: dict[int, tuple[str, int]] = {}  # the name and the parent
        self._processes: list[int] = []  # their tracks
        self._numbers: dict[int, int] = {}  # of the tracks, whose ids take 64 bits
        self._open: dict[int, list[_Slice]] = defaultdict(list)

    def add(self, packets: Any) -> None:
        closed: dict[tuple[int, str], list[_Slice]] = defaultdict(list)
        for packet in packets:
            sequence, event = self._updated(packet), packet.event
            track = event.track or sequence.track
            is_absolute = (packet.clock or sequence.clock) < _FIRST_RELATIVE_CLOCK
            time = _time(packet.timestamp) if is_absolute else ABSENT
            if event.type == _BEGIN:
                self._open[track].append(_begun(event, sequence, time))
            elif event.type == _END and self._open[track] and (begun := self._open[track].pop()).kind:
                end_ns = _time(begun.annotations.get("end_ns", time))
                closed[track, begun.kind].append(begun._replace(end_ns=end_ns))
        for (track, kind), slices in closed.items():
            self._add_slices(self.parts[self._process(track)], kind, track, slices)

    def _updated(self, packet: Any) -> _Sequence:
        if packet.flags & _CLEARS_STATE:
            self._sequences.pop(packet.sequence, None)
        sequence = self._sequences[packet.sequence]
        if packet.HasField("defaults"):
            sequence.track, sequence.clock = packet.defaults.event.track, packet.defaults.clock
        if packet.HasField("interned"):
            for table, entries in packet.interned.ListFields():
                sequence.names |= {(table.name, entry.id): text(entry.name) for entry in entries}
        if packet.HasField("track"):
            track = packet.track
            name, parent = self._tracks.get(track.id, ("", 0))
            self._tracks[track.id] = text(track.name) or name, track.parent or parent
            self._processes += [track.id] * (track.HasField("process") and track.id not in self._processes)
        return sequence

    def _process(self, track: int) -> int:
        parent = self._tracks.get(track, ("", 0))[1]
        grandparent = self._tracks.get(parent, ("", 0))[1]
        return next((each for each in (track, parent, grandparent) if each in self._processes), self._first_process)

    @property
    def _first_process(self) -> int:
        return self._processes[0] if self._processes else 0

    def _add_slices(self, part: Part, kind: str, track: int, slices: list[_Slice]) -> None:
        def numbers(*keys: str, default: int = ABSENT) -> Ints:
            values = (next((each.annotations[k] for k in keys if k in each.annotations), default) for each in slices)
            return np.array([*map(whole_number, values)], np.int64)

        names, number = [each.name for each in slices], self._numbers.setdefault(track, len(self._numbers))
        times = spans([each.start_ns for each in slices], [each.end_ns for each in slices])
        if kind == "call":
            part.add_calls(names, numbers("corr_id"), thread=number, **times)
        elif kind == "marker":
            part.add_markers(names, thread=number, **times)
        elif kind == "copy":
            part.add_transfers(names, call=numbers("corr_id"), bytes=numbers("copy_bytes", "bytes"), **times)
        else:
            # A track's name is like `COMPUTE AGENT [1] QUEUE [0]` or `GPU Kernel Dispatch [0] Queue 1`.
            agent = re.search(r"(?:AGENT \[|Dispatch \[|Device )(\d{1,6})", self._tracks.get(track, ("", 0))[0])
            sizes = [_sizes(slices, key) for key in ("grid_size", "workgroup_size")]
            part.add_kernels(
                names,
                device=numbers("agent", default=int(agent[1]) if agent else 0),
                stream=number,
                call=numbers("corr_id"),
                shared_bytes=numbers("group_segment_size"),
                **launch_shape(*sizes),
                **times,
            )


def _begun(event: Any, sequence: _Sequence, time: int) -> _Slice:
    names = sequence.names
    categories = [*(names.get(("categories", each), "") for each in event.category_ids), *map(text, event.categories)]
    category = next(iter(categories), "").removeprefix("rocm_")
    name, kind = names.get(("names", event.name_id)) or text(event.name), _KINDS.get(category, "")
    if category == "hip_stream":  # rocprof-sys can put all of a stream's work on one track
        kind = "copy" if name.startswith("MEMORY_COPY") else "" if name.startswith("SCRATCH_") else "kernel"
    annotations = {
        names.get(("annotations", each.name_id)) or text(each.name): each.unsigned or text(each.string) or each.signed
        for each in (event.annotations if kind else ())
    }
    return _Slice(kind, name, _time(annotations.get("begin_ns", time)), annotations)


def _time(time: object) -> int:
    return time if isinstance(time, int) and 0 <= time < 2**62 else ABSENT


def _sizes(slices: list[_Slice], key: str) -> list[Ints]:
    """Return a size's three axes. One tool gives their product, and the other text such as `(256,1,1)`."""
    parsed = ([*re.findall(r"\d+", str(each.annotations.get(key, 0))), 1, 1, 1][:3] for each in slices)
    return list(np.array([[*map(whole_number, axes)] for axes in parsed], np.int64).T)

"""Read the XPlane files of JAX, TensorFlow and PyTorch/XLA, of GPUs and TPUs.

A file holds a plane for the host and for each device. A plane holds lines of events, and after them the names
that the events refer to.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from kernelscope_analysis.profile import ABSENT, Device, Profile
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.xla.assembly import Assembly
from kernelscope_analysis.readers.formats.xla.events import Event, Line, Stats, device_of
from kernelscope_analysis.readers.formats.xla.hlo import Program
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.columns import MAX_DURATION_NS, Memo
from kernelscope_analysis.readers.parsing.devices import architecture
from kernelscope_analysis.readers.parsing.protobuf import Field, ProtobufFile, Schema, open_protobuf, parse, text

FORMAT = "XPlane profile"

_PLANES, _LINES, _EVENTS = 1, 3, 4  # their numbers in a file, a plane and a line
SCHEMA = Schema(
    Space={_PLANES: "repeated Plane planes"},
    Plane={
        2: "bytes name",
        _LINES: "repeated Line lines",
        4: "repeated Entry event_metadata",
        5: "repeated Entry stat_metadata",
        6: "repeated Stat stats",
    },
    Entry={1: "int64 key", 2: "Metadata value"},
    Metadata={2: "bytes name", 4: "bytes display_name", 5: "repeated Stat stats"},
    Line={1: "int64 id", 2: "bytes name", 3: "int64 timestamp_ns", _EVENTS: "repeated Event events"},
    Event={1: "int64 metadata", 2: "int64 offset_ps", 3: "int64 duration_ps", 4: "repeated Stat stats"},
    Stat={
        1: "int64 metadata",
        2: "double real",
        3: "uint64 unsigned",
        4: "int64 signed",
        5: "bytes string",
        6: "bytes blob",
        7: "uint64 reference",
    },
    Accesses={1: "repeated Access accesses"},
    Access={2: "uint64 space", 3: "uint64 size"},
)
_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_START = re.compile(rb"\n%b(\x08%b)?\x12.(/(device|host):|Task Environment|#Chip)" % (_NUMBER, _NUMBER), re.DOTALL)
_READ = {field.encode_name: field.name for field in msgspec.structs.fields(Stats)}
_HBM = 1  # among the memory spaces of an op's accesses


def recognises(source: Source) -> bool:
    return _START.match(source.raw_head) is not None


def read(source: Source) -> list[Profile]:
    profile = Profile(FORMAT, source.name)
    with open_protobuf(source) as file:
        planes = [_Plane(file, field) for field in file.fields(file.whole) if field.number == _PLANES]
        compiled = {number: content for plane in planes for number, content in plane.programs()}
        programs = Memo(lambda number: Program(compiled[number]) if number in compiled else None)
        assembly = Assembly(profile, programs.__getitem__)
        for plane in planes:
            _describe(profile, plane)
            for line, events in plane.lines():
                assembly.add(line, events)
        profile.warnings += file.warnings
    return assembly.finish()


class _Plane:
    def __init__(self, file: ProtobufFile, plane: Field) -> None:
        self._file, fields = file, list(file.fields(plane))
        self._lines = [field for field in fields if field.number == _LINES]
        head = file.decode(SCHEMA["Plane"], (field for field in fields if field.number != _LINES))
        self._stat_names = {entry.key: text(entry.value.name) for entry in head.stat_metadata}
        self._read = {key: _READ[name] for key, name in self._stat_names.items() if name in _READ}
        self._metadata = {entry.key: entry.value for entry in head.event_metadata}
        self._described = Memo(self._describe)
        self.name, self.stats = text(head.name), self._named(head.stats)

    def programs(self) -> Iterator[tuple[str, bytes]]:
        """Yield each compiled program with its id, which ends its name: `jit_train(1987)`."""
        for metadata in self._metadata.values() if self.name == "/host:metadata" else ():
            number = text(metadata.name).rpartition("(")[2].removesuffix(")")
            yield from ((number, stat.blob) for stat in metadata.stats if stat.blob)

    def lines(self) -> Iterator[tuple[Line, list[Event]]]:
        file, kind = self._file, SCHEMA["Line"]
        for field in self._lines:
            head = file.decode(kind, (each for each in file.fields(field) if each.number != _EVENTS))
            line = Line(self.name, text(head.name), head.id)
            for batch in file.batches(kind, (each for each in file.fields(field) if each.number == _EVENTS)):
                yield line, [self._event(event, head.timestamp_ns) for event in batch.events]
            file.report_progress(field)

    def _event(self, event: Any, line_ns: int) -> Event:
        name, stats = self._described[event.metadata]
        if own := {key: self._value(stat) for stat in event.stats if (key := self._read.get(stat.metadata))}:
            stats = msgspec.structs.replace(stats, **own)
        start, duration = line_ns + (event.offset_ps + 500) // 1000, (event.duration_ps + 500) // 1000
        is_valid = 0 <= start < 2**62 and 0 <= duration < MAX_DURATION_NS
        return Event(name, start if is_valid else 0, duration if is_valid else ABSENT, stats)

    def _describe(self, key: int) -> tuple[str, Stats]:
        """Return the name and the stats that all events of one kind share."""
        metadata = self._metadata.get(key) or SCHEMA["Metadata"]()
        values = {_READ[name]: value for name, value in self._named(metadata.stats).items() if name in _READ}
        # An op's bytes include those of the TPU's on-chip memory, which is many times as fast.
        for stat in metadata.stats:
            is_breakdown = stat.blob and self._stat_names.get(stat.metadata) == "memory_access_breakdown"
            if is_breakdown and (breakdown := parse(SCHEMA["Accesses"], stat.blob)):
                values["bytes_accessed"] = sum(each.size for each in breakdown.accesses if each.space == _HBM)
        return text(metadata.display_name or metadata.name), Stats(**values | {"long_name": text(metadata.name)})

    def _named(self, stats: Iterable[Any]) -> dict[str, Any]:
        return {self._stat_names.get(stat.metadata, ""): self._value(stat) for stat in stats}

    def _value(self, stat: Any) -> Any:
        if stat.reference:
            return self._stat_names.get(stat.reference, "")
        return text(stat.string) or stat.signed or stat.unsigned or stat.real or 0


def _describe(profile: Profile, plane: _Plane) -> None:
    (kind, number), stats = device_of(plane.name), plane.stats

    def rate(name: str, unit: float = 1) -> float | None:
        value = stats.get(name)
        return value / unit if isinstance(value, int | float) and 1e-3 < value / unit < 1e9 else None

    def count(name: str) -> int | None:
        return max(whole_number(stats.get(name)), 0) or None

    profile.origin_ns += count("profile_start_time") or 0
    if "jax_version" in stats:
        profile.environment["JAX"] = str(stats["jax_version"])[:40]
    if kind == "TPU":
        peak = rate("peak_teraflops_per_second")
        profile.devices[number] = Device(
            name=str(stats.get("device_type_string") or ""),
            vendor="google",
            bandwidth_gb_s=rate("peak_hbm_bw_gigabytes_per_second"),
            peak_tflops={"bf16": peak} if peak else {},
        )
    elif kind == "GPU":
        is_amd, major = stats.get("device_vendor") == "AMD", count("compute_cap_major")
        profile.devices[number] = Device(
            name=str(stats.get("gpu_device_name") or ""),
            architecture=architecture(major, count("compute_cap_minor") or 0, is_amd) if major else None,
            processors=count("core_count"),
            memory_bytes=count("memory_size"),
            bandwidth_gb_s=None if is_amd else rate("memory_bandwidth", 1e9),  # on an MI300 it is half of the truth
        )

"""Decode protobuf files of any size, a piece at a time, from small schemas of our own.

A message is a sequence of fields, and so any run of its fields is a message too. Only the fields' lengths are read
here, to find such runs. The protobuf library decodes them.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from io import SEEK_END
from typing import Any, BinaryIO, NamedTuple

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.readers.files.source import CHUNK_BYTES, Source

MAX_FIELD_BYTES = 512 << 20  # of what is decoded at once. The largest is a compiled program

_VARINT, _LENGTH_PREFIXED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


class Schema:
    """Each message maps its fields' numbers to "type name" or "repeated type name". Other fields are skipped."""

    def __init__(self, **messages: Mapping[int, str]) -> None:
        self._messages = messages

    def __getitem__(self, message: str) -> Any:
        return self._classes[message]

    @cached_property
    def _classes(self) -> dict[str, Any]:
        from google.protobuf import descriptor_pb2, message_factory

        file, kinds = descriptor_pb2.FileDescriptorProto(name="schema.proto"), descriptor_pb2.FieldDescriptorProto
        for message, fields in self._messages.items():
            described = file.message_type.add(name=message)
            for number, declaration in fields.items():
                *repeated, kind, name = declaration.split()
                label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
                field = described.field.add(name=name, number=number, label=label)
                if kind in self._messages:
                    field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
                else:
                    field.type = getattr(kinds, f"TYPE_{kind.upper()}")
        return message_factory.GetMessages([file])


class Field(NamedTuple):
    number: int
    start: int  # of its tag
    content: int  # where its value starts
    end: int


class ProtobufFile:
    def __init__(self, source: Source, file: BinaryIO) -> None:
        self._source, self._file = source, file
        self.whole = Field(0, 0, 0, file.seek(0, SEEK_END))
        self._is_cut = self._is_damaged = False
        self._furthest = 0

    @property
    def warnings(self) -> list[str]:
        if self._is_cut or self._source.cut_off:
            return [f"{self._source.name} is cut off. The complete parts before the cut were read."]
        return [f"{self._source.name} is damaged: parts of it could not be read."] * self._is_damaged

    def fields(self, message: Field) -> Iterator[Field]:
        """Yield a message's fields, as far as they are whole."""
        position = message.content
        while position < message.end:
            self._file.seek(position)
            head = self._file.read(20)
            tag, at = _varint(head, 0)
            value, after = _varint(head, at)
            if (kind := tag & 7) == _LENGTH_PREFIXED:
                at, end = after, position + after + value
            elif kind == _VARINT or kind in _FIXED_BYTES:
                end = position + (after if kind == _VARINT else at + _FIXED_BYTES[kind])
            else:
                self._is_damaged = True
                return
            if end > message.end or tag < 8:
                self._is_damaged, self._is_cut = True, self._is_cut or (message == self.whole and tag >= 8)
                return
            yield Field(tag >> 3, position, position + at, end)
            position = end

    def decode(self, kind: Any, fields: Iterable[Field]) -> Any:
        """Return the message that these fields make up."""
        message = kind()
        for batch in self.batches(kind, fields):
            message.MergeFrom(batch)
        return message

    def batches(self, kind: Any, fields: Iterable[Field]) -> Iterator[Any]:
        """Yield messages that each hold a run of these fields."""
        run: list[Field] = []
        for field in fields:
            if run and (field.start != run[-1].end or field.end - run[0].start > CHUNK_BYTES):
                yield from self._decoded(kind, run)
                run = []
            run.append(field)
        yield from self._decoded(kind, run) if run else ()

    def report_progress(self, done: Field) -> None:
        self._furthest = max(self._furthest, done.end)
        self._source.on_read(self._furthest / self.whole.end)

    def _decoded(self, kind: Any, run: list[Field]) -> Iterator[Any]:
        if (size := run[-1].end - run[0].start) > MAX_FIELD_BYTES:
            raise InputError(f"{self._source.name} holds a value of over 512 MB, so it is damaged or no profile.")
        self._file.seek(run[0].start)
        if (message := parse(kind, self._file.read(size))) is not None:
            yield message
        elif len(run) > 1:  # so that only the damaged fields are lost
            for half in (run[: len(run) // 2], run[len(run) // 2 :]):
                yield from self._decoded(kind, half)
        else:
            self._is_damaged = True


@contextmanager
def open_protobuf(source: Source) -> Iterator[ProtobufFile]:
    with source.on_disk("profile.pb") as path, path.open("rb") as file:
        yield ProtobufFile(source, file)


def parse(kind: Any, content: bytes) -> Any:
    """Return the message, or None if it is damaged."""
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(content)
    except DecodeError:
        return None


def text(content: bytes) -> str:
    return content.decode(errors="replace")


def _varint(head: bytes, at: int) -> tuple[int, int]:
    """Return a number and where it ends, which is past `head` if it is cut off."""
    value = shift = 0
    for byte in head[at:]:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        if byte < 0x80:
            return value, at
    return value, at + 1

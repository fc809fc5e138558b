"""List the formats. A reader is a module with `recognises` and `read`; the first to recognise a file reads it."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import msgspec

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.readers import foreign
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.amd import (
    dispatch_csv,
    host_csv,
    perfetto,
    rocpd,
    rpd,
    stats_csv,
    system_files,
    v1_database,
    v1_trace,
    v3_json,
)
from kernelscope_analysis.readers.formats.amd.part import Part
from kernelscope_analysis.readers.formats.ascend import kernel_csv, trace_view
from kernelscope_analysis.readers.formats.native import bundle, totals
from kernelscope_analysis.readers.formats.nvidia import (
    ncu_csv,
    ncu_report,
    ncu_source,
    ncu_text,
    nsys_report,
    nsys_sqlite,
    summary_csv,
    trace_csv,
)
from kernelscope_analysis.readers.formats.proton import proton_trace, proton_tree
from kernelscope_analysis.readers.formats.pytorch import autograd, kineto, memory_snapshot
from kernelscope_analysis.readers.formats.xla import trace_json, xplane
from kernelscope_analysis.readers.parsing.database import Database, is_database, open_database

Input = TypeVar("Input", contravariant=True)
Contents = Sequence[Profile | Part | bundle.Manifest]


class Reader(Protocol[Input]):
    def recognises(self, given: Input, /) -> bool: ...
    def read(self, given: Input, /) -> Contents: ...


FILE_READERS: list[Reader[Source]] = [
    bundle,
    totals,
    memory_snapshot,
    ncu_report,
    nsys_report,
    xplane,
    perfetto,
    v3_json,
    v1_trace,
    proton_tree,
    proton_trace,
    trace_json,
    trace_view,
    autograd,
    kineto,
    ncu_csv,
    ncu_source,
    ncu_text,
    trace_csv,
    summary_csv,
    kernel_csv,
    dispatch_csv,
    host_csv,
    stats_csv,
    system_files,
]
DATABASE_READERS: list[Reader[Database]] = [nsys_sqlite, rocpd, rpd, v1_database]


def read_file(source: Source) -> Contents | None:
    """Read a file with the first reader that recognises it, or return None if none does."""
    with _opened(source) as (readers, given):
        return next((reader.read(given) for reader in readers if reader.recognises(given)), None)


def is_profile(source: Source) -> bool:
    """Return whether a reader recognises the file, without reading it through."""
    with _opened(source) as (readers, given):
        return any(reader.recognises(given) for reader in readers)


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Sequence[Reader[Any]], Source | Database]]:
    try:
        if not is_database(source):
            yield () if foreign.is_chrome_trace(source) else FILE_READERS, source
            return
        with open_database(source) as database:
            yield DATABASE_READERS, database
    except (ValueError, OverflowError, LookupError, struct.error, msgspec.MsgspecError) as error:
        # Their text may quote the file, so it stays out of the message.
        raise InputError(f"{source.name} holds values that no profiler writes. Copy or export it again.") from error

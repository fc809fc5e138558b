"""Build and finish the tables of a Profile, for all readers."""

import re
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kernelscope_analysis.formatting import plural
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask, Profile, Table, Work

MAX_DURATION_NS = 10**15  # eleven days

AnyTable = TypeVar("AnyTable", bound=Table)
Value = TypeVar("Value")


class TableBuilder(Generic[AnyTable]):
    """Collects a table a batch of rows at a time. A single value fills its batch, and a column left out is ABSENT."""

    def __init__(self, table: type[AnyTable]) -> None:
        self._table, self._rows = table, 0
        self._columns: dict[str, _Column] = {}

    def add(self, **columns: ArrayLike) -> None:
        arrays = {name: np.asarray(values, np.int64) for name, values in columns.items()}
        rows = max(len(array) for array in arrays.values() if array.ndim)
        for name, array in arrays.items():
            if name not in self._columns and (array != ABSENT).any():
                self._columns[name] = _Column(np.int64 if name.endswith(("_ns", "bytes")) else np.int32)
            if name in self._columns:
                self._columns[name].put(self._rows, array if array.ndim else np.full(rows, array))
        self._rows += rows

    def absorb(self, other: "TableBuilder[AnyTable]", codes: Ints) -> None:
        """Take over another builder's rows. `codes` gives the new code of each of its texts."""
        recoded = np.append(codes, ABSENT)  # so that ABSENT, as an index, stays ABSENT
        columns = other.build().columns()
        self.add(**{name: recoded[values] if name in self._table.TEXT else values for name, values in columns.items()})

    def fingerprint(self) -> int:
        return hash(self.build().columns()["start_ns"].tobytes())

    def build(self) -> AnyTable:
        absent = np.broadcast_to(np.int64(ABSENT), self._rows)
        filled = {name: column.values(self._rows) for name, column in self._columns.items()}
        return self._table(**dict.fromkeys(self._table.column_names(), absent) | filled)


class _Column:
    """A column grows in place, since joining batches at the end would take twice the memory."""

    def __init__(self, dtype: type[np.signedinteger[Any]]) -> None:
        self._dtype, self._bytes = np.dtype(dtype), bytearray()

    def put(self, row: int, values: Ints) -> None:
        narrowed = values.astype(self._dtype)
        if self._dtype != np.int64 and (narrowed != values).any():
            self._bytes = bytearray(self.values(row).astype(np.int64).data)
            self._dtype, narrowed = values.dtype, values
        self._pad(row)
        self._bytes += narrowed.tobytes()

    def values(self, rows: int) -> Ints:
        self._pad(rows)
        return np.frombuffer(self._bytes, self._dtype)

    def _pad(self, rows: int) -> None:
        if missing := rows * self._dtype.itemsize - len(self._bytes):
            self._bytes += b"\xff" * missing  # ABSENT, in any width


class Memo(dict[Any, Value]):
    """This caches a function's results by argument, since a trace repeats a few values millions of times."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self._function = function

    def __missing__(self, key: Hashable) -> Value:
        value = self[key] = self._function(key)
        return value


def first(*columns: Floats) -> Floats:
    """Return, row by row, the first value that is a number."""
    return reduce(lambda found, other: np.where(np.isfinite(found), found, other), columns)


def spans(start_ns: ArrayLike, end_ns: ArrayLike) -> dict[str, Ints]:
    """Return the two time columns. The duration is ABSENT where the times cannot be right."""
    start, end = np.asarray(start_ns, np.int64), np.asarray(end_ns, np.int64)
    valid = (start != ABSENT) & (end != ABSENT) & (start > -(2**61)) & (end < 2**62)
    valid &= (end >= start) & (end - start < MAX_DURATION_NS)
    return {"start_ns": start, "duration_ns": np.where(valid, end - start, ABSENT)}


def api_name(name: str) -> str:
    """Strip the version and stream suffixes from a name such as cudaLaunchKernel_v7000."""
    return re.sub(r"(_pt[sd][sz]|_v\d+)+$", "", name[:200])


def integers(values: Sequence[int]) -> Ints:
    """Build an integer array several times as fast as `np.array`, which first checks each value's type."""
    return np.frombuffer(struct.Struct(f"{len(values)}q").pack(*values), np.int64)


def floats(values: Sequence[Any]) -> Floats:
    """Build a float array, in which None becomes NaN."""
    try:
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values), np.float64)
    except struct.error:
        return np.array(values, np.float64)


def nanoseconds(microseconds: Sequence[float] | Sequence[Decimal] | Floats) -> Ints:
    """Convert microseconds to nanoseconds. This is exact for floats below 2**43, and for any Decimal."""
    if len(microseconds) and isinstance(microseconds[0], Decimal):
        return np.array([round(value * 1000) for value in microseconds], np.int64)
    # Multiplying the whole value would round it a second time.
    fraction, whole = np.modf(np.asarray(microseconds, np.float64))
    return whole.astype(np.int64) * 1000 + np.rint(fraction * 1000).astype(np.int64)


def graph_nodes(ids: Ints) -> Ints:
    """Return each node's number in its graph. CUPTI puts the graph's id in the upper half, and 0 outside graphs."""
    return np.where(ids > 0, ids & (2**31 - 1), ABSENT)


def rows_of(wanted: Ints, keys: Ints) -> Ints:
    """Return the first row of `keys` that holds each wanted key, or ABSENT. Keys below 1 match nothing."""
    if not len(keys):
        return np.full(len(wanted), ABSENT)
    order = np.argsort(keys, kind="stable")
    found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where((keys[found] == wanted) & (wanted > 0), found, ABSENT)


def looked_up(wanted: Ints, keys: Ints, values: Ints) -> Ints:
    """Return the value in the first row of each wanted key, or ABSENT."""
    return np.append(values, ABSENT)[rows_of(wanted, keys)]


def taken(columns: Mapping[str, Ints], rows: Mask) -> dict[str, Ints]:
    return dict(columns) if rows.all() else {name: values[rows] for name, values in columns.items()}


def start_at_zero(profile: Profile) -> None:
    """Count times from the first event. GPU work without a start stays ABSENT."""
    timed = profile.gpu.start_ns != ABSENT
    starts = (profile.gpu.start_ns[timed], profile.calls.start_ns, profile.ranges.start_ns, profile.memory.time_ns)
    first = min((int(column.min()) for column in starts if len(column)), default=0)
    profile.origin_ns += first
    profile.gpu.start_ns = np.where(timed, profile.gpu.start_ns - first, ABSENT)
    profile.calls.start_ns = profile.calls.start_ns - first
    profile.ranges.start_ns = profile.ranges.start_ns - first
    profile.memory.time_ns = profile.memory.time_ns - first


def finish_timeline(profile: Profile, call_ids: Ints | None = None) -> Profile:
    """Drop events without valid times, and turn the ids in `gpu.call` into the rows of the calls with those ids."""
    tables = (profile.gpu, profile.calls, profile.ranges)
    if lost := sum(int((table.duration_ns < 0).sum()) for table in tables):
        profile.warnings.append(without_times(lost, profile.source))
        call_ids = None if call_ids is None else call_ids[profile.calls.duration_ns >= 0]
        profile.gpu = profile.gpu.take(profile.gpu.duration_ns >= 0)
        profile.calls = profile.calls.take(profile.calls.duration_ns >= 0)
        profile.ranges = profile.ranges.take(profile.ranges.duration_ns >= 0)
    kernel_starts = profile.gpu.start_ns[profile.gpu.work == Work.KERNEL]
    if len(kernel_starts) and (kernel_starts == ABSENT).all():
        profile.warnings.append(
            f"No kernel of {profile.source} has a start time, so it gives totals only. The profiler may have lost "
            "the times, or a spreadsheet rounded them (as in 8.1097E+14)."
        )
    if call_ids is not None:
        profile.gpu.call = rows_of(profile.gpu.call, call_ids)
    start_at_zero(profile)
    return profile


def without_times(count: int, source_name: str) -> str:
    return f"{plural(count, 'event')} of {source_name} had no valid time, and could not be counted."

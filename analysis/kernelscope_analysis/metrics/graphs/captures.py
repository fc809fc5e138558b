"""Find the captures of graphs, in a run's own trace and in its capture traces."""

import re
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from kernelscope_analysis.calls import CAPTURE, GRAPH_LAUNCH, LAUNCH
from kernelscope_analysis.metrics.attribution import place_of_calls
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.profile import ABSENT, Calls, Ints, Profile, RangeKind, Ranges, mapped

_SIZE = re.compile(r"capture_(\d{1,9})_")  # the range in which an engine captures the graphs of one size

HostTable = TypeVar("HostTable", Calls, Ranges)


@dataclass(eq=False)
class Capture:
    launches: Ints  # as Pairs numbers them
    end_ns: int  # ABSENT where it is in a trace of its own
    tokens: int  # 0 where no range says


def with_capture_traces(profile: Profile) -> Profile:
    """Return the profile with its capture traces' host events appended: later, and on threads of their own."""
    if not profile.captures:
        return profile
    calls, ranges = [profile.calls], [profile.ranges]
    for trace in profile.captures:
        codes, last = np.array([*profile.strings.codes(trace.strings.texts), ABSENT]), (calls[-1], ranges[-1])
        offsets = {
            "start_ns": max(table.end_ns.max(initial=0) for table in last) + 1,
            "thread": max(table.thread.max(initial=0) for table in last) + 1,
            "sequence": max(table.sequence.max(initial=0) for table in ranges) + 1,
        }
        calls.append(_moved(trace.calls, codes, offsets))
        ranges.append(_moved(trace.ranges, codes, offsets))
    return replace(profile, calls=Calls.concatenate(calls), ranges=Ranges.concatenate(ranges))


def _moved(table: HostTable, codes: Ints, offsets: dict[str, int]) -> HostTable:
    columns = table.columns()
    texts = {name: codes[columns[name]] for name in table.TEXT}
    numbers = {name: column.astype(np.int64) for name, column in columns.items() if name in offsets}
    return table.replace(
        **texts, **{name: np.where(each == ABSENT, ABSENT, each + offsets[name]) for name, each in numbers.items()}
    )


def find_captures(profile: Profile, own_calls: int, first_index: int) -> tuple[Ints, list[Capture]]:
    """Return the calls that launch a kernel during a capture, and the captures, which number them from an index."""
    calls, strings = profile.calls, profile.strings
    marks = np.flatnonzero(where_text(strings, calls.name, CAPTURE.search))
    if not len(marks):
        return marks, []
    marks = marks[np.argsort(calls.start_ns[marks], kind="stable")]
    is_launch = where_text(strings, calls.name, lambda name: LAUNCH.search(name) and not GRAPH_LAUNCH.search(name))
    is_launch[profile.gpu.call[profile.gpu.call != ABSENT]] = False  # these ran at once, in another stream
    # The runtime launches through the driver, and a trace may hold both calls.
    nest = Nest(Ranges(start_ns=calls.start_ns, duration_ns=calls.duration_ns, thread=calls.thread), is_launch)
    rows = nest.rows[nest.parent == ABSENT].astype(np.int64)
    rows = rows[np.argsort(calls.start_ns[rows], kind="stable")]
    positions = np.searchsorted(calls.start_ns[rows], calls.start_ns[marks])
    is_begin, tokens = where_text(strings, calls.name[marks], lambda name: "Begin" in name), _sizes(profile, marks)
    captures = []
    for at in np.flatnonzero(is_begin[:-1] & ~is_begin[1:] & (np.diff(positions) > 0)):
        end_ns = int(calls.start_ns[marks[at + 1]]) if marks[at + 1] < own_calls else ABSENT
        captures.append(Capture(first_index + np.arange(positions[at], positions[at + 1]), end_ns, int(tokens[at])))
    return rows, captures


def _sizes(profile: Profile, calls: Ints) -> Ints:
    ranges, strings = profile.ranges, profile.strings
    nest = Nest(ranges, (ranges.kind == RangeKind.ANNOTATION) & where_text(strings, ranges.name, _SIZE.match))
    names = nest.column("name", nest.innermost(*place_of_calls(profile, calls)))
    return mapped(names, lambda name: int(size[1]) if (size := _SIZE.match(strings[name])) else 0)

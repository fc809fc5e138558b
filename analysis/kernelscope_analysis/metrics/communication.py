"""Describe one rank's collectives, sends and receives, from that rank's trace alone."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelscope_analysis.dtypes import dtype_of
from kernelscope_analysis.metrics.attribution import place_of_calls
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.metrics.parallelism import recognise
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.profile import ABSENT, Collectives, Floats, Ints, Mask, mapped

SYNCHRONISING = ("all_reduce", "reduce_scatter", "all_gather", "all_to_all")  # no member ends before all have begun
POINT_TO_POINT = ("send_recv", "send", "recv")

# By the letters of a name. The first match wins.
_NAMES = {
    "all_reduce": "allreduce|crossdevicereduce|barrier",
    "reduce_scatter": "reducescatter",
    "all_gather": "allgather",
    "all_to_all": "alltoall|(inter|intra)node(ll)?(dispatch|combine)",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "send_recv": "sendrecv",
    "send": "send",
    "recv": "recv",
}
_LABEL = re.compile("nccl:")
_LABELLED_PEER = re.compile(r"nccl:(?:send|recv) (\d{1,9})(?:->|<-)(\d{1,9})$")

Texts = NDArray[np.str_]


class ProcessGroup(NamedTuple):
    """Each field is empty where the trace does not give it."""

    name: str
    members: str  # as PyTorch lists them, which it shortens beyond 30
    description: str


class Messages(NamedTuple):
    """These are the sends and receives whose peer is known. One kernel may carry several."""

    call: Ints
    is_send: Mask
    peer: Ints


@dataclass
class Communication:
    """Each array has an entry for each call, which is a kernel of communication, in launch order."""

    rows: Ints  # in the timeline
    start_ns: Ints
    duration_ns: Ints
    names: Texts
    bytes: Ints
    element_bytes: Ints
    group_size: Ints
    group: Ints  # an index into `groups`
    sequence: Ints
    parallelism: Texts  # a key of PARALLELISM, or empty
    groups: list[ProcessGroup]
    messages: Messages

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def end_ns(self) -> Ints:
        return self.start_ns + self.duration_ns

    @cached_property
    def is_point_to_point(self) -> Mask:
        return self.named(*POINT_TO_POINT)

    @cached_property
    def bus_bytes(self) -> Floats:
        """Return the bytes that cross each link, as NCCL's own benchmarks count them, or 0 where that is unknown."""
        members = self.group_size.clip(min=1)
        shares = np.where(self.names == "all_reduce", 2, 1) * (members - 1) / members
        return self.bytes.clip(min=0) * np.where(self.named(*SYNCHRONISING), shares, 1.0)

    def named(self, *names: str) -> Mask:
        return np.isin(self.names, names)


def communication_of(timeline: Timeline) -> Communication:
    profile, strings = timeline.profile, timeline.strings
    rows = np.flatnonzero(timeline.is_communication)
    if not len(rows):
        texts = np.zeros(0, str)
        return Communication(
            rows, rows, rows, texts, rows, rows, rows, rows, rows, texts, [], Messages(rows, rows > 0, rows)
        )
    gpu, records = timeline.gpu.take(rows), profile.collectives
    call_of_record = _positions(records.call, gpu.call)
    records, call_of_record = records.take(call_of_record != ABSENT), call_of_record[call_of_record != ABSENT]
    unrecorded = Collectives(call=np.array([ABSENT]))
    own = Collectives.concatenate([records, unrecorded]).take(_positions(np.arange(len(rows)), call_of_record))

    # Older traces describe a collective only on the range around its launch.
    labels = Nest(profile.ranges, where_text(strings, profile.ranges.name, _LABEL.match))
    nodes = labels.innermost(*place_of_calls(profile, gpu.call))
    label = labels.column("name", nodes)
    clues = zip(*(column.tolist() for column in (own.name, gpu.collective, label, gpu.name)), strict=True)
    names = np.array([_plain_name(*(strings[code] for code in codes)) for codes in clues], "U16")
    is_batch = np.bincount(call_of_record, minlength=len(rows)) > 1
    names[is_batch & np.isin(names, POINT_TO_POINT)] = "send_recv"

    group_size = np.maximum(own.group_size, gpu.group_size)
    group_size = np.where(group_size > 0, group_size, profile.world_size or ABSENT)
    sizes = np.bincount(call_of_record, records.bytes.clip(0, 2**53), len(rows)).clip(max=2**62).astype(np.int64)
    sizes = np.where(sizes > 0, sizes, gpu.bytes)
    element_bytes = mapped(own.dtype, lambda code: dtype.size if (dtype := dtype_of(strings[code])) else ABSENT)
    inputs = labels.column("inputs", nodes)
    for at in np.flatnonzero((sizes == ABSENT) & (inputs != ABSENT)).tolist():
        for tensor in parse_inputs(strings[inputs[at]]).tensors[:1]:
            members = max(int(group_size[at]), 1) if names[at] == "all_gather" else 1
            sizes[at], element_bytes[at] = min(tensor.bytes * members, 2**62), tensor.dtype.size

    firsts, group = distinct(own.group, own.members, own.description)
    groups = [
        ProcessGroup(strings[own.group[at]], strings[own.members[at]], strings[own.description[at]]) for at in firsts
    ]
    messages = _messages(timeline, records, call_of_record, label, names)
    descriptions = np.array([each.description for each in groups])[group]
    parallelism = recognise(timeline, rows, descriptions, np.isin(names, POINT_TO_POINT), *messages)
    times = gpu.start_ns, gpu.duration_ns
    return Communication(
        rows, *times, names, sizes, element_bytes, group_size, group, own.sequence, parallelism, groups, messages
    )


def _messages(timeline: Timeline, records: Collectives, call_of_record: Ints, label: Ints, names: Texts) -> Messages:
    strings, has_peer = timeline.strings, records.peer >= 0
    if has_peer.any():
        is_send = where_text(strings, records.name, lambda name: name == "send")
        return Messages(call_of_record[has_peer], is_send[has_peer], records.peer[has_peer])

    def labelled_peer(code: int) -> int:
        # A label counts ranks within its group, so it serves only where that count is the job's.
        found = _LABELLED_PEER.match(strings[code])
        return int(found[2]) if found and int(found[1]) == timeline.profile.rank else ABSENT

    peer = mapped(label, labelled_peer)
    calls = np.flatnonzero(peer != ABSENT)
    return Messages(calls, names[calls] == "send", peer[calls])


def _positions(wanted: Ints, among: Ints) -> Ints:
    """Return where each wanted value first stands, or ABSENT."""
    first = {value: at for at, value in reversed(list(enumerate(among.tolist()))) if value != ABSENT}
    return np.array([first.get(value, ABSENT) for value in wanted.tolist()], np.int64)


@lru_cache(maxsize=1024)
def _plain_name(*clues: str) -> str:
    """Return the operation that the first telling clue names."""
    spellings = (re.sub("[^a-z]", "", clue[:300].lower()) for clue in clues)
    return next((name for each in spellings for name, pattern in _NAMES.items() if re.search(pattern, each)), "other")

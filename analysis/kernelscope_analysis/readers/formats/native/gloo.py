"""Let Gloo's collectives, sends and receives stand in for communication kernels, for a job on the CPU."""

import re

import numpy as np

from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.profile import (
    ABSENT,
    INLINE_WAIT,
    Calls,
    Collectives,
    GpuWork,
    Ints,
    Mask,
    Profile,
    Ranges,
    Work,
)

_CALL = re.compile(r"c10d::_?(all|reduce|broadcast|gather|scatter|barrier|send|recv)")
_IS_MESSAGE = re.compile(r"(c10d::|gloo:)(send|recv)")
_PEER_ARGUMENT = 2
_MIN_WAIT_NS = 1_000_000
_MAX_LATE_END_NS = 20_000_000  # on a busy machine, a worker thread closes its range a few time slices late
_MESSAGE_STREAMS = 1 << 20  # past the numbers of threads


def add_communication(profile: Profile) -> None:
    """Add a kernel for each operation, and a wait wherever a thread does nothing until one ends."""
    strings, ranges = profile.strings, profile.ranges
    is_work = where_text(strings, ranges.name, lambda name: name.startswith("gloo:"))
    if not is_work.any():
        return
    is_call, is_message = (where_text(strings, ranges.name, each.match) for each in (_CALL, _IS_MESSAGE))
    # Gloo takes up its work in the order of the calls.
    pairs = [
        (_in_order(ranges, is_call & kind), _in_order(ranges, is_work & kind)) for kind in (is_message, ~is_message)
    ]
    pairs = [(calls, work) for calls, work in pairs if len(calls) == len(work) > 0]
    if not pairs:
        return
    calls, work = (Ranges.concatenate(tables) for tables in zip(*pairs, strict=True))
    names = np.array(strings.codes(strings[code].removeprefix("gloo:") for code in work.name))
    is_message, is_send = where_text(strings, work.name, _IS_MESSAGE.match), names == strings.code("send")
    peer = np.where(is_message, [_peer(strings[code]) for code in calls.inputs], ABSENT)
    tensors = [parse_inputs(strings[code]).tensors for code in work.inputs]
    sizes = [min(each[0].bytes, 2**62) if each else ABSENT for each in tensors]

    start = np.where(is_message, calls.start_ns, np.maximum(work.start_ns, calls.start_ns))
    since, until = _waits(profile, ranges.take(~is_work), start, np.maximum(work.end_ns, start), is_send)
    # A receive's range ends when the program has waited for it, however briefly.
    since = np.where(is_message & ~is_send & (since == ABSENT), until - 1, since)
    is_awaited = since != ABSENT
    # A send's range lasts until the program drops its handle, which may be long after the data has left.
    end = np.where(is_send & ~is_awaited, calls.end_ns, until)
    launch = len(profile.calls) + np.arange(len(work))
    waits = Calls(start_ns=since, duration_ns=until - since, name=strings.code(INLINE_WAIT), thread=calls.thread)
    launches = Calls(start_ns=calls.start_ns, duration_ns=0, name=calls.name, thread=calls.thread)
    kernels = GpuWork(
        start_ns=start,
        duration_ns=end - start,
        name=work.name,
        work=Work.KERNEL,
        device=0,
        stream=np.where(is_message, _MESSAGE_STREAMS + 3 * (peer + 1) + is_send * (1 + is_awaited), work.thread),
        call=launch,
        bytes=np.where(names == strings.code("all_gather"), ABSENT, sizes),
        collective=names,
    )
    profile.calls, profile.gpu = (
        Calls.concatenate([profile.calls, launches, waits.take(is_awaited)]),
        GpuWork.concatenate([profile.gpu, kernels]),
    )
    profile.collectives = Collectives(call=launch, name=names, peer=peer)


def _in_order(ranges: Ranges, chosen: Mask) -> Ranges:
    rows = np.flatnonzero(chosen)
    return ranges.take(rows[np.argsort(ranges.start_ns[rows], kind="stable")])


def _peer(inputs: str) -> int:
    try:
        peer = parse_inputs(inputs).value(_PEER_ARGUMENT)
    except LookupError:
        return ABSENT
    return peer if isinstance(peer, int) and 0 <= peer < _MESSAGE_STREAMS else ABSENT


def _waits(profile: Profile, host: Ranges, start: Ints, end: Ints, is_send: Mask) -> tuple[Ints, Ints]:
    """Return since when the program waited for each operation, or ABSENT, and when the operation ended.

    No trace records these waits. One shows as a silence outside the operators, at whose end the operation ends.
    """
    moments = np.unique(np.r_[host.start_ns, host.end_ns])
    computing = Intervals.union(profile.gpu.start_ns, profile.gpu.end_ns).within(moments[:-1], moments[1:]) > 0
    is_silent = ~computing & (np.diff(moments) > _MIN_WAIT_NS)
    began, ended = moments[:-1][is_silent], moments[1:][is_silent]
    since, until = np.full(len(end), ABSENT), end.copy()
    for at in np.lexsort((end, is_send)).tolist():
        near = np.arange(
            np.searchsorted(ended, max(end[at] - _MAX_LATE_END_NS, start[at])), np.searchsorted(began, end[at])
        )
        lengths = np.minimum(ended[near], end[at]) - np.maximum(began[near], start[at])
        if lengths.max(initial=0) > _MIN_WAIT_NS:
            silence = near[lengths.argmax()]
            since[at], until[at] = max(began[silence], start[at]), min(ended[silence], end[at])
            began[silence] = until[at]
    return since, until

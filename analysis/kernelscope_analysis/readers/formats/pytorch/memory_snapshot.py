"""Read PyTorch's memory snapshots, as `torch.cuda.memory._dump_snapshot` writes them.

Reads segments, blocks, the allocator's events, named ranges and Python frames. C++ frames are dropped. The key
`kernelscope` holds what Kernelscope's own recorder adds.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import size
from kernelscope_analysis.profile import Device, Profile
from kernelscope_analysis.readers.files.limits import LimitError
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.parsing import plain_pickle
from kernelscope_analysis.snapshot import FORMAT, Action, Blocks, Column, Events, Frame, Label, Snapshot

MAX_BYTES, MAX_ENTRIES = 10**9, 5_000_000  # events and blocks; each takes about 600 bytes once it is loaded
MAX_DEVICES, MAX_FRAMES, MAX_TEXT = 1024, 400, 500
MAX_BLOCK_BYTES = 2**50

_ACTIONS = {
    "alloc": Action.ALLOCATE,
    "segment_alloc": Action.RESERVE,
    "segment_map": Action.RESERVE,
    "segment_free": Action.RELEASE,
    "segment_unmap": Action.RELEASE,
    "oom": Action.FAIL,
}
_FREES = ("free_requested", "free_completed", "free")  # a free appears twice, and the first spelling found counts
_PYTHON_FILE = re.compile(r"\.py$|^<.*>$")

Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Size = Annotated[int, Meta(gt=0, le=MAX_BLOCK_BYTES)]


class _Recorded(Struct):
    gpu: Text = ""
    capacity_bytes: Size | None = None
    limit_bytes: dict[int, Size] = {}  # by device
    labels: dict[int, tuple[str, str, str, str]] = {}  # a Label for each address


def recognises(source: Source) -> bool:
    head = source.raw_head
    has_segments = b"total_size" in head and b"allocated_size" in head
    return plain_pickle.is_pickle(head) and (has_segments or b"device_traces" in head)


def read(source: Source) -> list[Profile]:
    whole = _load(source)
    try:
        return [_profile(source.name, {"segments": whole} if isinstance(whole, list) else whole)]
    except (TypeError, AttributeError) as error:
        raise ValueError from error


def _load(source: Source) -> Any:
    with source.on_disk("snapshot.pickle") as path:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(source.name, size(MAX_BYTES))
        content = path.read_bytes()
    # An entry makes a dictionary and at most one list, and other bytes have these values by chance.
    if content.count(b"}") + content.count(b"]") > 4 * MAX_ENTRIES:
        raise _too_large(source.name, f"{MAX_ENTRIES:,} entries")
    return plain_pickle.load(content, source.name)


def _too_large(name: str, limit: str) -> LimitError:
    return LimitError(f"{name} holds over {limit}, the limit for a snapshot. Record it with a lower `max_entries`.")


def _profile(name: str, whole: dict[str, Any]) -> Profile:
    segments, traces = whole["segments"], whole.get("device_traces", [])[:MAX_DEVICES]
    annotations = whole.get("external_annotations", [])
    if sum(len(each["blocks"]) + 1 for each in segments) + sum(map(len, traces)) + len(annotations) > MAX_ENTRIES:
        raise _too_large(name, f"{MAX_ENTRIES:,} entries")
    recorded, stacks = msgspec.convert(whole.get("kernelscope", {}), _Recorded), _Stacks()
    labels = {address: Label(*map(_text, texts)) for address, texts in recorded.labels.items()}
    starts = [(_text(each["name"]), int(each["time_us"]) * 1000) for each in annotations if each["stage"] == "START"]
    by_device: dict[int, list[Any]] = {device: [] for device, trace in enumerate(traces) if trace}
    for segment in segments:
        by_device.setdefault(range(MAX_DEVICES)[segment.get("device", 0)], []).append(segment)
    if not by_device:
        raise InputError(f"{name} is a memory snapshot of a process that had no GPU memory. Take it during a step.")
    profile = Profile(format=FORMAT, source=name)
    for device, own in sorted(by_device.items()):
        snapshot = Snapshot(
            source=name,
            device=device,
            events=_events(traces[device] if device < len(traces) else [], stacks),
            blocks=_blocks([block for segment in own for block in _in_use(segment, stacks)]),
            segments=_blocks([(segment["address"], segment["total_size"], 0) for segment in own]),
            stacks=stacks.distinct,
            annotations=starts,
            labels=labels,
            is_expandable=any(segment.get("is_expandable") for segment in own),
            limit_bytes=recorded.limit_bytes.get(device),
        )
        profile.snapshots.append(snapshot)
        if recorded.gpu:
            profile.devices[device] = Device(name=_text(recorded.gpu), memory_bytes=recorded.capacity_bytes)
    return profile


def _text(text: str) -> str:
    return text[-MAX_TEXT:].encode(errors="replace").decode()  # a pickle may hold half of a surrogate pair


def _events(trace: list[dict[str, Any]], stacks: "_Stacks") -> Events:
    spellings = {event["action"] for event in trace}
    actions = _ACTIONS | dict.fromkeys([each for each in _FREES if each in spellings][:1], Action.FREE)
    kept = [event for event in trace if event["action"] in actions]
    return Events(
        action=_column(actions[event["action"]] for event in kept),
        address=_column(event["addr"] if "addr" in event else event["device_free"] for event in kept),
        bytes=_column((event["size"] for event in kept), MAX_BLOCK_BYTES),
        time_ns=_column((event.get("time_us", 0) for event in kept), 2**62 // 1000) * 1000,
        stack=_column(stacks.code(event.get("frames")) if event["action"] in ("alloc", "oom") else 0 for event in kept),
    )


def _in_use(segment: dict[str, Any], stacks: "_Stacks") -> Iterable[tuple[int, int, int]]:
    address = segment["address"]
    for block in segment["blocks"]:
        if block["state"] == "active_allocated":
            frames = block.get("frames") or (block.get("history") or [block])[0].get("frames")  # before 2.1
            yield address, block.get("requested_size") or block["size"], stacks.code(frames)
        address += block["size"]


def _blocks(rows: list[tuple[int, int, int]]) -> Blocks:
    addresses, sizes, stacks = zip(*rows, strict=True) if rows else ((), (), ())
    return Blocks(_column(addresses), _column(sizes, MAX_BLOCK_BYTES), _column(stacks))


def _column(values: Iterable[int], most: int = 2**62) -> Column:
    column = np.fromiter(values, np.int64)
    if ((column < 0) | (column > most)).any():
        raise ValueError
    return column


class _Stacks:
    """This gives each distinct stack a code. Events share their frames, so a stack is first known by their ids."""

    def __init__(self) -> None:
        self.distinct: list[tuple[Frame, ...]] = [()]
        self._by_ids: dict[tuple[int, ...], int] = {}
        self._by_frames: dict[tuple[Frame, ...], int] = {(): 0}

    def code(self, frames: list[dict[str, Any]] | None) -> int:
        if not frames:
            return 0
        frames = frames[:MAX_FRAMES]
        if (code := self._by_ids.get(ids := tuple(map(id, frames)))) is None:
            stack = tuple(
                Frame(_text(frame["filename"]), int(frame["line"]), _text(frame["name"]))
                for frame in reversed(frames)
                if _PYTHON_FILE.search(frame["filename"][-MAX_TEXT:]) or frame["name"] == "<module>"
            )
            code = self._by_ids[ids] = self._by_frames.setdefault(stack, len(self.distinct))
            if code == len(self.distinct):
                self.distinct.append(stack)
        return code

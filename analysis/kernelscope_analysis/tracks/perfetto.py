"""Export a stored timeline as a gzipped Chrome JSON trace, with the categories and arguments that PyTorch uses."""

import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from kernelscope_analysis.tracks.store import StoredRank

LEAD_NS = 1000  # PyTorch writes a time of 0 for one that it lost
GZIP = 16 + zlib.MAX_WBITS
LAUNCHES_PER_RANK = 1 << 31
_COLUMNS = ["start", "duration", "row", "name", "details", "style", "launch", "link_row", "link_start"]


class _Row(NamedTuple):
    """A row's ids and arguments are kept as ready JSON members."""

    ids: str
    arguments: str


def chrome_trace(ranks: Iterable[StoredRank]) -> Iterator[bytes]:
    """Yield the gzipped trace in chunks, with only one block in memory at a time."""
    packer = zlib.compressobj(1, wbits=GZIP)
    yield packer.compress(b'{"displayTimeUnit":"ns","traceEvents":[')
    ids, comma, devices = count(1), "", dict[int, str]()
    for number, rank in enumerate(rank for rank in ranks if not rank.process.together):
        for events in _events(rank, number, ids):
            if events:
                yield packer.compress((comma + "\n" + ",\n".join(events)).encode())
                comma = ","
        if rank.process.device:
            devices |= {track.device: rank.process.device for track in rank.outline.tracks if track.role == "stream"}
    described = json.dumps([{"id": device, "name": name} for device, name in devices.items()])
    yield packer.compress(f'\n],"deviceProperties":{described}}}\n'.encode()) + packer.flush()


def _events(rank: StoredRank, number: int, ids: Iterator[int]) -> Iterator[list[str]]:
    outline, texts = rank.outline, rank.texts
    rows, metadata = _rows(rank, ids)
    yield metadata
    # Ranks that seem never to have run together were timed by different clocks.
    offset = rank.process.offset_ns if rank.process.offset_ns < outline.end - outline.start else 0
    shift = offset + LEAD_NS - min(outline.start, 0)
    names = [json.dumps(name) for name in texts.names]
    # Longest first, so that of two events that start together the outer one comes first.
    for block in sorted((block for block in rank.blocks if not block.is_merged), key=lambda block: -block.level):
        events = []
        spans = rank.spans(block)[_COLUMNS].tolist()
        for start, duration, row, name, details, style, launch, call_row, called in spans:
            if not (category := outline.styles[style].category):
                continue
            correlation = f'"correlation":{number * LAUNCHES_PER_RANK + launch}' if launch else ""
            arguments = ",".join(filter(None, (rows[row].arguments, correlation, texts.details[details][1:-1])))
            events.append(
                f'{{"ph":"X","cat":"{category}","name":{names[name]},{rows[row].ids},'
                f'"ts":{_us(start + shift)},"dur":{_us(duration)},"args":{{{arguments}}}}}'
            )
            if launch and rows[row].arguments:
                # Each end of a flow binds to the event that encloses its time.
                flow = f'"cat":"ac2g","name":"launch","id":{next(ids)}'
                inside = start + shift + min(duration, 1)
                events.append(f'{{"ph":"s",{flow},{rows[call_row].ids},"ts":{_us(called + shift + 1)}}}')
                events.append(f'{{"ph":"f","bp":"e",{flow},{rows[row].ids},"ts":{_us(inside)}}}')
        yield events


def _rows(rank: StoredRank, ids: Iterator[int]) -> tuple[dict[int, _Row], list[str]]:
    """Assign threads to rows. A thread's events must nest, so each row of a stream gets a thread of its own."""
    rows: dict[int, _Row] = {}
    metadata: list[dict[str, Any]] = []
    tids: dict[int | str, int] = {}
    pids = {"thread": next(ids), "stream": next(ids)}
    for role, title in (("thread", "host"), ("stream", "GPU")):
        name = f"Rank {rank.process.rank} {title}"
        metadata.append({"name": "process_name", "pid": pids[role], "args": {"name": name}})
    for track in rank.outline.tracks:
        if track.role not in pids:
            continue
        pid, is_stream, title = pids[track.role], track.role == "stream", track.frames_of or track.title
        for lane in range(track.rows):
            thread = track.first_row + lane if is_stream else title
            if thread not in tids:
                tids[thread], name = next(ids), f"{title} ({lane + 1})" if lane else title
                metadata.append({"name": "thread_name", "pid": pid, "tid": tids[thread], "args": {"name": name}})
            arguments = f'"device":{track.device},"stream":{track.stream}' if is_stream else ""
            rows[track.first_row + lane] = _Row(f'"pid":{pid},"tid":{tids[thread]}', arguments)
    return rows, [json.dumps({"ph": "M", **each}) for each in metadata]


def _us(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"

"""Write and open a timeline's files. timeline.json lists the ranks; timeline.bin holds separately read parts."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from msgspec import structs

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.metrics.collectives import RankCollectives, World
from kernelscope_analysis.profile import Device, Strings
from kernelscope_analysis.replay.job import MAX_RANKS
from kernelscope_analysis.tracks import marks, pyramid
from kernelscope_analysis.tracks.layout import Layout, lay_out, whole_time
from kernelscope_analysis.tracks.model import (
    SPAN,
    VERSION,
    Block,
    Contents,
    Extent,
    Index,
    Outline,
    RankEntry,
    SpanArray,
    Texts,
    ends,
)
from kernelscope_analysis.tracks.styles import STYLES
from kernelscope_analysis.tracks.together import Together

CONTENTS, DATA = "timeline.json", "timeline.bin"

Read = Callable[[int, int], bytes]  # so many bytes of the data file, from an offset


class StoredRank:
    def __init__(self, process: RankEntry, read: Read) -> None:
        self.process, self._read = process, read
        index = msgspec.json.decode(self._unpack(process.index), type=Index)
        self.outline, self.blocks = index.outline, index.blocks

    @cached_property
    def texts(self) -> Texts:
        return msgspec.json.decode(self._unpack(self.process.texts), type=Texts)

    def spans(self, block: Block) -> SpanArray:
        planes = np.frombuffer(self._unpack(block.extent), np.uint8).reshape(SPAN.itemsize, -1)
        return np.ascontiguousarray(planes.T).view(SPAN)[:, 0]

    def _unpack(self, extent: Extent) -> bytes:
        import pyarrow

        return pyarrow.decompress(self._read(*extent[:2]), extent[2], codec="zstd", asbytes=True)


def processes_in(contents: bytes) -> list[RankEntry]:
    """Return the stored ranks, or none if this release cannot read their version."""
    if msgspec.json.decode(contents)["version"] != VERSION:
        return []
    return msgspec.json.decode(contents, type=Contents).processes


def open_folder(folder: Path) -> list[StoredRank]:
    def read(offset: int, size: int) -> bytes:
        with (folder / DATA).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    return [StoredRank(process, read) for process in processes_in((folder / CONTENTS).read_bytes())]


def write(folder: Path, evidence: Evidence, fixes: Mapping[str, marks.MarkedFix]) -> list[Path]:
    world, processes, job = evidence.world, [], evidence.graph.job
    earliest, together = (
        min(rank.clock_ns for rank in world.ranks),
        Together(world.typical, [rank.rank for rank in world.stragglers]),
    )
    shown = sorted(job.ranks.tolist()) if job else _first_ranks(world)
    with (folder / DATA).open("wb") as file:
        for index, rank in enumerate(world.ranks):
            profile, is_analysed = rank.timeline.profile, rank is world.typical
            layout = lay_out(rank, is_analysed)
            outline = _outline(layout, rank, evidence, fixes)
            if index in shown:
                together.add(rank, layout)
            if is_analysed:
                analysed = outline
            device = profile.devices.get(rank.timeline.device, Device()).name
            extents = write_rank(file, layout.spans, outline, layout.names, layout.details)
            processes.append(RankEntry(rank.rank, is_analysed, rank.clock_ns - earliest, device, *extents))
        if shown:
            layout = together.finish()
            start, end = whole_time(layout)
            outline = structs.replace(analysed, start=start, end=end, tracks=layout.tracks, highlights=[], explained="")
            extents = write_rank(file, layout.spans, outline, layout.names, layout.details)
            processes.append(
                RankEntry(world.typical.rank, False, 0, "", *extents, [world.ranks[at].rank for at in shown])
            )
    (folder / CONTENTS).write_bytes(msgspec.json.encode(Contents(VERSION, processes)))
    return [folder / DATA, folder / CONTENTS]


def _first_ranks(world: World) -> list[int]:
    """Return the ranks to show together where no replay has chosen them. One rank needs no such view."""
    others = [index for index, rank in enumerate(world.ranks) if rank is not world.typical][: MAX_RANKS - 1]
    return sorted([world.index(world.typical), *others]) if others else []


def write_rank(
    file: BinaryIO, events: SpanArray, outline: Outline, names: Strings, details: Strings
) -> tuple[Extent, Extent]:
    """Write one rank's blocks, and return where its index and its texts are."""
    # A profile's strings also hold stacks and arguments, which a shared timeline should not.
    counts = np.bincount(events["name"])
    used = np.flatnonzero(counts)
    events["name"] = (np.cumsum(counts > 0) - 1)[events["name"]]
    texts = Texts([names[code] for code in used.tolist()], details.texts, counts[used].tolist(), [])
    blocks = []
    for is_merged, level, spans in pyramid.blocks(events):
        # The same byte of every span, side by side, packs far better than whole spans do.
        extent = _pack(file, spans.view(np.uint8).reshape(-1, SPAN.itemsize).T.tobytes())
        blocks.append(Block(is_merged, level, int(spans["start"][0]), int(ends(spans).max()), extent))
        texts.names_in_block.append([] if is_merged else np.unique(spans["name"]).tolist())
    return _pack(file, msgspec.json.encode(Index(outline, blocks))), _pack(file, msgspec.json.encode(texts))


def _outline(
    layout: Layout, rank: RankCollectives, evidence: Evidence, fixes: Mapping[str, marks.MarkedFix]
) -> Outline:
    if rank is evidence.world.typical:
        highlights, (first, last) = marks.mark(layout, evidence, fixes), marks.replayed_steps(evidence)
        candidates = np.arange(first, last + 1)
        explained = f"step {first + 1}" if first == last else f"steps {first + 1} to {last + 1}"
        explained = f"the middle of {explained}" if evidence.graph.steps % 1 else explained
    else:
        highlights, candidates, explained = [], np.flatnonzero(rank.steps.steady), ""
    opening = int(candidates[np.argsort(rank.steps.periods_ns[candidates])[(len(candidates) - 1) // 2]])
    start, end = whole_time(layout)
    return Outline(
        start=start,
        end=end,
        opening=marks.step_time(layout.steps, opening),
        tracks=layout.tracks,
        styles=list(STYLES.values()),
        highlights=highlights,
        explained=explained,
    )


def _pack(file: BinaryIO, content: bytes) -> Extent:
    import pyarrow

    offset = file.tell()
    return offset, file.write(pyarrow.compress(content, codec="zstd", asbytes=True)), len(content)

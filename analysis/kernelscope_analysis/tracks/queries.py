"""Answer the viewer's queries about a stored rank. Each reads only the blocks that it needs."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from kernelscope_analysis.names import operator_name, short_name
from kernelscope_analysis.tracks import pyramid
from kernelscope_analysis.tracks.model import SPAN, SpanArray, ends
from kernelscope_analysis.tracks.store import StoredRank

MAX_PIXELS, MAX_ROWS = 4096, 64
MAX_LABEL_LENGTH = 120
_IS_SHORTENED = re.compile(r"<|Cijk|^_Z")

Place = tuple[int, int]  # an event's start and row


class Window(Struct):
    """A window holds columns of spans, in order of row and start."""

    grain: int  # events shorter than this are merged
    labels: list[str]
    row: list[int]
    start: list[int]
    duration: list[int]
    count: list[int]
    fill: list[int]  # in percent
    style: list[int]
    label: list[int]
    marked: list[int]  # 1 where the chosen highlight includes it


class TimelineEvent(Struct):
    row: int
    start: int
    duration: int
    style: int
    label: str
    name: str
    details: dict[str, Any]
    highlights: list[str]
    link: "TimelineEvent | None" = None


class SearchResult(Struct):
    matches: int
    event: TimelineEvent | None


def window(rank: StoredRank, start: int, end: int, pixels: int, first_row: int = 0, highlight: str = "") -> Window:
    """Return MAX_ROWS rows of the time from start to end, at a grain of between half a pixel and two."""
    outline = rank.outline
    level = int(pyramid.level_of(2 * (end - start) // min(pixels, MAX_PIXELS)))
    level = min(level, pyramid.top_level(outline.end - outline.start))
    spans = np.concatenate([np.zeros(0, SPAN), *_visible(rank, start, end, level, first_row, first_row + MAX_ROWS)])
    spans = spans.take(np.lexsort((spans["start"], spans["row"])))
    bit = sum(1 << bit for bit, each in enumerate(outline.highlights) if each.key == highlight)
    _, firsts, label = np.unique(spans["name"], return_index=True, return_inverse=True)
    fill = np.where(spans["count"] > 1, spans["busy"] / spans["duration"].clip(min=1) * 100, 100)
    return Window(
        grain=int(pyramid.GRAINS[level]),
        labels=[_label(rank, span) for span in spans[firsts]],
        label=label.tolist(),
        fill=fill.astype(int).tolist(),
        marked=(spans["marks"] & np.uint64(bit) > 0).astype(int).tolist(),
        **{column: spans[column].tolist() for column in ("row", "start", "duration", "count", "style")},
    )


def event_at(rank: StoredRank, row: int, time: int) -> TimelineEvent | None:
    """Return the event at this place, with the other end of its launch."""
    span = _span_at(rank, row, time)
    return None if span is None else _linked(rank, span)


def search(
    rank: StoredRank, text: str, time: int, row: int, backwards: bool = False, is_exact: bool = False
) -> SearchResult:
    """Find the next event whose name holds the text in any case, or is that text. It wraps around at the end."""
    texts, wanted = rank.texts, text.casefold().removesuffix("…")
    # The short name of a template, or of a mangled or Tensile kernel, has words that the whole one lacks.
    codes = {code for code, name in enumerate(texts.names) if is_exact and name == text} or {
        code
        for code, name in enumerate(texts.names)
        if wanted in name.casefold() or (_IS_SHORTENED.search(name) and wanted in short_name(name).casefold())
    }
    span = _next(rank, codes, (time, row), backwards)
    if span is None:
        span = _next(rank, codes, (rank.outline.end if backwards else rank.outline.start, -1), backwards)
    return SearchResult(sum(texts.counts[code] for code in codes), None if span is None else _linked(rank, span))


def _visible(rank: StoredRank, start: int, end: int, level: int, first_row: int, end_row: int) -> Iterator[SpanArray]:
    for block in rank.blocks:
        is_of_level = block.level == level if block.is_merged else block.level >= level
        if is_of_level and block.first < end and block.reach > start:
            spans = rank.spans(block)
            in_rows = (spans["row"] >= first_row) & (spans["row"] < end_row)
            yield spans.compress(in_rows & (spans["start"] < end) & (ends(spans) > start))


def _span_at(rank: StoredRank, row: int, time: int) -> np.void | None:
    return next((spans[0] for spans in _visible(rank, time, time + 1, 0, row, row + 1) if len(spans)), None)


def _next(rank: StoredRank, codes: set[int], after: Place, backwards: bool) -> np.void | None:
    """Find the next span with one of these names. A backward search negates the times and rows."""
    sign = -1 if backwards else 1
    time, row = sign * after[0], sign * after[1]
    candidates = [
        (sorted((sign * block.first, sign * block.reach)), block)
        for block, names in zip(rank.blocks, rank.texts.names_in_block, strict=True)
        if not codes.isdisjoint(names)
    ]
    best: tuple[Place, np.void] | None = None
    for (nearest, furthest), block in sorted(candidates, key=lambda each: each[0]):
        if furthest < time or (best and nearest > best[0][0]):
            continue
        spans = rank.spans(block)
        starts, rows = sign * spans["start"], sign * spans["row"]
        later = np.flatnonzero(
            np.isin(spans["name"], list(codes)) & ((starts > time) | (starts == time) & (rows > row))
        )
        if len(later):
            first = later[np.lexsort((rows[later], starts[later]))[0]]
            place = int(starts[first]), int(rows[first])
            best = (place, spans[first]) if not best or place < best[0] else best
    return best[1] if best else None


def _linked(rank: StoredRank, span: np.void) -> TimelineEvent:
    event = _event(rank, span)
    if span["launch"] and (other := _span_at(rank, int(span["link_row"]), int(span["link_start"]))) is not None:
        event.link = _event(rank, other)
    return event


def _event(rank: StoredRank, span: np.void) -> TimelineEvent:
    return TimelineEvent(
        row=int(span["row"]),
        start=int(span["start"]),
        duration=int(span["duration"]),
        style=int(span["style"]),
        label=_label(rank, span),
        name=rank.texts.names[span["name"]],
        details=json.loads(rank.texts.details[span["details"]]),
        highlights=[each.title for bit, each in enumerate(rank.outline.highlights) if int(span["marks"]) >> bit & 1],
    )


def _label(rank: StoredRank, span: np.void) -> str:
    name = rank.texts.names[span["name"]]
    is_kernel = rank.outline.styles[span["style"]].category == "kernel"
    return (short_name(name) if is_kernel and not name.startswith("aten::") else operator_name(name))[:MAX_LABEL_LENGTH]

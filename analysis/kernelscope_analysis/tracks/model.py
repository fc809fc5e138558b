"""Define what a stored timeline is made of. Any change but a new field with a default needs a new VERSION."""

from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

VERSION = 1

# A span is one event, or several short ones merged. No two events of a row overlap, so row and start name an event.
SPAN = np.dtype(
    [
        ("start", "<i8"),  # in ns, as are the other times
        ("duration", "<i8"),
        ("busy", "<i8"),  # how much of that its events fill
        ("count", "<i4"),  # of events. Where there are several, the fields from `name` on are the longest one's
        ("marks", "<u8"),  # bit N: Outline.highlights[N] includes it
        ("row", "<i4"),
        ("name", "<i4"),  # in Texts.names
        ("details", "<i4"),  # in Texts.details
        ("style", "u1"),  # in Outline.styles
        ("launch", "<i4"),  # shared by a call and the work that it launched; 0 for none
        ("link_row", "<i4"),  # the launch call of GPU work, or the first work of a call
        ("link_start", "<i8"),
    ]
)
SpanArray = NDArray[Any]
Extent = tuple[int, int, int]  # in the data file: offset, bytes, and bytes once unpacked


class Style(Struct, frozen=True):
    colour: str  # a `data-work` of the pages
    label: str
    category: str = ""  # as PyTorch's traces have it; none for what the analysis added


class Track(Struct):
    role: Literal["steps", "idle", "stream", "thread"]
    title: str
    first_row: int
    rows: int
    device: int = 0
    stream: int = 0
    frames_of: str | None = None  # the title of the thread whose Python frames it holds. Such tracks come last


class Highlight(Struct):
    key: str  # a finding's cause, or "critical_path"
    title: str
    place: tuple[int, int] | None  # the step that shows it best; None if it includes nothing


class Outline(Struct, kw_only=True):
    """The outline holds all that a viewer needs before it asks for a window."""

    start: int
    end: int
    opening: tuple[int, int]
    tracks: list[Track]
    styles: list[Style]
    highlights: list[Highlight]
    explained: str  # in words: the steps that the highlights and the causes of idle time cover


class Block(Struct, array_like=True):
    is_merged: bool
    level: int
    first: int  # the earliest start
    reach: int  # the latest end
    extent: Extent


class Index(Struct):
    outline: Outline
    blocks: list[Block]


class Texts(Struct):
    names: list[str]
    details: list[str]  # JSON objects, with the keys of PyTorch's traces
    counts: list[int]  # of events, by name
    names_in_block: list[list[int]]


class RankEntry(Struct):
    rank: int
    is_analysed: bool
    offset_ns: int  # from the run's earliest rank
    device: str
    index: Extent
    texts: Extent
    together: list[int] = []  # the ranks whose GPU work this entry shows on one clock, in place of one rank


class Contents(Struct):
    version: int
    processes: list[RankEntry]


def ends(spans: SpanArray) -> NDArray[np.int64]:
    """Return each span's end. An event that took no time still takes up a nanosecond."""
    return spans["start"] + np.maximum(spans["duration"], 1)

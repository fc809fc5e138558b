"""Define what a memory snapshot holds: the state of one GPU's allocator, and the events that led to it."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FORMAT = "PyTorch memory snapshot"

Column = NDArray[np.int64]


class Action(IntEnum):
    ALLOCATE = 0
    FREE = 1
    RESERVE = 2  # the allocator takes a segment from the driver
    RELEASE = 3  # it gives one back
    FAIL = 4  # an allocation finds no memory; `address` is then what the driver had free


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Events(NamedTuple):
    """These are the allocator's events, oldest first. The earliest may have been overwritten."""

    action: Column
    address: Column
    bytes: Column
    time_ns: Column  # zero where PyTorch is too old to record it
    stack: Column  # an index into Snapshot.stacks


class Blocks(NamedTuple):
    address: Column
    bytes: Column
    stack: Column


class Label(NamedTuple):
    """A label says what a block holds. PyTorch records none, but Kernelscope's own recorder does."""

    category: str
    dtype: str
    name: str  # the parameter's
    module: str  # the classes around it, from outer to inner


@dataclass
class Snapshot:
    source: str
    device: int
    events: Events
    blocks: Blocks  # in use when the snapshot was taken
    segments: Blocks  # reserved then
    stacks: list[tuple[Frame, ...]]  # Python frames, outermost first; the first stack is empty
    annotations: list[tuple[str, int]] = field(default_factory=list)  # the name and start of each named range
    labels: dict[int, Label] = field(default_factory=dict)  # by the block's address
    is_expandable: bool = False  # `expandable_segments` is on
    limit_bytes: int | None = None  # the most that the allocator may reserve, where the recorder noted it
    rank: int | None = None

"""A history gives each allocation's size, lifetime and origin, whether it comes from a snapshot or from a trace."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.profile import Ints, Mask, Table
from kernelscope_analysis.snapshot import Label

BEFORE = -1  # the start of an allocation that is older than the history
BLOCK_BYTES = 512  # the allocator rounds every request up to this


class Phase(IntEnum):
    UNKNOWN = 0  # nothing was recorded of its origin
    LOADING = 1  # a model is built, moved or loaded
    FORWARD = 2
    BACKWARD = 3
    OPTIMIZER = 4
    OTHER = 5  # the program's own code, outside its model


class Operation(StrEnum):
    """These are the kinds of operation that the analysis of memory tells apart."""

    MATMUL = "matmul"
    WEIGHT_CAST = "weight cast"
    NORM = "norm"
    SOFTMAX = "softmax"
    CROSS_ENTROPY = "cross entropy"
    RECOMPUTATION = "recomputation"
    OPTIMIZER_STATE = "optimizer state"
    CACHE = "cache"


class Site(NamedTuple):
    """A site is a place in the program that allocates."""

    phase: Phase = Phase.UNKNOWN
    calls: tuple[Hashable, ...] = ()  # the position in each call that leads to it, from the model inwards
    operation: Operation | None = None
    name: str | None = None  # of the operator or function
    module: str | None = None
    source: str | None = None


class Allocations(Table):
    start: Ints  # the event that made it, or BEFORE
    end: Ints  # the event that freed it, or the number of events
    bytes: Ints
    address: Ints
    site: Ints  # an index into History.sites

    TEXT = ()


class Failure(NamedTuple):
    event: int
    bytes: int
    device_free_bytes: int
    site: int


@dataclass
class History:
    allocations: Allocations  # in the order of their start
    sites: list[Site]
    time_ns: Ints  # of each event
    allocated: Ints  # bytes after each event
    reserved: Ints | None
    optimizer_steps: Ints  # the first event after each optimizer step began
    step_marks: Ints  # likewise, after each marked step began
    optimizer: str = ""  # its class
    labels: dict[int, Label] = field(default_factory=dict)  # by row
    failure: Failure | None = None  # the last one that the operator could not work around
    parameter_dtype: str | None = None

    def __len__(self) -> int:
        return len(self.time_ns)

    def where(self, test: Callable[[Site], object]) -> Mask:
        """Select the allocations whose site passes the test."""
        return np.array([bool(test(site)) for site in self.sites], bool)[self.allocations.site]

    def in_phase(self, *phases: Phase) -> Mask:
        return self.where(lambda site: site.phase in phases)

    def made_by(self, *operations: Operation) -> Mask:
        return self.where(lambda site: site.operation in operations)

    def live_at(self, event: int) -> Mask:
        return (self.allocations.start <= event) & (self.allocations.end > event)


def rounded(sizes: Ints) -> Ints:
    return -(-sizes // BLOCK_BYTES) * BLOCK_BYTES


def pair(events: Ints, is_free: Mask, address: Ints, sizes: Ints, site: Ints, count: int) -> Allocations:
    """Match each allocation with the next event at its address. A free without one is of an older allocation."""
    order = np.argsort(address, kind="stable")
    has_next = np.r_[address[order][1:] == address[order][:-1], False][: len(order)]
    end, is_matched = np.full(len(order), count), np.zeros(len(order), bool)
    end[order[has_next]] = events[order[np.flatnonzero(has_next) + 1]]
    is_matched[order[np.flatnonzero(has_next & ~is_free[order]) + 1]] = True
    rows = np.r_[np.flatnonzero(is_free & ~is_matched), np.flatnonzero(~is_free)]
    is_older = is_free[rows]
    return Allocations(
        start=np.where(is_older, BEFORE, events[rows]),
        end=np.where(is_older, events[rows], end[rows]),
        bytes=sizes[rows],
        address=address[rows],
        site=np.where(is_older, 0, site[rows]),
    )


def bytes_in_use(start: Ints, end: Ints, sizes: Ints, count: int) -> Ints:
    """Return the bytes that these allocations hold after each of `count` events."""
    change = np.bincount(start.clip(0, count), sizes, count + 1) - np.bincount(end.clip(0, count), sizes, count + 1)
    return np.cumsum(change[:count]).clip(max=2**62).astype(np.int64)

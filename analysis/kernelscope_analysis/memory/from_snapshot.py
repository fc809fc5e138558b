"""Make the history of a snapshot. Its last state is known, so it can be run backwards from there."""

from collections import Counter

import numpy as np

from kernelscope_analysis.memory.history import (
    BEFORE,
    Allocations,
    Failure,
    History,
    Phase,
    bytes_in_use,
    pair,
    rounded,
)
from kernelscope_analysis.memory.stacks import sites_of
from kernelscope_analysis.metrics.attribution import OPTIMIZER_STEP
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.snapshot import Action, Events, Snapshot

STEP_MARK = "ProfilerStep#"


def history_of(snapshot: Snapshot) -> History:
    events, sites = snapshot.events, sites_of(snapshot.stacks)
    count = len(events.action) + 1  # the snapshot itself is the last event
    is_backward = (events.action == Action.ALLOCATE) & (events.stack == 0) & events.stack.any()
    if is_backward.any() and not any(site.phase == Phase.FORWARD for site in sites):  # a model made of functions
        sites = [site._replace(phase=Phase.FORWARD) if site.phase == Phase.OTHER else site for site in sites]
    site = np.where((events.stack == 0) & events.stack.any(), len(sites) - 1, events.stack)
    allocations = _allocations(snapshot, site, count)

    lasting = np.flatnonzero(allocations.end == count)
    addresses = zip(lasting.tolist(), allocations.address[lasting].tolist(), strict=True)
    labels = {row: snapshot.labels[address] for row, address in addresses if address in snapshot.labels}
    dtypes = Counter[str]()
    for row, label in labels.items():
        dtypes[label.dtype] += int(allocations.bytes[row]) * (label.category == "parameters")
    time_ns = np.maximum.accumulate(np.r_[events.time_ns, 0])
    optimizers = [(name, time) for name, time in snapshot.annotations if OPTIMIZER_STEP.match(name)]
    return History(
        allocations=allocations,
        sites=sites,
        time_ns=time_ns - time_ns[0],
        allocated=bytes_in_use(allocations.start, allocations.end, allocations.bytes, count),
        reserved=_reserved(snapshot),
        optimizer_steps=_events_at(time_ns, [time for _, time in optimizers]),
        step_marks=_events_at(time_ns, [time for name, time in snapshot.annotations if name.startswith(STEP_MARK)]),
        optimizer=optimizers[-1][0] if optimizers else "",
        labels=labels,
        failure=_failure(events, site),
        parameter_dtype=max(+dtypes, key=dtypes.__getitem__, default=None),
    )


def _allocations(snapshot: Snapshot, site: Ints, count: int) -> Allocations:
    events, blocks = snapshot.events, snapshot.blocks
    rows = np.flatnonzero(events.action <= Action.FREE)
    is_free = events.action[rows] == Action.FREE
    seen = pair(rows, is_free, events.address[rows], rounded(events.bytes[rows]), site[rows], count)
    older = ~np.isin(blocks.address, seen.address[seen.end == count])
    rest = Allocations(
        start=BEFORE,
        end=count,
        bytes=rounded(blocks.bytes[older]),
        address=blocks.address[older],
        site=blocks.stack[older],
    )
    return Allocations.concatenate([rest, seen])


def _reserved(snapshot: Snapshot) -> Ints:
    action, sizes = snapshot.events.action, snapshot.events.bytes
    grown = np.cumsum(np.r_[np.select([action == Action.RESERVE, action == Action.RELEASE], [sizes, -sizes]), 0])
    return (grown + snapshot.segments.bytes.sum() - grown[-1]).clip(min=0)


def _events_at(time_ns: Ints, moments: list[int]) -> Ints:
    """Return the first event from each moment on. Named ranges outlast the events that have been overwritten."""
    known = sorted(moment for moment in moments if time_ns[0] <= moment < 2**62)
    return np.searchsorted(time_ns[:-1], np.array(known, np.int64))


def _failure(events: Events, site: Ints) -> Failure | None:
    """Return the last failure, but none after which the same call went on, as cuDNN does with a smaller workspace."""
    made = np.flatnonzero(events.action == Action.ALLOCATE)
    failed = np.flatnonzero(events.action == Action.FAIL)
    next_site = np.r_[site[made], -1][np.searchsorted(made, failed)]
    if not len(failed := failed[next_site != site[failed]]):
        return None
    event = int(failed[-1])
    return Failure(event, int(events.bytes[event]), int(events.address[event]), int(site[event]))

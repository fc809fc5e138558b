"""The graph holds a few steady steps as a cycle of rows. A row launches one piece of GPU work, or waits for one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelscope_analysis.profile import Floats, Ints, Mask
from kernelscope_analysis.replay.edit import TimeScale

NONE = -(2**30)  # no such row, in this cycle or the one before


@dataclass
class Graph:
    """The graph has a row per launch or wait, in call order. A negative row number is in the previous cycle."""

    steps: float  # how many steps one cycle holds
    backlog_ns: Floats  # by stream: how far the GPU was behind the host when the recorded cycle began

    work: Ints  # the timeline row that is launched; -1 for a wait
    call: Ints  # the row in the profile's calls; -1 where none was recorded
    stream: Ints  # numbered from 0; -1 for a wait
    kind: Ints  # as Timeline.kind; -1 for a wait
    after: Ints  # the work that a wait is for, or the work on another stream that must end first
    slot: Ints  # the launch that must leave the queue before this one fits in

    # Host time since the previous row, in four parts.
    dispatch_ns: Floats  # the framework and the driver, which the profiler slows
    plain_ns: Floats  # long stretches of other code, which it does not
    input_ns: Floats  # fetching a batch
    profiler_ns: Floats  # the profiler's own pauses
    host_began_ns: Ints  # where that time lies in the recording
    host_ended_ns: Ints

    latency_ns: Floats  # from the call to the start on an idle GPU; for a wait, from the work's end to the return
    delay_ns: Floats  # more of that than a launch can explain, such as staging a copy
    gap_ns: Floats  # from the end of the work ahead to the start
    duration_ns: Floats

    unrecorded_input_ns: Floats | float = 0.0  # the part of input_ns that the trace lacks; negative if it has more
    is_on_cpu: bool = False  # the work runs in its call, so no wait for it can be removed
    job: "Job | None" = None  # the other ranks, which are then replayed with this one

    def __len__(self) -> int:
        return len(self.work)

    @property
    def is_wait(self) -> Mask:
        return self.work < 0

    @property
    def with_peers(self) -> list["Graph"]:
        """Return the graph of each replayed rank, by its place in the job."""
        return [self, *(self.job.peers if self.job else ())]

    @cached_property
    def own_durations_ns(self) -> list[Floats]:
        """Return each replayed rank's durations, without the waiting that the replay works out for itself."""
        if not (job := self.job):
            return [self.duration_ns]
        return [
            each.duration_ns
            - np.bincount(job.row, job.waiting_ns * (job.place == place), max(map(len, self.with_peers)))[: len(each)]
            for place, each in enumerate(self.with_peers)
        ]

    def input_at(self, scale: TimeScale) -> Floats:
        """Return the time in loaders: as recorded with the profiler, and as it was measured without."""
        return scale.plain * (self.input_ns - self.unrecorded_input_ns * scale.profiler)

    def pick(self, by_timeline_row: np.ndarray, for_waits: float = 0) -> np.ndarray:
        """Return a timeline column, by graph row."""
        return np.where(self.is_wait, for_waits, by_timeline_row[self.work]).astype(by_timeline_row.dtype)


@dataclass
class Job:
    """A job joins the graphs of several ranks. A rank's place is its position among them, and the analysed one is 0."""

    ranks: Ints  # by place: the rank's index in the run
    began_ns: Floats  # by place: when the recorded cycle began, on the common clock
    peers: list[Graph]  # from place 1 on, as is the next
    counterparts: list[Ints]  # by row: the analysed rank's row that does the same, or -1

    # These have an entry for each joined call.
    place: Ints
    row: Ints
    waiting_ns: Floats  # the part of its recorded duration that it waited for these ranks

    waits: Ints  # two rows of joined calls: each of the first cannot transfer before the one below it has begun

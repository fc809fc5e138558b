"""A timeline holds one process's GPU work in launch order, which every later stage indexes by row."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kernelscope_analysis.calls import GRAPH_LAUNCH
from kernelscope_analysis.kinds import KINDS, kernel_kind
from kernelscope_analysis.metrics.attribution import Sites, attribute
from kernelscope_analysis.metrics.graphs import attribute_with_graphs
from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.stated import stated, with_stated_sites
from kernelscope_analysis.profile import ABSENT, Ints, Mask, Profile, RangeKind, Work, factorize, mapped

KIND_KEYS = list(KINDS)


def timed_devices(profile: Profile) -> list[int]:
    """Return the GPUs that have a timeline, busiest first."""
    gpu = profile.gpu
    timed = (gpu.start_ns != ABSENT) & (gpu.work == Work.KERNEL)
    devices = factorize(gpu.device[timed])[0].tolist()
    return sorted(devices, key=lambda device: -gpu.duration_ns[timed & (gpu.device == device)].sum())


class Timeline:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.strings, self.devices = profile, profile.strings, timed_devices(profile)
        self.device = self.devices[0]
        rows = np.flatnonzero(profile.gpu.start_ns != ABSENT)
        rows = rows[np.argsort(profile.gpu.start_ns[rows], kind="stable")]
        issued = _issue_times(profile, rows)
        order = np.argsort(issued, kind="stable")
        self.gpu = profile.gpu.take(rows[order])
        self.gpu.stream = distinct(self.gpu.device, self.gpu.stream)[1]  # each GPU numbers its own
        self.issued_ns = issued[order]  # when the host asked for it
        self.launched: Mask = self.gpu.call != ABSENT
        self.is_kernel: Mask = self.gpu.work == Work.KERNEL
        self.is_unknown: Mask = self.gpu.work == Work.UNKNOWN

    def __len__(self) -> int:
        return len(self.gpu)

    @cached_property
    def in_graph(self) -> Mask:
        """Select the work that a graph replays."""
        is_graph = where_text(self.strings, self.profile.calls.name, GRAPH_LAUNCH.search)
        return np.append(is_graph, False)[self.gpu.call]

    @cached_property
    def sites(self) -> Sites:
        if self.in_graph.any() and not self.profile.framework:
            sites = attribute_with_graphs(self.profile, self.gpu, self.issued_ns, self.in_graph)
        else:
            sites = attribute(self.profile, self.gpu.call)
        return with_stated_sites(sites, self.profile, self.gpu.operator)

    @cached_property
    def kind(self) -> Ints:
        """Return each row's index into KIND_KEYS."""
        first, each = distinct(self.gpu.name, self.sites.operator)
        kinds = [kernel_kind(self.strings[self.gpu.name[row]], self.strings[self.sites.operator[row]]) for row in first]
        kind = np.array([KIND_KEYS.index(key) for key in kinds], np.int8)[each]
        if len(self.profile.operators):
            told = stated(self.profile, "kind", self.gpu.operator)
            kind[told != ABSENT] = mapped(told[told != ABSENT], lambda code: KIND_KEYS.index(self.strings[code]))
        kind[self.sites.in_optimizer & (kind == KIND_KEYS.index("elementwise"))] = KIND_KEYS.index("optimizer")
        kind[self.is_communication] = KIND_KEYS.index("communication")
        kind[~self.is_kernel] = KIND_KEYS.index("copy")
        kind[self.is_unknown] = KIND_KEYS.index("unknown")
        return kind

    def is_kind(self, *kinds: str, rows: Ints | slice = slice(None)) -> Mask:
        return np.array([key in kinds for key in KIND_KEYS])[self.kind[rows]]

    @cached_property
    def is_communication(self) -> Mask:
        """Select collectives by the kernel alone, so that ranks can be compared without attributing each."""
        return self.named(lambda name: kernel_kind(name) == "communication") | (self.gpu.collective != ABSENT)

    @cached_property
    def is_pytorch(self) -> bool:
        if self.profile.framework:
            return False
        has_operators = any((self.profile.ranges.kind == kind).any() for kind in (RangeKind.OPERATOR, RangeKind.FRAME))
        return bool(has_operators or self.named(lambda name: "at::native" in name or "triton_" in name).any())

    def named(self, test: Callable[[str], object]) -> Mask:
        return where_text(self.strings, self.gpu.name, test)

    def busy(self, rows: Mask | Ints | slice = slice(None)) -> Intervals:
        known = ~self.is_unknown[rows]
        return Intervals.union(self.gpu.start_ns[rows][known], self.gpu.end_ns[rows][known])


def _issue_times(profile: Profile, rows: Ints) -> Ints:
    """Return when each row was launched. Work without a recorded call follows its predecessor in its stream."""
    call, start = profile.gpu.call[rows], profile.gpu.start_ns[rows]
    launched = call != ABSENT
    if not launched.any():
        return start
    issued = np.where(launched, profile.calls.start_ns[call], ABSENT)
    for stream in groups(np.arange(len(rows)), profile.gpu.device[rows], profile.gpu.stream[rows]):
        if launched[stream].any():
            issued[stream] = np.where(launched[stream], issued[stream], np.maximum.accumulate(issued[stream]))
        else:
            issued[stream] = np.maximum.accumulate(issued)[stream]
    return issued

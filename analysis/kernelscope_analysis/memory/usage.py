"""Gather all that is known of one GPU's memory. The findings and the report's section are functions of this."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelscope_analysis.memory import from_snapshot, from_trace
from kernelscope_analysis.memory.categories import Category, categorise, states_per_parameter
from kernelscope_analysis.memory.history import BEFORE, BLOCK_BYTES, Allocations, History, Phase
from kernelscope_analysis.memory.leaks import MIN_LEAK_BYTES, Growth, find_growth
from kernelscope_analysis.memory.steps import Steps, find_steps
from kernelscope_analysis.profile import Ints, Profile
from kernelscope_analysis.snapshot import Label, Snapshot

# What a process takes beside the allocator, for its context and libraries: 0.74 GiB in a training job on an H100.
CONTEXT_BYTES = 800 * 10**6
SAME_PEAK = 0.95  # a trace counts whole blocks, and a snapshot what was asked for
DRIVER_SLACK_BYTES = 64 * 2**20  # a segment is up to 20 MiB larger than its request, and the driver keeps some back


@dataclass(eq=False)
class Usage:
    history: History
    steps: Steps
    category: Ints  # by allocation
    growth: Growth | None
    snapshot: Snapshot | None

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot) -> "Usage":
        history = from_snapshot.history_of(snapshot)
        return cls._of(history, find_steps(history), snapshot)

    @classmethod
    def of_trace(cls, profile: Profile, device: int) -> "Usage":
        history = from_trace.history_of(profile, device)
        steps = find_steps(history)
        sizes = from_trace.parameter_sizes(profile, int((steps.passes.backward < steps.passes.end).sum()))
        return cls._of(_with_weights(history, steps, sizes), steps, None)

    @classmethod
    def _of(cls, history: History, steps: Steps, snapshot: Snapshot | None) -> "Usage":
        category, growth = categorise(history, steps), find_growth(history, steps)
        if growth:
            category[growth.is_leaked & (category != Category.PARAMETERS)] = Category.LEAK
            # What leaked before the history began has no stack, but it has the same sizes.
            sizes, is_unknown = (
                history.allocations.bytes,
                history.in_phase(Phase.UNKNOWN) & (category == Category.OTHER),
            )
            category[is_unknown & np.isin(sizes, sizes[growth.is_leaked & (sizes > BLOCK_BYTES)])] = Category.LEAK
        return cls(history, steps, category, growth, snapshot)

    @cached_property
    def peak_event(self) -> int:
        """Return the last event at the peak, of which the most is known."""
        allocated = self.history.allocated
        return len(allocated) - 1 - int(np.argmax(allocated[::-1]))

    @property
    def peak_bytes(self) -> int:
        return int(self.history.allocated[self.peak_event])

    @cached_property
    def steady_steps(self) -> list[tuple[int, int]]:
        """Return the events of each whole step. The first is left out, since it may be warm-up or cut short."""
        whole = list(zip(self.steps.starts.tolist(), self.steps.ends.tolist(), strict=False))
        return whole[1:] or whole

    @cached_property
    def step_peaks(self) -> list[int]:
        return [int(self.history.allocated[first:last].max()) for first, last in self.steady_steps]

    def at_steady_peak(self) -> "Usage":
        """Return the usage with its peak in a steady step. Warm-up may peak higher, as when cuDNN tries algorithms."""
        if self.history.failure or max(self.step_peaks, default=self.peak_bytes) == self.peak_bytes:
            return self
        steady, (first, last) = replace(self), self.steady_steps[int(np.argmax(self.step_peaks))]
        steady.peak_event = first + int(np.argmax(self.history.allocated[first:last]))
        return steady

    def phase_at(self, event: int) -> Phase:
        """Return the phase of the latest allocation."""
        table = self.history.allocations
        row = np.searchsorted(table.start, event, side="right") - 1
        return self.history.sites[table.site[row]].phase if row >= 0 and table.start[row] != BEFORE else Phase.UNKNOWN

    def usable_bytes(self, capacity_bytes: int | None) -> int | None:
        """Return the most that the allocator can reserve. After a failure under a cap, it is at least this."""
        failure, reserved = self.history.failure, self.history.reserved
        if self.snapshot and self.snapshot.limit_bytes:
            return self.snapshot.limit_bytes
        if failure and reserved is not None:
            return int(reserved[failure.event]) + failure.device_free_bytes * (not self.has_unknown_cap)
        if not capacity_bytes:
            return None
        return max(capacity_bytes - CONTEXT_BYTES, 0 if reserved is None else int(reserved.max()))

    @property
    def has_unknown_cap(self) -> bool:
        """Return whether an allocation failed although the driver had room, and the snapshot does not say why."""
        failure, is_noted = self.history.failure, self.snapshot and self.snapshot.limit_bytes
        return bool(failure and not is_noted and failure.device_free_bytes > failure.bytes + DRIVER_SLACK_BYTES)


def find_usages(profile: Profile, device: int | None) -> list[Usage]:
    """Return the usage to analyse, then that of any other snapshots. `device` is the GPU of the profile's timeline.

    The snapshot that ran out comes first, or else the fullest. A trace's events come before one that tells less.
    """
    found = [Usage.of_snapshot(snapshot) for snapshot in profile.snapshots]
    found.sort(key=lambda each: (not each.history.failure, -each.peak_bytes))
    samples = profile.memory
    if device is None or not len(samples) or (found and _is_telling(found[0], int(samples.allocated_bytes.max()))):
        return found
    # On ROCm, kernels and allocations number the same GPU differently.
    device = device if device in samples.device else int(samples.device[samples.allocated_bytes.argmax()])
    return [Usage.of_trace(profile, device), *found]


def _is_telling(snapshot: Usage, traced_peak: int) -> bool:
    """A snapshot of the first steps may end before the first update has made the optimizer's state."""
    if snapshot.history.failure or (snapshot.growth and snapshot.growth.bytes_per_step >= MIN_LEAK_BYTES):
        return True
    return len(snapshot.steps.starts) > 0 and snapshot.peak_bytes >= SAME_PEAK * traced_peak


def _with_weights(history: History, steps: Steps, sizes: Ints) -> History:
    """Split the parameters and their state off the memory that a trace does not list, as far as that reaches."""
    table = history.allocations
    if not len(sizes):
        is_gradient = categorise(history, steps) == Category.GRADIENTS
        own = steps.passes.of(table.start[is_gradient])
        sizes = table.bytes[is_gradient][own == own.max(initial=0)]
    copies = min(1 + states_per_parameter(history), int(table.bytes[0] // max(sizes.sum(), 1)))
    split = np.r_[table.bytes[0] - copies * sizes.sum(), np.tile(sizes, copies)]
    older = Allocations(start=BEFORE, end=len(history), bytes=split, site=0)
    kinds = (Category.PARAMETERS if row < len(sizes) else Category.OPTIMIZER_STATE for row in range(len(split) - 1))
    labels = {row: Label(kind.key, "", "", "") for row, kind in enumerate(kinds, 1)}
    return replace(history, allocations=Allocations.concatenate([older, table.take(slice(1, None))]), labels=labels)

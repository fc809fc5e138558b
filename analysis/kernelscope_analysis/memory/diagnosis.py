"""Say why memory ran out, and price the fixes by replaying the step with each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelscope_analysis.formatting import percent, plural, size
from kernelscope_analysis.memory.categories import Category
from kernelscope_analysis.memory.fixes import FIXES, Program, logits
from kernelscope_analysis.memory.history import Phase
from kernelscope_analysis.memory.leaks import MIN_LEAK_BYTES
from kernelscope_analysis.memory.remedies import REMEDIES
from kernelscope_analysis.memory.replay import Tensors
from kernelscope_analysis.memory.segments import partly_used
from kernelscope_analysis.memory.usage import Usage
from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.report.memory import SAFE_SHARE, MemoryFinding, OutOfMemory, PinnedSegment, PlannedMemoryFix

MIN_SAVED_SHARE = 0.05  # of the peak
MIN_LEAK_SHARE = 1e-4  # of the peak, per step, which doubles it in 10,000 steps
MIN_CAUSE_SHARE = 0.1  # of the memory, for a leak or fragmentation to be why it ran out
MIN_FRAGMENTED_SHARE, MIN_FRAGMENTED_BYTES = 0.25, 256 * 10**6  # of the peak, in a job that has not run out
MAX_PLANNED = 3
PHASE_NAMES = {Phase.FORWARD: "forward pass", Phase.BACKWARD: "backward pass", Phase.OPTIMIZER: "optimizer step"}


@dataclass
class Diagnosis:
    usage: Usage
    program: Program | None  # None without a step to replay
    usable_bytes: int | None

    @cached_property
    def segments(self) -> list[PinnedSegment]:
        """Return the partly used segments at the failure, or else at the peak."""
        failure = self.usage.history.failure
        return partly_used(self.usage, failure.event if failure else self.usage.peak_event)

    @cached_property
    def fixed(self) -> dict[str, Tensors]:
        if not self.program:
            return {}
        results = {cause: fix(self.program, self.program.step.tensors) for cause, fix in FIXES.items()}
        return {cause: tensors for cause, tensors in results.items() if tensors is not None}

    @cached_property
    def needed_bytes(self) -> int:
        """Return the step's peak, with any allocation that failed."""
        history = self.usage.history
        if self.program:
            return self.program.step.tensors.peak()
        failure = history.failure
        return int(history.allocated[failure.event]) + failure.bytes if failure else self.usage.peak_bytes

    @cached_property
    def steps_until_full(self) -> int | None:
        growth = self.usage.growth
        if not (growth and growth.bytes_per_step and self.usable_bytes) or self.usage.history.failure:
            return None
        return max(self.usable_bytes - self.needed_bytes, 0) // growth.bytes_per_step

    @cached_property
    def out_of_memory(self) -> OutOfMemory | None:
        history, usable = self.usage.history, self.usable_bytes
        if not (failure := history.failure) or history.reserved is None or usable is None:
            return None
        allocated, site = int(history.allocated[failure.event]), history.sites[failure.site]
        where = f" in the {PHASE_NAMES[site.phase]}" if self.program and site.phase in PHASE_NAMES else ""
        result = OutOfMemory(
            cause="too_large",
            summary=f"The GPU ran out of memory{where}, asking for {size(failure.bytes)} with {size(allocated)} in use",
            requested_bytes=failure.bytes,
            allocated_bytes=allocated,
            reserved_bytes=int(history.reserved[failure.event]),
            source=site.source,
        )
        leaked = int(history.allocations.bytes[history.live_at(failure.event) & self._is_leak].sum())
        is_whole = bool(self.program and self.program.step.is_whole)
        is_decisive = self._peak_without_leak <= SAFE_SHARE * usable < self.needed_bytes
        if self.usage.growth and leaked and (leaked >= MIN_CAUSE_SHARE * usable or is_decisive):
            result.cause = "leak"
            result.summary += f". A leak of {size(self.usage.growth.bytes_per_step)} per step had taken {size(leaked)}."
        elif self.needed_bytes <= usable and self._pinned_bytes >= (1 if is_whole else MIN_CAUSE_SHARE * usable):
            result.cause = "fragmentation"
            result.summary += f". Another {size(self._pinned_bytes)} was free, but in pieces that were too small."
        elif self.needed_bytes > usable:
            needs = f"The {'step' if self.program else 'program'} needs {'' if is_whole else 'at least '}"
            result.summary += f". {needs}{size(self.needed_bytes)}, which is more than it can have."
        else:
            result.summary += f". That is nearly all of the {size(usable)} that it can have."
        return result

    def findings(self) -> list[MemoryFinding]:
        """Return the cause of a failure first, then a leak, then the others by what they save."""
        found = [self._priced(cause, tensors) for cause, tensors in self.fixed.items() if cause != "leak"]
        found = [each for each in found if each.saved_bytes >= MIN_SAVED_SHARE * self.needed_bytes]
        found += filter(None, [self._leak(), self._fragmentation()])
        first = self.out_of_memory.cause if self.out_of_memory else None
        return sorted(found, key=lambda each: (each.cause != first, each.cause != "leak", -each.saved_bytes))

    def plan(self) -> list[PlannedMemoryFix]:
        """Add the fix that lowers the peak most, again and again. One may matter only once another is made."""
        if not self.program or (self.out_of_memory and self.out_of_memory.cause == "fragmentation"):
            return []
        tensors, planned = self.program.step.tensors, dict[str, PlannedMemoryFix]()
        while len(planned) < MAX_PLANNED:
            results = {cause: FIXES[cause](self.program, tensors) for cause in self.fixed if cause not in planned}
            peaks = {cause: each.peak() for cause, each in results.items() if each is not None}
            best = "leak" if "leak" in peaks and self._leak() else min(peaks, key=peaks.__getitem__, default=None)
            if best is None or (best != "leak" and peaks[best] > (1 - MIN_SAVED_SHARE) * tensors.peak()):
                break
            planned[best] = PlannedMemoryFix(cause=best, fix=REMEDIES[best].fix, peak_bytes=peaks[best])
            tensors = results[best] or tensors
        return list(planned.values())

    @property
    def _is_leak(self) -> np.ndarray:
        return self.usage.category == Category.LEAK

    @property
    def _peak_without_leak(self) -> int:
        return self.fixed["leak"].peak() if "leak" in self.fixed else self.needed_bytes

    @property
    def _pinned_bytes(self) -> int:
        return sum(segment.free_bytes for segment in self.segments)

    def _fits(self, peak: int) -> bool | None:
        """Return whether the failed step would fit with this peak, or None if that is too close or not known."""
        failure, usable = self.usage.history.failure, self.usable_bytes
        if not (failure and usable):
            return None
        if peak > usable + failure.bytes * self.usage.has_unknown_cap:
            return False
        return True if (not self.program or self.program.step.is_whole) and peak <= SAFE_SHARE * usable else None

    def _finding(self, cause: str, evidence: list[str], saved: int, peak_after: int) -> MemoryFinding:
        return MemoryFinding(
            cause=cause,
            **REMEDIES[cause]._asdict(),
            evidence=evidence,
            saved_bytes=saved,
            peak_bytes_after=peak_after,
            fits=self._fits(peak_after),
        )

    def _priced(self, cause: str, fixed: Tensors) -> MemoryFinding:
        assert self.program
        tensors, first = self.program.step.tensors, self.program.step.first_event
        before, after = (int(np.argmax(each.in_use())) for each in (tensors, fixed))
        is_live = (tensors.start <= before) & (tensors.end > before)
        is_update = (tensors.phase == Phase.OPTIMIZER) & (tensors.category == Category.TEMPORARIES)
        holder, chosen = {
            "chunked_loss": ("The logits, their copies and their gradients", logits(self.program, tensors)),
            "recomputation": ("The activations of the repeated layers", tensors.layer != ABSENT),
            "fused_optimizer": ("The optimizer's temporaries", is_update),
            "sharded_optimizer": ("The optimizer's state tensors", tensors.category == Category.OPTIMIZER_STATE),
        }.get(cause, ("The activations and their gradients", tensors.per_sample == 1))
        held = int(tensors.bytes[chosen & is_live].sum())
        evidence = [f"{holder} take {size(held)}, which is {percent(held / max(self.needed_bytes, 1))} of the peak."]
        was, now = (self.usage.phase_at(first + event) for event in (before, after))
        if now != was and now in PHASE_NAMES:
            evidence.append(f"With the fix, the peak moves to the {PHASE_NAMES[now]}, which limits the saving.")
        return self._finding(cause, evidence, self.needed_bytes - fixed.peak(), fixed.peak())

    def _leak(self) -> MemoryFinding | None:
        growth, is_cause = self.usage.growth, self.out_of_memory and self.out_of_memory.cause == "leak"
        if not (
            growth and (is_cause or growth.bytes_per_step >= max(MIN_LEAK_SHARE * self.needed_bytes, MIN_LEAK_BYTES))
        ):
            return None
        by_source: dict[str, int] = {}
        for code, each in growth.by_site.items():
            site = self.usage.history.sites[code]
            place = site.source or site.module or site.name or "the backward pass"
            by_source[place] = by_source.get(place, 0) + each
        evidence = [f"Over {growth.steps} steps, memory grew by {size(growth.bytes_per_step)} per step."]
        places = sorted(by_source.items(), key=lambda pair: -pair[1])[:3]
        evidence += [f"{size(each)} of that is allocated at `{place.replace('`', '')}`." for place, each in places]
        if self.steps_until_full is not None and self.usable_bytes:
            steps = plural(self.steps_until_full, "more step")
            evidence.append(f"At that rate, the {size(self.usable_bytes)} that it can use is full within {steps}.")
        after = self._peak_without_leak
        return self._finding("leak", evidence, self.needed_bytes - after, after)

    def _fragmentation(self) -> MemoryFinding | None:
        pinned, failed = self._pinned_bytes, self.out_of_memory
        if failed:
            is_notable = failed.cause == "fragmentation" or pinned >= MIN_SAVED_SHARE * failed.reserved_bytes
        else:  # between two steps most blocks are free, so only a step's peak tells
            is_notable = bool(self.program) and pinned >= max(
                MIN_FRAGMENTED_SHARE * self.usage.peak_bytes, MIN_FRAGMENTED_BYTES
            )
        if not (is_notable and self.segments):
            return None
        worst = self.segments[0]
        evidence = [
            f"{size(pinned)} is free in {plural(len(self.segments), 'segment')} that live blocks keep reserved.",
            f"The emptiest has {size(worst.bytes)}, and is pinned by {plural(worst.blocks, 'block')} of "
            f"{size(worst.used_bytes)}" + (f", from `{worst.source.replace('`', '')}`." if worst.source else "."),
        ]
        return self._finding("fragmentation", evidence, pinned, self.needed_bytes)

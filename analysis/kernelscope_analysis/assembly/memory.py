"""Fill the report's section on memory, from the run's snapshots or else from its trace."""

from collections.abc import Sequence

import numpy as np

from kernelscope_analysis.assembly.findings import Recommendations
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.memory_budget import memory_usages
from kernelscope_analysis.findings.memory_costs import step_ms_after
from kernelscope_analysis.formatting import figure, percent, size
from kernelscope_analysis.memory import breakdown, from_trace
from kernelscope_analysis.memory.batch import GPU_GIB, largest_factor
from kernelscope_analysis.memory.categories import Category
from kernelscope_analysis.memory.diagnosis import PHASE_NAMES, Diagnosis
from kernelscope_analysis.memory.fixes import Program
from kernelscope_analysis.memory.history import Phase
from kernelscope_analysis.memory.replay import step_of
from kernelscope_analysis.memory.usage import CONTEXT_BYTES, Usage, find_usages
from kernelscope_analysis.profile import Device, Profile
from kernelscope_analysis.report.memory import BatchLimit, Memory, PinnedSegment, SnapshotPeak

MAX_SEGMENTS, MIN_PEAK_SHARE = 8, 0.01  # that must be free in a segment, for it to be listed
WARM_UP_FACTOR = 1.1  # by which the whole history's peak must pass the step's, to be worth a note

_NO_HISTORY = (
    "The snapshot has no history, so this is the memory at the moment that it was taken, which need not be the peak. "
    "Record with `kernelscope.profile(memory=True)` or `kernelscope record --memory`."
)
_NO_STEP = "No forward pass was found in the history, so there are no predictions. It needs a step, with Python stacks."
_SERVING = "There are no predictions for a serving run, whose KV cache decides how many requests fit."
_FAILED_EARLY = (
    "No step finished, so every peak here is the least that the step needs: the rest of it, and any gradients and "
    "optimizer state that were still to come, are not counted. Record a smaller batch to find the largest that fits."
)
_NO_UPDATE = "No optimizer step was recorded, so any state that it has yet to make is not counted."
_UNKNOWN_CAP = (
    "The driver had room for the failed request, so the process is capped, as by `set_per_process_memory_fraction`. "
    "The snapshot does not hold the cap, so what was reserved at the failure stands in for it."
)
_LARGER = (
    "The failed step's activations are {} times as large as those of the step before, as with a larger batch or longer "
    "inputs. The predictions are for the failed step, whose rest is scaled from the earlier one."
)
_INFERRED = "The recording began after the model was made, so its parameters are inferred from their gradients' sizes."


def describe_memory(
    profiles: Sequence[Profile], evidence: Evidence | None, device: Device, advice: Recommendations
) -> Memory | None:
    traced = evidence.timeline.profile if evidence else None
    if not (usages := memory_usages(evidence) if evidence else find_usages(profiles[0], None)):
        return None
    usage, snapshots = usages[0], sorted((each for each in usages if each.snapshot), key=_order)
    is_serving = bool(evidence and evidence.serving)
    history, step = usage.history, None if is_serving else step_of(usage)
    world_size = max(len({each.snapshot.source for each in snapshots if each.snapshot}), profiles[0].world_size or 1)
    dtype = history.parameter_dtype or (from_trace.parameter_dtype(traced) if traced else None)
    program = Program(usage, step, world_size, dtype) if step else None
    diagnosis = Diagnosis(usage, program, usage.usable_bytes(device.memory_bytes))
    events, table = breakdown.chart_events(usage), history.allocations
    latest = np.searchsorted(table.start, usage.peak_event, side="right") - 1
    phase = usage.phase_at(usage.peak_event)
    memory = Memory(
        peak_bytes=usage.peak_bytes,
        peak_ms=float(history.time_ns[usage.peak_event] / 1e6),
        peak_operator=None if usage.snapshot else history.sites[table.site[latest]].name,
        peak_phase=PHASE_NAMES.get(phase) if step else None,
        peak_reserved_bytes=None if history.reserved is None else int(history.reserved.max()),
        capacity_bytes=device.memory_bytes,
        usable_bytes=diagnosis.usable_bytes,
        events=events.tolist(),
        time_ms=(history.time_ns[events] / 1e6).tolist(),
        allocated_bytes=history.allocated[events].tolist(),
        reserved_bytes=[] if history.reserved is None else history.reserved[events].tolist(),
        series=breakdown.series(usage, events),
        notes=[_SERVING] if is_serving else _notes(diagnosis),
        at_peak=breakdown.by_category(usage),
        by_module=breakdown.by_module(usage),
        by_source=breakdown.by_source(usage),
        largest=breakdown.largest(usage),
        pinned_segments=_pinned_segments(diagnosis),
        growth_bytes_per_step=usage.growth.bytes_per_step if usage.growth else None,
        steps_until_full=diagnosis.steps_until_full,
        out_of_memory=diagnosis.out_of_memory,
        findings=diagnosis.findings(),
        plan=diagnosis.plan(),
        batch=from_trace.batch_size(traced) if traced and step and step.growth == 1 else None,
        snapshots=[_snapshot_peak(each, each is usage) for each in snapshots] if len(snapshots) > 1 else [],
    )
    if step:
        batches = {"double_batch": step.tensors.at_batch(2), "half_batch": step.tensors.at_batch(0.5)}
        memory.step_peak_range = (min([*usage.step_peaks, diagnosis.needed_bytes]), diagnosis.needed_bytes)
        memory.at_steady_peak = breakdown.by_category(steady := usage.at_steady_peak())
        memory.places_at_steady_peak = breakdown.by_module(steady) or breakdown.by_source(steady)
        memory.predicted_peak_bytes = {key: each.peak() for key, each in (batches | diagnosis.fixed).items()}
        memory.largest_batch = _batch_limits(diagnosis, device, memory.batch) if step.is_whole else []
    priced = [*advice.findings, *advice.minor, *advice.options]
    for finding in memory.findings:
        finding.step_ms_after = step_ms_after(evidence, finding.cause, priced) if evidence else None
    memory.summary = _summary(memory)
    return memory


def with_memory(headline: str, memory: Memory | None) -> str:
    """Put memory first in the report's headline, if it has stopped the job or will, or is all that was recorded."""
    return f"{memory.summary} {headline}".strip() if memory and (memory.is_urgent or not headline) else headline


def _order(usage: Usage) -> tuple[int, str, int]:
    assert usage.snapshot is not None
    return usage.snapshot.rank or 0, usage.snapshot.source, usage.snapshot.device


def _summary(memory: Memory) -> str:
    first = next(iter(memory.findings), None)
    if memory.out_of_memory:
        situation = memory.out_of_memory.summary
    elif first and first.cause == "leak":
        within = f", and will be full within {memory.steps_until_full:,} steps" if memory.steps_until_full else ""
        return f"GPU memory grows by {size(memory.growth_bytes_per_step or 0)} with every step{within}."
    else:
        verb = "peaks at" if len(memory.events) > 1 else "stands at"
        where = f" in the {memory.peak_phase}" if memory.peak_phase else ""
        most = [
            f", with {percent(each.share)} in {each.label.lower()}" for each in memory.at_peak if each.key != "other"
        ]
        situation = f"GPU memory {verb} {size(memory.peak_bytes)}{where}{''.join(most[:1])}."
    if not first:
        return situation
    if first.cause == "fragmentation":
        return f"{situation} {first.fix} should free {size(first.saved_bytes)}."
    if memory.out_of_memory and not memory.largest_batch:
        return f"{situation} {first.fix} should save {size(first.saved_bytes)} up to that point."
    fits = {True: ", which fits", False: ", which is still too much", None: ""}[first.fits]
    return f"{situation} {first.fix} should lower the peak to {size(first.peak_bytes_after)}{fits}."


def _notes(diagnosis: Diagnosis) -> list[str]:
    usage, step = diagnosis.usage, diagnosis.program.step if diagnosis.program else None
    history = usage.history
    is_older = history.in_phase(Phase.UNKNOWN) & (usage.category == Category.PARAMETERS)
    is_inferred = is_older.any() and not (usage.snapshot and history.labels)
    is_of_update = history.in_phase(Phase.OPTIMIZER) | (usage.category == Category.OPTIMIZER_STATE)
    has_update = history.optimizer or is_of_update.any()
    warm_up = f"The peak falls outside the steady steps, which reach {size(diagnosis.needed_bytes)}."
    notes = {
        _NO_HISTORY if len(history) == 1 else _NO_STEP: not step,
        _FAILED_EARLY: step and history.failure and not step.is_whole,
        _NO_UPDATE: step and step.is_whole and step.is_training and not has_update,
        _UNKNOWN_CAP: usage.has_unknown_cap,
        _LARGER.format(figure(step.growth) if step else ""): step and step.growth > 1,
        _INFERRED: is_inferred,
        warm_up: step and usage.peak_bytes > WARM_UP_FACTOR * diagnosis.needed_bytes,
    }
    return [note for note, applies in notes.items() if applies]


def _pinned_segments(diagnosis: Diagnosis) -> list[PinnedSegment]:
    large = (each for each in diagnosis.segments if each.free_bytes >= MIN_PEAK_SHARE * diagnosis.needed_bytes)
    return [each for each in large if each.free_bytes > each.used_bytes][:MAX_SEGMENTS]


def _batch_limits(diagnosis: Diagnosis, device: Device, batch: int | None) -> list[BatchLimit]:
    assert diagnosis.program
    tensors = diagnosis.fixed.get("leak") or diagnosis.program.step.tensors
    own = [(device.name or "This GPU", diagnosis.usable_bytes, True)] if diagnosis.usable_bytes else []
    others = [(name, int(gib * 2**30) - CONTEXT_BYTES, False) for name, gib in GPU_GIB.items()]
    return [
        BatchLimit(
            gpu=name, usable_bytes=usable, factor=factor, batch=batch and int(batch * factor), is_this_gpu=is_own
        )
        for name, usable, is_own in own + others
        if (factor := largest_factor(tensors, usable)) is not None
    ]


def _snapshot_peak(usage: Usage, is_analysed: bool) -> SnapshotPeak:
    snapshot, reserved = usage.snapshot, usage.history.reserved
    assert snapshot is not None
    assert reserved is not None
    return SnapshotPeak(
        label=f"{snapshot.source}, GPU {snapshot.device}" if snapshot.rank is None else f"Rank {snapshot.rank}",
        peak_bytes=usage.peak_bytes,
        peak_reserved_bytes=int(reserved.max()),
        ran_out=usage.history.failure is not None,
        is_analysed=is_analysed,
    )

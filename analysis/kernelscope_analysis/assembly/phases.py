"""Measure the step's phases, and the ranges that the program named."""

import re
from collections.abc import Iterator

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.metrics.batches import batch_of
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.names import without_numbers
from kernelscope_analysis.profile import ABSENT, Mask, RangeKind, mapped
from kernelscope_analysis.report import Phase
from kernelscope_analysis.workload.phases import PHASES, in_phase

MAX_RANGES = 12
MAX_NAMES = 200  # a program may name a range after each request

_FRAMEWORK_RANGE = re.compile(
    r"Optimizer\.|enumerate\(DataLoader|nccl:|gloo:|\w+DataParallel\.|FSDP::|## Call Compiled|CUDAGraph|cub::|thrust::"
)


def describe_phases(evidence: Evidence) -> list[Phase]:
    timeline, graph, steps, scale = evidence.timeline, evidence.graph, evidence.steps, evidence.real.time_scale
    counted = steps.steady_rows(len(timeline)) & ~timeline.is_unknown
    total_ns = max(evidence.durations_ns[counted].sum(), 1)
    host_ns = graph.dispatch_ns * scale.dispatch + graph.plain_ns * scale.plain

    def describe(key: str, label: str, rows: Mask, is_range: bool) -> Phase:
        gpu_ns = evidence.durations_ns[rows & counted].sum()
        return Phase(
            key=key,
            label=label,
            is_range=is_range,
            ms=float(gpu_ns * scale.gpu / steps.steady_count / 1e6),
            share=float(gpu_ns / total_ns),
            host_ms=evidence.real.per_step_ms(host_ns[rows[evidence.launch_of_row]].sum()),
            launches=float((rows & counted).sum() / steps.steady_count),
        )

    phases = [describe(key, label, rows, False) for key, label, rows in _phases(evidence)]
    phases = [each for each in phases if each.launches] if phases[-1].share < 1 else []
    taken = {each.key for each in phases}
    ranges = [describe(name, name, rows, True) for name, rows in _named_ranges(evidence) if name not in taken]
    # A range that holds everything is the step itself.
    ranges = sorted((each for each in ranges if each.launches and each.share < 0.999), key=lambda each: -each.ms)
    return phases + ranges[:MAX_RANGES]


def _phases(evidence: Evidence) -> list[tuple[str, str, Mask]]:
    if not evidence.serving:
        return [(key, label, in_phase(evidence, key)) for key, label in PHASES.items()]
    layers, head, sampler, _ = evidence.serving.parts
    model = [("forward", "Layers", layers), ("lm_head", "LM head", head), ("sampling", "Sampling", sampler)]
    return [*model, ("other", "Preparing inputs", ~(layers | head | sampler))]


def _named_ranges(evidence: Evidence) -> Iterator[tuple[str, Mask]]:
    """Yield each named range with the work that any thread, such as autograd's, launches while it is open."""
    timeline, ranges, strings = evidence.timeline, evidence.timeline.profile.ranges, evidence.timeline.strings
    launching = np.unique(timeline.profile.calls.thread[timeline.gpu.call[timeline.launched]])
    ranges = ranges.take(ranges.kind == RangeKind.ANNOTATION)
    ranges = ranges.take(np.isin(ranges.thread, launching) & ~where_text(strings, ranges.name, _FRAMEWORK_RANGE.match))
    ranges = ranges.take(~where_text(strings, ranges.name, lambda name: batch_of(name).requests != ABSENT))
    label = mapped(ranges.name, lambda code: strings.code(without_numbers(strings[code])))
    longest = sorted(groups(np.arange(len(ranges)), label), key=lambda same: -ranges.duration_ns[same].sum())
    for same in longest[:MAX_NAMES]:
        spans = Intervals.union(ranges.start_ns[same], ranges.end_ns[same])
        edges = np.searchsorted(timeline.issued_ns, np.c_[spans.starts, spans.ends].ravel())
        is_open = np.repeat(np.arange(len(edges) + 1) % 2 == 1, np.diff(np.r_[0, edges, len(timeline)]))
        name = strings[ranges.name[same[0]]] if not np.ptp(ranges.name[same]) else strings[label[same[0]]]
        yield name, is_open & timeline.launched

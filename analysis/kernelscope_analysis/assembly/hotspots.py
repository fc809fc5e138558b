"""Rank the hotspots by what the whole step would gain from each."""

from collections.abc import Callable, Iterable

import numpy as np

from kernelscope_analysis.assembly.totals import KernelSum, kernel_sums
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.kinds import KINDS, kernel_kind
from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.kernel import histogram, launch_configs
from kernelscope_analysis.metrics.timeline import KIND_KEYS
from kernelscope_analysis.names import operator_name, short_name, stable_id
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.profile import ABSENT, Floats, Ints
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.replay.simulation import scenarios_at_once
from kernelscope_analysis.report import Grouping, Hotspot

MAX_REPLAYED = 40  # of each list; the gains of the rest follow from the critical path
MAX_GROUPS = 500


def kernel_hotspots(sums: dict[str, KernelSum], evidence: Evidence | None) -> list[Hotspot]:
    """Return the kernels' hotspots, best first: of the analysed rank with a timeline, or else of `sums`."""
    sums = kernel_sums([evidence.timeline.profile]) if evidence else sums
    total_ns = sum(kernel.total_ns or 0 for kernel in sums.values())
    spots = {
        name: Hotspot(
            id=stable_id(name),
            name=name,
            short_name=short_name(name),
            kind=kernel_kind(name),
            calls=kernel.calls,
            total_ns=kernel.total_ns,
            share=kernel.total_ns / total_ns if kernel.total_ns is not None and total_ns else None,
        )
        for name, kernel in sums.items()
    }
    if evidence:
        timeline, gpu = evidence.timeline, evidence.timeline.gpu
        members = [
            (spots[timeline.strings[gpu.name[rows[0]]]], own if len(own := rows[evidence.scope[rows]]) else rows)
            for rows in groups(np.flatnonzero(timeline.is_kernel), gpu.name)
        ]
        _measure(evidence, members, with_helpers=False)
        for spot, rows in members:
            spot.histogram = histogram(gpu.duration_ns[rows] / 1e3)
            spot.configs = launch_configs(gpu.take(rows))
            spot.callers = timeline.sites.callers(rows, gpu.duration_ns)
    _tell_apart(spots.values())
    return _best_first(spots.values())


def grouped_hotspots(evidence: Evidence) -> dict[Grouping, list[Hotspot]]:
    timeline, roofline = evidence.timeline, evidence.roofline
    sites, strings = timeline.sites, timeline.strings
    # A cost belongs to the operator that is modelled, which may lie above the innermost one.
    is_above = roofline.covered & (roofline.node != ABSENT)
    operator = np.where(is_above, roofline.operator_codes, sites.operator)
    inputs = np.where(is_above, roofline.input_codes, sites.inputs)

    def call_label(row: int) -> str:
        return f"{operator_name(strings[operator[row]]) or 'No operator'} {parse_inputs(strings[inputs[row]])}".strip()

    labels: dict[Grouping, tuple[list[Ints], Callable[[int], str]]] = {
        "operator": ([operator, inputs], call_label),
        "kind": ([timeline.kind], lambda row: KINDS[KIND_KEYS[timeline.kind[row]]]),
        "module": ([sites.module], lambda row: strings[sites.module[row]] or "Outside any module"),
    }
    result = {}
    for grouping, (columns, label) in labels.items():
        if (columns[0] != ABSENT).any():
            result[grouping] = _grouped(evidence, grouping, columns, label)
    return result


def _grouped(evidence: Evidence, grouping: Grouping, columns: list[Ints], label: Callable[[int], str]) -> list[Hotspot]:
    timeline, durations = evidence.timeline, evidence.timeline.gpu.duration_ns
    firsts, each = distinct(*columns)
    names, group = np.unique([label(row) for row in firsts], return_inverse=True)
    kernels = np.flatnonzero(timeline.is_kernel & evidence.scope)
    members = []
    for rows in sorted(groups(kernels, group[each]), key=lambda rows: -durations[rows].sum())[:MAX_GROUPS]:
        name, time = str(names[group[each[rows[0]]]]), int(durations[rows].sum())
        codes, kernel = np.unique(timeline.gpu.name[rows], return_inverse=True)
        by_time = codes[np.argsort(-np.bincount(kernel, durations[rows]))]
        spot = Hotspot(
            id=stable_id(f"{grouping} {name}"),
            name=name,
            short_name=name,
            kind="other",
            calls=len(rows),
            total_ns=time,
            kernel_ids=[stable_id(timeline.strings[code]) for code in by_time],
        )
        members.append((spot, rows))
    _measure(evidence, members, with_helpers=grouping == "operator")
    for spot, _ in members if grouping == "operator" else []:
        spot.short_name = spot.name.removesuffix(f" {spot.shapes}")
    return _best_first(spot for spot, _ in members)


def _measure(evidence: Evidence, members: list[tuple[Hotspot, Ints]], with_helpers: bool) -> None:
    timeline, steps, sites = evidence.timeline, evidence.steps, evidence.timeline.sites
    durations, steady = evidence.durations_ns, steps.steady_rows(len(timeline))
    kernel_ns = max(durations[steady & timeline.is_kernel].sum(), 1)
    for spot, rows in members:
        counted = rows[steady[rows]]
        spot.share = float(durations[counted].sum() / kernel_ns)
        spot.calls_per_step = len(counted) / steps.steady_count
        spot.ms_per_step = float(durations[counted].sum() * evidence.real.time_scale.gpu / steps.steady_count / 1e6)
        spot.step_share = spot.ms_per_step / evidence.real.ms
        spot.kind = KIND_KEYS[int(np.bincount(timeline.kind[rows], durations[rows] + 1).argmax())]
        spot.roof = None if evidence.hardware.is_cpu else evidence.roofline.point(rows, with_helpers)
        firsts, site = distinct(sites.operator[rows], sites.inputs[rows], sites.is_inferred[rows])
        main = rows[firsts[np.bincount(site, durations[rows]).argmax()]]
        spot.operator, spot.shapes = operator_name(timeline.strings[sites.operator[main]]) or None, sites.shapes(main)
        spot.is_captured, spot.is_inferred = bool(sites.is_captured[main]), bool(sites.is_inferred[main])

    members = sorted(members, key=lambda member: -(member[0].ms_per_step or 0))
    owner = np.full(len(timeline), ABSENT)
    for index, (_, rows) in enumerate(members):
        owner[rows] = index
    owner = evidence.graph.pick(owner, ABSENT)
    if_free = _gains(evidence, owner, len(members), np.zeros(len(owner)))
    at_roof = _gains(evidence, owner, len(members), evidence.graph.pick(evidence.roofline.scale_at_roofline(), 1))
    for (spot, _), free, roof in zip(members, if_free.tolist(), at_roof.tolist(), strict=True):
        spot.gain_if_free = free
        spot.gain_at_roof = roof if spot.roof and spot.roof.of_roof is not None else None


def _gains(evidence: Evidence, owner: Ints, count: int, scale: Floats) -> Floats:
    """Return the step's speedup when each owner's rows take `scale` times as long."""
    path, owned = evidence.real.explanation, owner != ABSENT
    saved = np.bincount(owner[owned], (path.critical_work * (1 - scale))[owned], count)
    gains = path.cycle / (path.cycle - saved).clip(min=1)
    # What is off the critical path gains nothing. The rest may gain less than it seems to, as another path takes over.
    replayed = np.flatnonzero(saved > 0)[: min(MAX_REPLAYED, scenarios_at_once(evidence.graph))]
    gains[replayed] = evidence.real.speedups(Edit(duration=np.where(owner == index, scale, 1)) for index in replayed)
    return gains.clip(min=1)


def _best_first(spots: Iterable[Hotspot]) -> list[Hotspot]:
    return sorted(
        spots, key=lambda spot: (-round(spot.gain_if_free or 1, 2), -(spot.ms_per_step or 0), -(spot.total_ns or 0))
    )


def _tell_apart(spots: Iterable[Hotspot]) -> None:
    """Number the short names that repeat, as those of one template's instances do."""
    seen: dict[str, int] = {}
    for spot in sorted(spots, key=lambda spot: -(spot.total_ns or 0)):
        seen[spot.short_name] = count = seen.get(spot.short_name, 0) + 1
        spot.short_name += f" #{count}" if count > 1 else ""

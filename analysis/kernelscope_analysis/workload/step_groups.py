"""Gather the evidence of a serving run. Its steps differ widely, so each group of like ones has its own replay."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.metrics.collectives import World
from kernelscope_analysis.metrics.roofline import RooflineModel
from kernelscope_analysis.metrics.step_bounds import StepBounds
from kernelscope_analysis.metrics.steps import STALL_FACTOR, WARM_UP_FACTOR, Steps, find_steps, steps_within
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask
from kernelscope_analysis.replay.model import RealStep
from kernelscope_analysis.report import Hardware
from kernelscope_analysis.report.serving import Kind
from kernelscope_analysis.report.step import StepSource
from kernelscope_analysis.serving.engines import is_training, recognise
from kernelscope_analysis.serving.steps import KINDS, EngineSteps, find_engine_steps

LIKE_FACTOR = 1.1  # between the sizes of a group's steps and its middle one
MAX_GROUPS, ENOUGH_SHARE = 4, 0.95  # for each kind, and of its time


class StepGroup(NamedTuple):
    kind: Kind
    members: Mask  # of the engine's steps
    evidence: Evidence


@dataclass
class ServingRun:
    steps: EngineSteps
    counted: Mask  # the steps that the run's figures rest on
    groups: list[StepGroup]  # within each kind, the one that takes most time comes first

    def main_group(self, kind: str) -> StepGroup | None:
        return next((group for group in self.groups if group.kind == kind), None)

    @cached_property
    def nearest_group(self) -> tuple[Ints, Floats]:
        """Return each step's group, which is the nearest in size of its kind, and the factor between their sizes."""
        distance = np.full((len(self.groups), len(self.steps)), np.inf)
        for row, group in zip(distance, self.groups, strict=True):
            sizes, is_kind = _sizes(self.steps, group.kind), self.steps.kind == group.kind
            row[is_kind] = np.abs(np.log(sizes / np.median(sizes[group.members])))[is_kind]
        return distance.argmin(axis=0), np.exp(distance.min(axis=0))

    @cached_property
    def real_ms(self) -> Floats:
        """Return each step's time without the profiler. Its idle time shrinks as that of its group does."""
        steps, scales = self.steps, []
        busy, idle = steps.busy_ns / 1e6, (steps.periods_ns - steps.busy_ns).clip(min=0) / 1e6
        for group in self.groups:
            real, own = group.evidence.real, group.evidence.steps.steady
            gpu = min(real.time_scale.gpu, real.ms / max(busy[own].mean(), 1e-9))
            scales.append((gpu, (real.ms - gpu * busy[own].mean()) / max(idle[own].mean(), 1e-9)))
        gpu_scale, idle_scale = np.array(scales)[self.nearest_group[0]].T
        return busy * gpu_scale + idle * idle_scale.clip(max=WARM_UP_FACTOR)


def gather(world: World, hardware: Hardware, step_ms: float | None) -> tuple[Evidence, ServingRun | None]:
    """Return the evidence of the report's step: a marked step that holds others, or the kind that takes longest."""
    timeline = world.typical.timeline
    roofline = RooflineModel(timeline, hardware)
    if hardware.is_cpu or is_training(timeline):
        return Evidence.gather(world, hardware, roofline, step_ms), None
    engine = recognise(timeline)
    if (served := find_engine_steps(timeline, roofline, engine)) is None:
        return replace(Evidence.gather(world, hardware, roofline, step_ms), unsplit_engine=engine), None
    counted = served.is_whole & (served.kind != "")
    outer = _outer_steps(world.typical.steps, served, step_ms)
    is_warm = np.arange(len(served)) > 0 if outer is None else outer.steady_rows(len(timeline))[served.bounds[1:] - 1]
    for kind in KINDS:
        if (counted & is_warm & (served.kind == kind)).any():
            counted &= is_warm | (served.kind != kind)
    found = [(kind, members) for kind in KINDS for members in _like_steps(served, kind, counted)]
    if not found:
        return replace(Evidence.gather(world, hardware, roofline, step_ms), unsplit_engine=served.engine), None
    time_ns = {kind: served.periods_ns[counted & (served.kind == kind)].sum() for kind, _ in found}
    found.sort(key=lambda group: -time_ns[group[0]])

    def of_steps(steps: Steps, replayed: Steps, step_ms: float | None) -> Evidence:
        """The ranks of an engine work in lockstep, so one is replayed with the waits that it had, unless one lags."""
        if world.stragglers and replayed is steps and (job := world.in_lockstep(steps)):
            return replace(Evidence.gather(job, hardware, roofline, step_ms), steps=steps, serving=served)
        own = world.typical
        evidence = Evidence.gather(World([replace(own, steps=replayed)]), hardware, roofline, step_ms)
        unbroken = (
            steps if steps is outer else replace(steps, periods_ns=np.diff(served.ends_ns, prepend=steps.began_ns))
        )
        shown = World([replace(own, steps=unbroken)]) if len(world.ranks) == 1 else world
        return replace(evidence, world=shown, steps=steps, serving=served)

    def of_group(kind: Kind, members: Mask, step_ms: float | None) -> Evidence:
        return replace(of_steps(*_steps(served, kind, members), step_ms), kind=kind)

    groups = [StepGroup(*group, of_group(*group, None if outer or at else step_ms)) for at, group in enumerate(found)]
    main = of_steps(outer, outer, step_ms) if outer else groups[0].evidence
    # One machine ran all steps, so a measured time sets the pace of them all.
    for group in groups:
        if group.evidence is not main:
            group.evidence.fit = replace(main.fit, measured_ms=None, warning=None, note=_fit_note(main))
            group.evidence.real = RealStep(group.evidence.graph, main.fit.time_scale, main.fit.alternative_scales)
    return main, ServingRun(served, counted, groups)


def _fit_note(main: Evidence) -> str:
    measured = f"Estimated, at the pace at which {'a ' + main.kind if main.kind else 'the whole'} step was measured."
    return measured if main.fit.measured_ms else main.fit.note


def _outer_steps(marked: Steps, served: EngineSteps, step_ms: float | None) -> Steps | None:
    """Return the steps that each hold several of the engine's, as a whole call to `generate` does."""
    if served.engine.is_server and marked.source == "annotations":
        # Neither the engine's own ranges nor as many of them as fill a given step time make a step that holds others.
        marked = find_steps(served.timeline) if step_ms else marked
        if served.is_marked and marked.host_began_ns in served.host_began_ns:
            return None
    held = np.diff(np.searchsorted(served.bounds[1:], marked.bounds, side="right"))[marked.steady]
    # A server's profiler may put one marker around all that it records.
    is_marked = marked.source in ("markers", "annotations") and (len(marked.steady) > 1 or not served.engine.is_server)
    if np.median(held) >= 2 and (is_marked or marked.source == "named_range"):
        return marked
    decodes, prefills = served.periods_ns[served.kind == "decode"], np.flatnonzero(served.kind == "prefill")
    # A profiler makes no step faster, so a longer time than a token's is that of a call.
    if (
        step_ms
        and not served.engine.is_server
        and len(prefills)
        and step_ms * 1e6 > WARM_UP_FACTOR * np.median(decodes)
    ):
        rows = np.r_[served.bounds[prefills], served.bounds[-1]]
        return steps_within(served.timeline, StepBounds("prefills", rows, int(served.host_began_ns[prefills[0]])))
    return None


def _sizes(served: EngineSteps, kind: str) -> Floats:
    """Return the tokens that each step ran, with its padding. Where those are unknown, its GPU time stands in."""
    tokens = np.where(served.captured != ABSENT, served.captured, served.tokens)
    return (tokens if (tokens[served.kind == kind] > 0).all() else served.busy_ns).clip(min=1).astype(float)


def _like_steps(served: EngineSteps, kind: str, counted: Mask) -> list[Mask]:
    """Return the groups of steps of about one size, those that take most time first."""
    left, sizes, groups = counted & (served.kind == kind), _sizes(served, kind), list[Mask]()
    enough_ns = (1 - ENOUGH_SHARE) * served.periods_ns[left].sum()
    while len(groups) < MAX_GROUPS and served.periods_ns[left].sum() > enough_ns:
        order = np.flatnonzero(left)[np.argsort(sizes[left], kind="stable")]
        by_size, before_ns = sizes[order], np.r_[0, np.cumsum(served.periods_ns[order])]
        low, high = np.searchsorted(by_size, by_size / LIKE_FACTOR), np.searchsorted(by_size, by_size * LIKE_FACTOR)
        middle = int((before_ns[high] - before_ns[low]).argmax())
        groups.append(np.isin(np.arange(len(served)), order[low[middle] : high[middle]]))
        left &= ~groups[-1]
    return groups


def _steps(served: EngineSteps, kind: Kind, members: Mask) -> tuple[Steps, Steps]:
    """Return the engine's steps with the group as the steady ones, and the steps to choose the replayed ones from."""
    periods, idle = served.periods_ns, served.periods_ns - served.busy_ns
    members = running if (running := members & ~served.follows_wait).any() else members
    usual = np.quantile(periods[members], 0.5, method="lower")
    steady = members & (idle - np.quantile(idle[members], 0.5, method="lower") <= (STALL_FACTOR - 1) * usual)
    tokens = served.tokens[steady]
    span = " to ".join(dict.fromkeys(f"{count:,}" for count in (tokens.min(), tokens.max())))
    size = f"of {span} token{'s' * (span != '1')}" if tokens.min() > 0 else "of about one size"
    note = f"{plural(int(steady.sum()), f'{kind} step')} {size}"
    note += "." if steady.all() else f", of the trace's {len(served):,} steps."
    note += " It is the trace's first, so it may hold warm-up." if steady[0] and len(served) > 1 else ""
    source: StepSource = "engine" if served.is_marked else "passes"
    began = int(served.host_began_ns[0]), int(served.began_ns[0])
    steps = Steps(source, served.bounds, *began, periods, steady, 1, note)
    if running.any():
        return steps, steps
    # A step that follows a wait is replayed from its own start.
    at = int(np.flatnonzero(steady)[np.abs(periods[steady] - steps.period_ns).argmin()])
    began = int(served.host_began_ns[at]), int(served.began_ns[at])
    return steps, Steps(source, served.bounds[at : at + 2], *began, periods[at : at + 1], np.ones(1, bool), 1, note)

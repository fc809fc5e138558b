"""Gather all that is known of one process's step. Findings and the report's sections are functions of this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from kernelscope_analysis.formatting import duration, percent
from kernelscope_analysis.metrics.collectives import World
from kernelscope_analysis.metrics.roofline import RooflineModel
from kernelscope_analysis.metrics.slowdown import slowdown_of
from kernelscope_analysis.metrics.steps import Steps
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Floats, Ints, Mask
from kernelscope_analysis.replay.graph import Graph
from kernelscope_analysis.replay.job import build_job
from kernelscope_analysis.replay.model import RealStep
from kernelscope_analysis.replay.overhead import TimeScaleFit, estimate_scale, fit_scale
from kernelscope_analysis.report import Hardware
from kernelscope_analysis.report.serving import Kind
from kernelscope_analysis.serving.engines import Engine
from kernelscope_analysis.serving.steps import EngineSteps

Result = TypeVar("Result")


@dataclass(eq=False)
class Evidence:
    world: World
    timeline: Timeline  # of its typical rank, as is the rest
    hardware: Hardware
    steps: Steps
    roofline: RooflineModel
    real: RealStep
    fit: TimeScaleFit
    serving: EngineSteps | None = None
    kind: Kind | None = None  # where the steady steps are one kind of the engine's
    unsplit_engine: Engine | None = None  # one that ran, although its steps were not found

    @classmethod
    def gather(cls, world: World, hardware: Hardware, roofline: RooflineModel, step_ms: float | None) -> "Evidence":
        timeline, steps = world.typical.timeline, world.typical.steps
        slowdown = slowdown_of(timeline.profile)
        graph = build_job(world, slowdown.usual)
        fit, host_ms = estimate_scale(slowdown), timeline.profile.host_ms
        if step_ms:
            # The time may be that of one marked micro-batch, or that of the update.
            count = steps.micro_batches
            is_of_micro_batch = count > 1 and RealStep(graph, fit.time_scale, []).ms > step_ms * count**0.5
            parts = count if is_of_micro_batch else 1
            fit = fit_scale(graph, slowdown, step_ms * parts, hardware.is_cpu, host_ms and host_ms * parts)
        real = RealStep(graph, fit.time_scale, fit.alternative_scales)
        return cls(world, timeline, hardware, steps, roofline, real, fit)

    @property
    def graph(self) -> Graph:
        return self.real.graph

    @property
    def engine(self) -> Engine | None:
        return self.serving.engine if self.serving else self.unsplit_engine

    @cached_property
    def scope(self) -> Mask:
        """Select the timeline rows that say something of this step: all, but for those of other kinds and sizes."""
        return self.steps.steady_rows(len(self.timeline)) if self.kind else np.ones(len(self.timeline), bool)

    @cached_property
    def launch_of_row(self) -> Ints:
        """Return the timeline row that each graph row launches; for a wait, that of the latest launch."""
        launches = np.flatnonzero(~self.graph.is_wait)
        return self.graph.work[launches[np.searchsorted(launches, np.arange(len(self.graph)), side="right") - 1]]

    @cached_property
    def durations_ns(self) -> Ints:
        """Return the timeline's durations, with as much waiting inside collectives as the real step has."""
        durations, job = self.timeline.gpu.duration_ns, self.graph.job
        if job and (recorded_ns := job.waiting_ns[job.place == 0].sum()):
            rows, replay, own = job.row[job.place == 0], self.real.explanation, self.world.typical
            lasted_ns = (replay.end[rows] - replay.start[rows]).sum() / self.real.time_scale.gpu
            left = (lasted_ns - self.graph.own_durations_ns[0][rows].sum()) / recorded_ns
            durations = durations.copy()
            durations[own.rows] -= (np.nan_to_num(own.waiting_ns) * (1 - left)).astype(np.int64)
        return durations

    def replayed(self, rows: Mask) -> Ints:
        """Return the chosen timeline rows that the replay holds, in launch order."""
        work = self.graph.work[~self.graph.is_wait]
        return work[rows[work]]

    def per_step(self, count: float) -> float:
        return float(count / self.graph.steps)

    def gpu_ms(self, rows: Ints, duration_ns: Floats | None = None) -> float:
        """Return the real GPU time of replayed rows, per step."""
        durations = self.timeline.gpu.duration_ns if duration_ns is None else duration_ns
        return self.real.per_step_ms(durations[rows].sum() * self.real.time_scale.gpu)

    def describe_time(self, ms: float) -> str:
        """Describe a time per step, as in "1.2 ms, 15% of the step"."""
        return f"{duration(ms)}, {percent(ms / self.real.ms)} of the step"

    def idle_ms(self, cause: str) -> float:
        return self.real.per_step_ms(self.real.explanation.idle[cause].sum())


def cached(function: Callable[[Evidence], Result]) -> Callable[[Evidence], Result]:
    """Cache a search that several rules share, for as long as the evidence lives."""
    results: WeakKeyDictionary[Evidence, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(evidence: Evidence) -> Result:
        if evidence not in results:
            results[evidence] = function(evidence)
        return results[evidence]

    return remembered

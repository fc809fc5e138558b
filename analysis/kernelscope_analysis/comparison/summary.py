"""Summarise an analysis as a Digest."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from kernelscope_analysis.assembly.step_kinds import DescribedGroup
from kernelscope_analysis.calls import GRAPH_LAUNCH
from kernelscope_analysis.comparison.digest import (
    NO_TIMELINE,
    Advice,
    Digest,
    Figure,
    HostFigures,
    Kernel,
    LikeSteps,
    Load,
    RunSetup,
)
from kernelscope_analysis.comparison.memory import peak_memory
from kernelscope_analysis.comparison.paths import find_paths, sum_by_load
from kernelscope_analysis.comparison.sizes import measure_workload
from kernelscope_analysis.comparison.wording import describe_work
from kernelscope_analysis.comparison.workload import Workload
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.slowdown import slowdown_of
from kernelscope_analysis.metrics.steps import Steps
from kernelscope_analysis.metrics.timeline import KIND_KEYS, Timeline
from kernelscope_analysis.names import operator_name, short_name, stable_id
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Profile, RangeKind
from kernelscope_analysis.replay.builder import USUAL_GAP_NS
from kernelscope_analysis.report import Finding, Report
from kernelscope_analysis.workload.step_groups import ServingRun


def make_digest(report: Report, profiles: Sequence[Profile], evidence: Evidence | None) -> Digest:
    digest = _of_timeline(report, evidence) if evidence else _of_sums(report, profiles)
    digest.environment, digest.memory = report.environment, peak_memory(report.memory)
    digest.advice = _advice(report.findings + report.minor_findings)
    return digest


def with_like_steps(digest: Digest, report: Report, run: ServingRun, groups: Sequence[DescribedGroup]) -> Digest:
    """Add a digest of each group of a serving run. The size of the work is theirs, and not the run's."""
    served, holder = run.steps, report.step if report.serving and not report.serving.kind else None

    def mean(counts: Ints) -> float | None:
        return round(float(counts.mean()), 1) if (counts > 0).all() else None

    for group, advice, _ in groups:
        own, steady = _of_timeline(report, group.evidence), group.evidence.steps.steady
        own.advice = _advice(advice.findings + advice.minor)
        like = LikeSteps(
            kind=group.kind,
            count=int(steady.sum()),
            share=float(run.real_ms[group.members].sum() / run.real_ms[run.counted].sum()),
            tokens=mean(np.where(served.captured > 0, served.captured, served.tokens)[steady]),
            requests=mean(served.requests[steady]),
            kv_tokens=mean(served.kv_tokens[steady]),
            per_step=float(group.members.sum() / holder.steady_count) if holder else None,
            has_paged_cache=served.engine.is_server,
            digest=own,
        )
        digest.like_steps.append(like)
    digest.setup = structs.replace(digest.setup, workload=Workload(), is_serving=True)
    return digest


def _advice(findings: list[Finding]) -> list[Advice]:
    return [Advice(cause=each.cause, words=_advice_text(each), speedup=each.speedup) for each in findings]


def _advice_text(finding: Finding) -> str:
    fix, first_word = finding.fix, finding.fix.partition(" ")[0]
    if first_word[1:] == first_word[1:].lower():  # unlike "TF32"
        fix = fix[:1].lower() + fix[1:]
    return f"{finding.title}. The remedy: {fix}. {finding.advice}"


def _of_sums(report: Report, profiles: Sequence[Profile]) -> Digest:
    kernels = [
        Kernel(
            name=spot.name,
            short_name=spot.short_name,
            description=describe_work(spot.name, spot.short_name),
            kind=spot.kind,
            calls=Figure(max(spot.calls, 1)),
            ns=Figure(spot.total_ns or 0),
        )
        for spot in report.hotspots
    ]
    loads = sum_by_load([Load.of_kind(each.kind) for each in kernels], [each.ns.mean for each in kernels])
    timed = next((each for each in profiles if len(each.gpu) or len(each.sums)), profiles[0])
    return Digest(
        setup=RunSetup(device=report.device, gpus=1, profiler=timed.format, settings=NO_TIMELINE),
        step_ms=float(loads.sum() / 1e6),
        kernels=kernels,
        loads_ns=loads.tolist(),
        paths=[[1.0] * len(Load)],
        time_scale=[1.0] * len(Load),
    )


def _of_timeline(report: Report, evidence: Evidence) -> Digest:
    timeline, graph, scale = evidence.timeline, evidence.graph, evidence.real.time_scale
    slowdown = slowdown_of(timeline.profile).usual
    load_of_row = graph.pick(np.array([Load.of_kind(kind) for kind in KIND_KEYS])[timeline.kind], Load.COMPUTE)
    loads = sum_by_load(load_of_row, graph.duration_ns)
    loads[: Load.COMPUTE] = graph.dispatch_ns.sum() / slowdown, graph.plain_ns.sum(), graph.input_ns.sum()
    loads[Load.COMPUTE] += USUAL_GAP_NS * (~graph.is_wait).sum()
    loads /= graph.steps
    ranks = max(timeline.profile.world_size or 1, len(evidence.world.ranks))
    return Digest(
        setup=RunSetup(
            device=report.device,
            gpus=max(ranks, len(timeline.devices)),
            profiler=timeline.profile.format,
            settings=_settings(timeline),
            workload=measure_workload(evidence),
        ),
        step_ms=evidence.fit.measured_ms or evidence.real.ms,
        is_measured=evidence.fit.measured_ms is not None,
        is_on_cpu=evidence.hardware.is_cpu,
        has_marked_steps=evidence.steps.source not in ("kernel_sequence", "whole_trace"),
        has_one_step=len(evidence.steps.steady) == 1,
        kernels=_kernels(evidence),
        unevenness=_unevenness(evidence),
        host=_host(evidence),
        loads_ns=loads.tolist(),
        paths=find_paths(replace(graph, job=None), load_of_row, loads, slowdown),
        time_scale=[scale.dispatch * slowdown, scale.plain, scale.plain, scale.gpu, scale.gpu, scale.gpu],
    )


def _settings(timeline: Timeline) -> str | None:
    profile, ranges = timeline.profile, timeline.profile.ranges
    has_operators = (ranges.kind == RangeKind.OPERATOR).any()
    if not has_operators and where_text(profile.strings, profile.calls.name, GRAPH_LAUNCH.search).any():
        return None
    recorded = {
        "operators": has_operators,
        "shapes": (ranges.inputs != ABSENT).any(),
        "stacks": (ranges.kind == RangeKind.FRAME).any() or (ranges.stack != ABSENT).any(),
        "memory": len(profile.memory),
    }
    plain = "GPU events only" if timeline.launched.any() else "no launch calls"
    return ", ".join(name for name, is_there in recorded.items() if is_there) or plain


def _kernels(evidence: Evidence) -> list[Kernel]:
    timeline, steps, own = evidence.timeline, evidence.steps, evidence.world.typical
    strings, sites, ns = timeline.strings, timeline.sites, timeline.gpu.duration_ns.astype(float)
    ns[own.rows] -= np.nan_to_num(own.waiting_ns)  # how long a rank waits for the others says nothing of the kernel
    kernels = []
    for rows in groups(np.flatnonzero(steps.steady_rows(len(timeline))), timeline.gpu.name):
        step = steps.of_rows(rows)
        calls, time = (np.bincount(step, weights, len(steps.steady))[steps.steady] for weights in (None, ns[rows]))
        firsts, site = distinct(sites.operator[rows], sites.inputs[rows])
        main = rows[firsts[np.bincount(site, ns[rows]).argmax()]]
        is_static = len(calls) > 1 and not (np.bincount(site) % len(calls)).any()
        name, operator = strings[timeline.gpu.name[main]], operator_name(strings[sites.operator[main]])
        types = [tensor.dtype.name for tensor in parse_inputs(strings[sites.inputs[main]]).tensors]
        kernels.append(
            Kernel(
                name=name,
                short_name=short_name(name),
                description=describe_work(name, short_name(name), operator, types),
                kind=KIND_KEYS[timeline.kind[main]],
                operator=operator or None,
                shapes=sites.shapes(main),
                all_shapes=_hash(map(sites.shapes, rows[firsts])) if is_static else None,
                calls=_figure(calls),
                ns=Figure(round(float(time.mean())), round(_figure(time - calls * time.sum() / calls.sum()).error)),
            )
        )
    return kernels


def _hash(shapes: Iterable[str | None]) -> str | None:
    return stable_id(text) if (text := " ".join(sorted(set(filter(None, shapes))))) else None


def _unevenness(evidence: Evidence) -> float:
    timeline, steps = evidence.timeline, evidence.steps
    computes = np.array([Load.of_kind(kind) == Load.COMPUTE for kind in KIND_KEYS])[timeline.kind]
    ns = _figure(_by_step(timeline.gpu.duration_ns * computes, steps))
    return round(ns.error / max(ns.mean, 1), 4)


def _by_step(by_row: np.ndarray, steps: Steps) -> Floats:
    return np.diff(np.r_[0.0, np.cumsum(by_row)][steps.bounds])[steps.steady]


def _host(evidence: Evidence) -> HostFigures:
    graph, steps, ranges = evidence.graph, evidence.steps, evidence.timeline.profile.ranges
    # A wait belongs to the step of the work that follows it, as the replay's cycle has it.
    work = np.where(graph.is_wait, graph.work.max(), graph.work)
    step = np.searchsorted(steps.bounds, np.minimum.accumulate(work[::-1])[::-1], side="right")
    step -= step.min()

    def per_step(by_row: np.ndarray) -> Figure:
        sums = np.bincount(step, by_row)
        return _figure(sums * len(sums) / graph.steps)

    is_launch = ~graph.is_wait & (graph.call != ABSENT) & (graph.call != np.r_[ABSENT, graph.call[:-1]])
    operators = np.sort(ranges.start_ns[ranges.kind == RangeKind.OPERATOR])
    moments = np.r_[graph.host_began_ns[0], graph.host_ended_ns]
    own = evidence.world.typical
    late = np.zeros(len(evidence.timeline))
    late[own.rows] = np.nan_to_num(own.straggler_ns)
    return HostFigures(
        launches=per_step(is_launch),
        operators=per_step(np.diff(np.searchsorted(operators, moments))),
        syncs=per_step(graph.is_wait & (graph.call != ABSENT)),
        python_ns=per_step(graph.plain_ns),
        input_ns=per_step(graph.input_ns),
        straggler_ns=_figure(_by_step(late, steps)),
    )


def _figure(by_step: np.ndarray) -> Figure:
    error = by_step.std(ddof=1) / np.sqrt(len(by_step)) if len(by_step) > 1 else 0
    return Figure(round(float(by_step.mean()), 4), round(float(error), 4))

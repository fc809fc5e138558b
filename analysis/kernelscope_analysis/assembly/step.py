"""Describe the step's time, breakdown and critical path for the report."""

from kernelscope_analysis.assembly import slices
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.replay.edit import AS_RECORDED, UNCHANGED
from kernelscope_analysis.replay.explanation import explain
from kernelscope_analysis.replay.simulation import recorded_step_ns
from kernelscope_analysis.report import Slice, Step

MAX_PERIODS = 2000


def describe_step(evidence: Evidence) -> Step:
    timeline, steps, real, roofline = evidence.timeline, evidence.steps, evidence.real, evidence.roofline
    step_ms = evidence.fit.measured_ms
    steady, real_ms = steps.steady_rows(len(timeline)), step_ms or real.ms
    breakdown = slices.replayed_breakdown(real.graph, real.explanation)
    peak_ns, flops = roofline.peak_ns(steady), roofline.flops[steady & roofline.is_matrix].sum()
    # A utilisation that leaves out much of the matrix work would mislead.
    matrix = steady & timeline.is_kind(*MATRIX_KINDS)
    matrix_ns = timeline.gpu.duration_ns * matrix
    is_whole = matrix_ns[roofline.modelled].sum() >= 0.8 * matrix_ns.sum()
    steady_ns = steps.steady_count * real_ms * 1e6
    mfu = (peak_ns or 0) / steady_ns / len(timeline.devices)
    step = Step(
        profiled_ms=steps.period_ns / 1e6,
        real_ms=real_ms,
        real_range_ms=(step_ms, step_ms) if step_ms else real.range_ms(),
        real_is_measured=step_ms is not None,
        real_note=evidence.hardware.platform.translate(evidence.fit.note),
        bound=slices.bound(breakdown),
        source=steps.source,
        note=steps.note,
        count=len(steps.steady),
        steady_count=steps.steady_count,
        periods_ms=(steps.periods_ns[:MAX_PERIODS] / 1e6).tolist(),
        steady=steps.steady[:MAX_PERIODS].tolist(),
        breakdown=breakdown,
        profiled_breakdown=_profiled_breakdown(evidence),
        critical_path=slices.critical_path(real.graph, real.explanation),
        replay_error=recorded_step_ns(real.graph) / steps.period_ns - 1,
        tflops=float(flops / steady_ns / 1e3) if flops and is_whole else None,
        mfu=mfu if 0 < mfu <= 1 and is_whole else None,
    )
    if evidence.hardware.is_cpu:
        step.breakdown, step.profiled_breakdown = map(slices.on_cpu, (step.breakdown, step.profiled_breakdown))
        step.bound, step.tflops, step.is_on_cpu = "host", None, True
    for part in (*step.breakdown, *step.profiled_breakdown, *step.critical_path):
        part.meaning = evidence.hardware.platform.translate(part.meaning)
    return step


def _profiled_breakdown(evidence: Evidence) -> list[Slice]:
    """Break down the profiled step. Busy time is as recorded; only the causes of idle time are replayed."""
    timeline, steps = evidence.timeline, evidence.steps
    busy = slices.recorded_busy(timeline, steps.steady_rows(len(timeline)))
    idle = slices.idle_totals(explain(evidence.graph, AS_RECORDED, UNCHANGED))
    return slices.breakdown(busy, steps.period_ns * steps.steady_count, idle, steps.period_ns / 1e6)

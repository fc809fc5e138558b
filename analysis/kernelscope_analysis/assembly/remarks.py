"""The report's words: its headline, its doubts, and what the input lacks."""

from collections.abc import Sequence

from kernelscope_analysis.assembly.slices import HOST_BOUND_SHARE, host_share
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.formatting import duration, percent, plural, speedup
from kernelscope_analysis.profile import ABSENT, Profile, RangeKind
from kernelscope_analysis.report import Finding, Hotspot, Missing, Ranks, Step, Totals

REPLAY_TOLERANCE = 0.03
UNEXPLAINED_SHARE = 0.15
NOTICEABLE_OFFSET_NS = 20_000
IMPLAUSIBLE_ROOF = 4  # more than a cache's lead over memory


def headline(
    step: Step | None, totals: Totals, hotspots: list[Hotspot], findings: list[Finding], ranks: Ranks | None
) -> str:
    whole = "it" if step else "the kernels"
    if findings:
        first, best = findings[0], max(findings, key=lambda finding: finding.speedup)
        verdict = f"{first.fix} should make {whole} about {speedup(first.speedup)} faster."
        if best is not first:
            verdict += f" {best.fix} would give {speedup(best.speedup)}."
    elif step:
        verdict = _without_findings(step, hotspots)
    elif (top := hotspots[0]).counters:
        verdict = f"{top.short_name}: {top.counters.summary}"
    else:
        verdict = f"{top.short_name} takes {percent(top.share)} of that." if top.share and len(hotspots) > 1 else ""
    return f"{_situation(step, totals, ranks)} {verdict}".strip()


def _without_findings(step: Step, hotspots: list[Hotspot]) -> str:
    """Healthy is said only where the input could have shown otherwise."""
    if step.is_on_cpu:
        return f"The costliest is {hotspots[0].short_name}, with {percent(hotspots[0].step_share or 0)} of the step."
    if _share(step, "idle_other") >= UNEXPLAINED_SHARE:
        return "The trace does not show what it waits for."
    if _share(step, "idle_launch") >= HOST_BOUND_SHARE:
        return "No usual fix would gain 2% or more. Give each launch more work, as with a larger batch."
    if _share(step, "compute") < 1 - HOST_BOUND_SHARE:
        return "No usual fix would gain 2% or more."
    if sum(spot.share or 0 for spot in hotspots if _has_roof(spot)) < 0.5:
        if hotspots[0].counters:
            return f"No usual fix would gain 2% or more. {hotspots[0].short_name}: {hotspots[0].counters.summary}"
        lack = "the GPU's peaks" if any(spot.roof and not _has_roof(spot) for spot in hotspots) else "shapes"
        return f"The timeline shows no fault; {lack} or counters would show whether the kernels have one."
    return "It is healthy: no usual fix would gain 2% or more."


def _has_roof(spot: Hotspot) -> bool:
    measured = spot.counters.bottleneck if spot.counters else None
    return bool((spot.roof and 0 < (spot.roof.of_roof or 0) < IMPLAUSIBLE_ROOF) or (measured and measured.at_roof))


def _situation(step: Step | None, totals: Totals, ranks: Ranks | None) -> str:
    if not step:
        launches = plural(totals.kernels, "kernel launch", "kernel launches") if totals.kernels else "The kernels"
        return (
            f"{launches} took {duration(totals.kernel_ns / 1e6)}."
            if totals.kernel_ns
            else f"{launches}, without times."
        )
    subject = "The trace" if step.source == "whole_trace" else "A step"
    takes = f"{subject} takes {'' if step.real_is_measured else 'about '}{duration(step.real_ms)}"
    if step.is_on_cpu:
        return f"{takes} on the CPU, and operators run for {percent(_share(step, 'compute'))} of it."
    own = next((rank for rank in ranks.ranks if rank.rank == ranks.analysed_rank), None) if ranks else None
    is_waiting = own and (own.waiting_ms or 0) > own.communication_ms / 2
    losses = {
        "the GPU waits for the host for": host_share(step.breakdown),
        "copies take": _share(step, "copies"),
        "the GPU waits for other ranks for" if is_waiting else "exposed communication takes": _share(
            step, "communication"
        ),
        "the GPU idles for": _share(step, "idle_other"),
    }
    doing, share = max(losses.items(), key=lambda loss: loss[1])
    if share < HOST_BOUND_SHARE:
        doing, share = "the GPU computes for", _share(step, "compute")
    return f"{takes}, and {doing} {percent(share)} of it."


def _share(step: Step, key: str) -> float:
    return sum(part.share for part in step.breakdown if part.key == key)


def doubts(evidence: Evidence, step: Step) -> list[str]:
    timeline, found = evidence.timeline, list(evidence.warnings)
    if untimed := int((timeline.profile.gpu.start_ns == ABSENT).sum()):
        found.append(f"{plural(untimed, 'GPU event')} without a start time count in the totals only.")
    if abs(offset := timeline.clock_offset_ns) > NOTICEABLE_OFFSET_NS:
        found.append(
            f"The GPU's clock is {duration(abs(offset) / 1e6)} {'ahead of' if offset > 0 else 'behind'} the host's. "
            "The replay corrects that; launch delays and TKLQT are as recorded."
        )
    if step.source == "kernel_sequence" and not step.real_is_measured:
        found.append("Steps were guessed from repeating kernels, and may be layers. Mark them, or give the step time.")
    if len(devices := timeline.devices) > 1:
        found.append(f"This process uses {len(devices)} GPUs. Busy time is when any of them works.")
    if abs(step.replay_error) > REPLAY_TOLERANCE:
        found.append(
            f"The replay is {percent(abs(step.replay_error))} off the recorded step, so its gains are less sure."
        )
    if (unexplained := _share(step, "idle_other")) >= UNEXPLAINED_SHARE and timeline.launched.any():
        found.append(
            f"For {percent(unexplained)} of the step the GPU seems idle although work is queued. The trace may lack "
            "some kernels, such as those of a graph, or another process may share the GPU."
        )
    peak_ns = evidence.roofline.peak_ns(timeline.is_kernel)
    if peak_ns and peak_ns > timeline.gpu.duration_ns[evidence.roofline.is_matrix].sum():
        found.append(
            "The matrix work runs faster than this GPU's peak allows, so the peak is wrong. Enter the true one."
        )
    if step.count == 1:
        found.append("With one step, warm-up cannot be told from steady work. Record a few steps for surer figures.")
    return found


def missing(profiles: Sequence[Profile], evidence: Evidence | None) -> list[Missing]:
    if not evidence:
        how = "Upload a PyTorch, Nsight Systems or rocprofv3 trace of the same program with it."
        return [
            Missing(
                key="timeline", what="A timeline, for step times, idle time and the gain of the whole step", how=how
            )
        ]
    if evidence.hardware.is_cpu:
        how = "Record the program on a GPU."
        return [Missing(key="gpu", what="GPU work, for rooflines, counters and most findings", how=how)]
    ranges, found = evidence.timeline.profile.ranges, []
    if not evidence.timeline.launched.any():
        how = "Trace the runtime's API calls too, such as with `rocprofv3 --hip-runtime-trace`."
        found.append(Missing(key="launches", what="Launch calls, for queuing and the causes of idle time", how=how))
    if not (ranges.inputs != ABSENT).any():
        how = "Record with `torch.profiler.profile(record_shapes=True)`, with CPU and CUDA activities."
        found.append(Missing(key="shapes", what="Operator shapes, for the roofline and for exact gains", how=how))
    if not (ranges.kind == RangeKind.MODULE).any():
        how = "Record with `torch.profiler.profile(with_stack=True)`."
        found.append(Missing(key="stacks", what="Python stacks, for modules and source lines", how=how))
    if not any(len(profile.memory) for profile in profiles):
        how = "Record with `torch.profiler.profile(profile_memory=True)`."
        found.append(Missing(key="memory", what="Memory events, for GPU memory over time", how=how))
    if not evidence.timeline.is_pytorch:
        for lack in (lack for lack in found if lack.key != "launches"):
            lack.how = "Only PyTorch's profiler records these."
    if not any(profile.counters for profile in profiles):
        how = "Add a Nsight Compute report (`ncu --set full`) or rocprofv3 counters of the same program to the run."
        found.append(Missing(key="counters", what="Hardware counters, for why a kernel is slow", how=how))
    return found

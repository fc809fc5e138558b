"""Write the report's headline, its caveats, and what the input lacks."""

from collections.abc import Sequence

from kernelscope_analysis.assembly.findings import Recommendations
from kernelscope_analysis.assembly.graphs import capture_caveats, missing_capture
from kernelscope_analysis.assembly.plan import MIN_FIX_SPEEDUP
from kernelscope_analysis.assembly.slices import BOUND_SHARE, HOST_CAUSES, share
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.formatting import duration, percent, plural, speedup
from kernelscope_analysis.platforms import Platform, counter_tools
from kernelscope_analysis.profile import ABSENT, Profile, RangeKind
from kernelscope_analysis.report import Finding, Hotspot, Missing, Ranks, Step, Totals

REPLAY_TOLERANCE = 0.03
UNEXPLAINED_SHARE = 0.15
MIN_HEALTHY_SHARE = 0.6  # tuned attention, the least efficient of the large kernels, reaches about this
MUCH_BETTER_FACTOR = 1.25
MAX_ROOFLINE_SHARE = 4  # more than a cache's lead over memory

_IN_XLA = {
    "shapes": "Give the `.xplane.pb` file, which by default holds the compiled program.",
    "stacks": "Kernels in a graph have no scopes. Record with `XLA_FLAGS=--xla_gpu_enable_command_buffer=`.",
}


def of_sums(totals: Totals, hotspots: list[Hotspot], advice: Recommendations) -> str:
    """Return the headline of an input without a timeline."""
    launches = plural(totals.kernels, "kernel launch", "kernel launches") if totals.kernels else "The kernels"
    took = f" took {duration(totals.kernel_ns / 1e6)}" if totals.kernel_ns else ", without times"
    return f"{launches}{took}. {verdict(None, hotspots, advice)}".strip()


def of_step(
    step: Step, evidence: Evidence, hotspots: list[Hotspot], advice: Recommendations, ranks: Ranks | None
) -> str:
    platform = evidence.hardware.platform
    if advice.findings or platform.has_all_rules or step.is_on_cpu or step.bound == "unknown":
        said = verdict(step, hotspots, advice)
    else:  # few rules ran, so finding nothing says little
        top = max(hotspots, key=lambda spot: spot.step_share or 0)
        said = f"The costliest kernel is {top.short_name}, with {percent(top.step_share or 0)} of the step."
    return platform.translate(f"{_situation(step, evidence.kind, ranks)} {said}")


def verdict(step: Step | None, hotspots: list[Hotspot], advice: Recommendations, subject: str = "it") -> str:
    if advice.findings:
        first, best = advice.findings[0], max(advice.findings, key=lambda finding: finding.speedup)
        said = f"{_fix(first)} should make {subject if step else 'the kernels'} about {speedup(first.speedup)} faster."
        if best.speedup >= MIN_FIX_SPEEDUP * first.speedup:
            said += f" {_fix(best)} would give {speedup(best.speedup)}."
    elif step:
        said = _without_findings(step, hotspots, advice)
    elif (top := hotspots[0]).counters:
        said = f"{top.short_name}: {top.counters.summary}"
    else:
        said = f"{top.short_name} takes {percent(top.share)} of that." if top.share and len(hotspots) > 1 else ""
    usual = max((finding.speedup for finding in advice.findings), default=1)
    if advice.findings and advice.ruled_out and usual < MUCH_BETTER_FACTOR:
        said += f" {advice.ruled_out[0].reason} That rules out {advice.ruled_out[0].fix}."
    if advice.options and (bold := advice.options[0]).speedup >= MUCH_BETTER_FACTOR * usual:
        numerics = ", and change the numerics" if bold.changes_numerics else ""
        said += f" {_fix(bold)}, a bolder step, would give {speedup(bold.speedup)}{numerics}."
    return said


def _fix(finding: Finding) -> str:
    return f"{finding.fix} for part of the step" if finding.scope else finding.fix


def _without_findings(step: Step, hotspots: list[Hotspot], advice: Recommendations) -> str:
    """Sum up a run without findings. It is called healthy only if the input could have shown otherwise."""
    no_fix = f"no usual fix would gain {MIN_FIX_SPEEDUP - 1:.0%} or more."
    if step.is_on_cpu:
        return f"The costliest is {hotspots[0].short_name}, with {percent(hotspots[0].step_share or 0)} of the step."
    if step.bound == "unknown":
        return "So what limits it is unknown."
    if advice.ruled_out:
        return f"{advice.ruled_out[0].reason} That rules out {advice.ruled_out[0].fix}, and {no_fix}"
    if _share(step, "idle_launch") >= BOUND_SHARE:
        return f"{no_fix.capitalize()} Give each launch more work, as with a larger batch."
    if _share(step, "compute") < 1 - BOUND_SHARE:
        return no_fix.capitalize()
    judged = [spot for spot in hotspots if _has_roofline(spot)]
    if sum((spot.share or 0) * (spot.roof.modelled_share if spot.roof else 1) for spot in judged) < 0.5:
        if hotspots[0].counters:
            return f"{no_fix.capitalize()} {hotspots[0].short_name}: {hotspots[0].counters.summary}"
        lack = "the GPU's peaks" if any(spot.roof and not _has_roofline(spot) for spot in hotspots) else "shapes"
        return f"Most of its kernels have no roofline, so {lack} or counters would be needed to judge them."
    roofs = [(spot.roof.of_roof, spot.share) for spot in hotspots if spot.roof and spot.roof.of_roof and spot.share]
    reached = sum(min(of_roof, 1) * part for of_roof, part in roofs) / sum(part for _, part in roofs) if roofs else 1
    if reached < MIN_HEALTHY_SHARE:
        return f"Its kernels reach only {percent(reached)} of their roofline, but {no_fix}"
    return f"It is healthy: {no_fix}"


def _has_roofline(spot: Hotspot) -> bool:
    measured = spot.counters.bottleneck if spot.counters else None
    return bool((spot.roof and 0 < (spot.roof.of_roof or 0) < MAX_ROOFLINE_SHARE) or (measured and measured.at_roof))


def _situation(step: Step, kind: str | None, ranks: Ranks | None) -> str:
    subject = "The trace" if step.source == "whole_trace" else f"A {kind} step" if kind else "A step"
    takes = f"{subject} takes {'' if step.real_is_measured else 'about '}{duration(step.real_ms)}"
    if step.is_on_cpu:
        return f"{takes} on the CPU, and operators run for {percent(_share(step, 'compute'))} of it."
    own = next((rank for rank in ranks.ranks if rank.rank == ranks.analysed_rank), None) if ranks else None
    is_waiting = own and (own.waiting_ms or 0) > own.communication_ms / 2
    communicating = "the GPU waits for other ranks for" if is_waiting else "exposed communication takes"
    losses = {
        "the GPU waits for the host for": _share(step, *HOST_CAUSES),
        "copies take": _share(step, "copies"),
        communicating: _share(step, "communication"),
        "for no cause that the trace shows, the GPU idles for": _share(step, "idle_other"),
        "the trace lacks the GPU's work for": _share(step, "unknown"),
    }
    doing, part = max(losses.items(), key=lambda loss: loss[1])
    if part < BOUND_SHARE:
        doing, part = "the GPU computes for", _share(step, "compute")
    return f"{takes}, and {doing} {percent(part)} of it."


def _share(step: Step, *keys: str) -> float:
    return share(step.breakdown, *keys)


def caveats(evidence: Evidence, step: Step) -> list[str]:
    timeline, found = evidence.timeline, list(filter(None, [evidence.fit.warning]))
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
            f"For {percent(unexplained)} of the step the GPU seems idle although work is queued. "
            + evidence.hardware.platform.queued_idle
        )
    peak_ns = evidence.roofline.peak_ns(timeline.is_kernel)
    if peak_ns and peak_ns > timeline.gpu.duration_ns[evidence.roofline.is_matrix].sum():
        found.append(
            "The matrix work runs faster than this GPU's peak allows, so the peak is wrong. Enter the true one."
        )
    if (engine := evidence.unsplit_engine) and engine.is_server:
        found.append(f"{engine.name} ran, but its steps were not found, so no setting was checked. {engine.recording}")
    found += capture_caveats(timeline)
    if step.count == 1:
        found.append("With one step, warm-up cannot be told from steady work. Record a few steps for surer figures.")
    return found


def missing(profiles: Sequence[Profile], evidence: Evidence | None, platform: Platform) -> list[Missing]:
    if not evidence:
        what = "A timeline, for step times, idle time and the gain of the whole step"
        return [Missing(key="timeline", what=what, how=platform.timeline)]
    if evidence.hardware.is_cpu:
        how = "Record the program on a GPU."
        return [Missing(key="gpu", what="GPU work, for rooflines, counters and most findings", how=how)]
    found = missing_capture(evidence.timeline)
    if platform.launches and not evidence.timeline.launched.any():
        what = "Launch calls, for queuing and the causes of idle time"
        found.append(Missing(key="launches", what=what, how=platform.launches))
    found += _missing_details(profiles, evidence)
    if evidence.serving and evidence.serving.engine.is_server:
        # An engine's profiler takes its own settings, and its memory is set aside at start-up.
        if not evidence.serving.is_marked:
            found.append(Missing(key="ranges", what="The engine's ranges, for what each step holds", how=""))
        for lack in (lack for lack in found if lack.key in ("shapes", "ranges")):
            lack.how = evidence.serving.engine.recording
        return [lack for lack in found if lack.key not in ("memory", "stacks")]
    if (tools := counter_tools(platform)) and not any(profile.counters for profile in profiles):
        how = f"Add {' or '.join(tool.name for tool in tools.values())} of the same program to the run."
        found.append(Missing(key="counters", what="Hardware counters, for why a kernel is slow", how=how))
    return found


def _missing_details(profiles: Sequence[Profile], evidence: Evidence) -> list[Missing]:
    timeline, platform = evidence.timeline, evidence.hardware.platform
    ranges, sites = timeline.profile.ranges, timeline.sites
    has_shapes = (ranges.inputs != ABSENT).any() or (sites.inputs != ABSENT).any()
    has_stacks = (ranges.kind == RangeKind.MODULE).any() or (sites.module != ABSENT).any()
    has_memory = any(each.memory or each.snapshots for each in profiles)
    details = [
        ("shapes", "Operator shapes, for the roofline and for exact gains", "record_shapes", has_shapes),
        ("stacks", "Python stacks, for modules and source lines", "with_stack", has_stacks),
        ("memory", "Memory events, for what holds GPU memory", "profile_memory", has_memory),
    ]
    lacking = [each[:3] for each in details if not each[3] and (each[0] != "memory" or platform.has_all_rules)]
    if timeline.profile.framework:
        return [Missing(key=key, what=what, how=_IN_XLA[key]) for key, what, _ in lacking if key in _IN_XLA]
    how = f"Record with `{platform.profiler}.profile({{}}=True)`, with the CPU's activity too."
    if not timeline.is_pytorch:
        how = "Only PyTorch's profiler records these."
    return [Missing(key=key, what=what, how=how.format(option)) for key, what, option in lacking]

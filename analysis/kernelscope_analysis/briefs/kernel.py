"""Write the brief of one kernel, from its counters or else from its place on the roofline."""

from typing import NamedTuple

from kernelscope_analysis.briefs.brief import Brief, Lead, quoted
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import duration, figure, percent, speedup, times
from kernelscope_analysis.report import Finding, Hotspot, Report
from kernelscope_analysis.report.counters import KernelCounters
from kernelscope_analysis.report.hotspots import AT_ROOFLINE

SUGGESTED = 5
HOST_CAUSES = ("launch_overhead",)  # it names kernels, and makes none of them slow
DO_LESS = "Only less work makes it faster: a narrower type, fusion with its neighbours, or another algorithm."
REMEDIES = {
    "compute": "Use tensor cores, aligned sizes, and tiles that fill every processor.",
    "memory": "Read and write each byte once, with wide, coalesced accesses, or fuse it with its neighbours.",
    "latency": "Keep more work in flight: more blocks, more elements per thread, and fewer barriers.",
}


class Diagnosis(NamedTuple):
    bottleneck: str
    figures: list[str]
    remedy: str
    cause: str | None = None
    code: str = ""
    speedup: float | None = None  # of the kernel


def find_kernel(report: Report, wanted: str) -> Hotspot:
    """Find a kernel by its id, its rank from 1, its name, or a unique part of its name."""
    spots, part = report.hotspots, wanted.strip().casefold()
    by_rank = {str(rank): spot for rank, spot in enumerate(spots, 1)}
    if spot := report.hotspot(part) or by_rank.get(part):
        return spot
    matches = [spot for spot in spots if part in (spot.name.casefold(), spot.short_name.casefold())]
    if not matches and not part.isdecimal():
        matches = [spot for spot in spots if part in f"{spot.name} {spot.short_name} {spot.operator or ''}".casefold()]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{spot.id} {quoted(spot.short_name)}" for spot in (matches or spots)[:SUGGESTED])
    problem = f"{len(matches)} kernels match" if matches else "No kernel matches"
    raise InputError(f"{problem} {quoted(wanted)}. Give a rank or an id: {choices or 'this run has none'}.")


def kernel_brief(report: Report, spot: Hotspot) -> Brief:
    found = diagnose(report, spot)
    findings = [each for each in report.findings if spot.id in each.kernel_ids and each.cause != found.cause]
    return Brief(
        subject="kernel",
        name=spot.short_name,
        device=report.device,
        summary=_summary(spot),
        cause=found.cause,
        bottleneck=found.bottleneck,
        figures=found.figures,
        remedy=found.remedy,
        code=found.code,
        room=_room(spot, found),
        room_speedup=found.speedup,
        other_fixes=[finding_lead(finding) for finding in findings],
        kernels=[kernel_lead(spot)],
        caveats=[*_host_bound(report), *(spot.counters.notes if spot.counters else [])],
    )


def diagnose(report: Report, spot: Hotspot) -> Diagnosis:
    counters, roof = spot.counters, spot.roof
    to_roof = max(1 / roof.of_roof, 1) if roof and roof.of_roof else None
    if counters and counters.causes:
        root = counters.causes[0]
        figures = [*root.evidence[:3], *_hot_line(counters), *_gauges(counters)]
        return Diagnosis(f"{root.title}.", figures, root.advice, root.cause, root.code, root.speedup)
    if counters and (limit := counters.bottleneck):
        remedy = DO_LESS if limit.at_roof else REMEDIES.get(limit.kind, REMEDIES["memory"])
        figures = [*_gauges(counters), *_on_roofline(spot), *_hot_line(counters)]
        return Diagnosis(counters.summary, figures, remedy, speedup=to_roof or (1 if limit.at_roof else None))
    own = (each for each in report.findings if spot.id in each.kernel_ids and each.cause not in HOST_CAUSES)
    if finding := next(own, None):
        figures = [*_on_roofline(spot), *finding.evidence]
        return Diagnosis(f"{finding.title}.", figures, finding.advice, finding.cause, finding.code, to_roof)
    if roof and roof.limit and roof.of_roof:
        if roof.of_roof >= AT_ROOFLINE:
            return Diagnosis(f"It is at the {roof.limit} roofline.", _on_roofline(spot), DO_LESS, speedup=to_roof)
        bottleneck = f"It runs below the {roof.limit} roofline. Hardware counters would say why."
        return Diagnosis(bottleneck, _on_roofline(spot), REMEDIES[roof.limit], speedup=to_roof)
    if report.hardware.is_cpu:
        return Diagnosis("Not known: this is an operator on the CPU.", [], "Profile the program on a GPU.")
    remedy = "Collect hardware counters with `kernelscope record`, and analyse them with this run."
    return Diagnosis("Not known: it has neither counters nor a roofline.", _on_roofline(spot), remedy)


def finding_lead(finding: Finding) -> Lead:
    numerics = ", changes numerics" if finding.changes_numerics else ""
    return Lead(id=finding.cause, text=f"{finding.fix}, {speedup(finding.speedup)}{numerics}")


def kernel_lead(spot: Hotspot) -> Lead:
    share = f", {percent(spot.share)} of kernel time" if spot.share is not None else ""
    roof = f", {percent(spot.roof.of_roof)} of roofline" if spot.roof and spot.roof.of_roof is not None else ""
    return Lead(id=spot.id, text=f"{quoted(spot.short_name)}{share}{roof}")


def _summary(spot: Hotspot) -> str:
    if spot.calls_per_step and spot.ms_per_step is not None:
        time = f"{times(spot.calls_per_step)} per step, for {duration(spot.ms_per_step)} in all"
    else:
        time = times(spot.calls) + (f", for {duration(spot.total_ns / 1e6)} in all" if spot.total_ns else "")
    caller = f" It is launched by {quoted(spot.operator)}" if spot.operator else ""
    shapes = f" on {quoted(spot.shapes)}" if spot.shapes else ""
    source = f", at {quoted(spot.callers[0].source)}" if spot.callers and spot.callers[0].source else ""
    inferred = " That is inferred, since a graph replays it." * spot.is_inferred
    return f"It runs {time}." + (f"{caller}{shapes}{source}.{inferred}" if caller else "")


def _room(spot: Hotspot, found: Diagnosis) -> str:
    sentences = []
    if found.speedup is not None:
        means = "with this fix" if spot.counters and spot.counters.causes else "at its roofline"
        sentences.append(f"The kernel would run {speedup(found.speedup)} as fast {means}.")
    if spot.gain_if_free is not None:
        at_roof = f"{speedup(spot.gain_at_roof)} with it at its roofline, and " if spot.gain_at_roof else ""
        sentences.append(f"The step would gain {at_roof}{speedup(spot.gain_if_free)} if it took no time.")
    return " ".join(sentences) or "Not known."


def _on_roofline(spot: Hotspot) -> list[str]:
    if not (roof := spot.roof):
        return []
    rates = f"{figure(roof.gb_s)} GB/s"
    if roof.tflops >= 0.01:
        intensity = f"{figure(roof.intensity)} FLOPs per byte"
        rates = f"{figure(roof.tflops)} TFLOP/s in {roof.precision} and {rates}, at {intensity}"
    return [f"By its shapes, {rates}" + (f": {percent(roof.of_roof)} of the roofline." if roof.of_roof else ".")]


def _gauges(counters: KernelCounters) -> list[str]:
    lines = [
        f"{title}: {', '.join(f'{gauge.label} {percent(gauge.share)}' for gauge in gauges[:3])}."
        for title, gauges in (("Busiest units", counters.throughputs), ("Warp time", counters.stalls))
        if gauges
    ]
    if (occupancy := counters.occupancy) and occupancy.achieved is not None:
        limiter = f", limited by {occupancy.limiter}" if occupancy.limiter else ""
        lines.append(f"Occupancy is {percent(occupancy.achieved)}{limiter}.")
    return lines


def _hot_line(counters: KernelCounters) -> list[str]:
    return [
        f"{percent(line.share)} of stalls are at {quoted(line.place)}: {quoted(line.text)}."
        for line in counters.hot_lines[:1]
    ]


def _host_bound(report: Report) -> list[str]:
    is_waiting = report.step and report.step.bound == "host" and not report.step.is_on_cpu
    return ["The host limits this step, so a faster kernel gains little until that is fixed."] if is_waiting else []

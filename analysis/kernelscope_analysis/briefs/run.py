"""Write the brief of a run, from its best finding or else its hottest kernel."""

from kernelscope_analysis.briefs.brief import Brief, quoted
from kernelscope_analysis.briefs.kernel import Diagnosis, diagnose, finding_lead, kernel_lead
from kernelscope_analysis.formatting import duration, size, speedup
from kernelscope_analysis.report import Finding, Hotspot, Report
from kernelscope_analysis.report.memory import MemoryFinding


def run_brief(report: Report, name: str = "") -> Brief:
    if report.memory and report.memory.findings and report.leads_with_memory:
        found, room = _of_memory(report.memory.findings[0])
    elif report.findings:
        found, room = _of_finding(report.findings[0])
    elif report.hotspots:
        found, room = _of_kernel(report, report.hotspots[0])
    else:
        found, room = Diagnosis("Not known: the run has no kernels.", [], "Record some GPU work."), "Not known."
    return Brief(
        subject="run",
        name=name,
        device=report.device,
        summary=report.headline,
        cause=found.cause,
        bottleneck=found.bottleneck,
        figures=found.figures,
        remedy=found.remedy,
        code=found.code,
        room=room,
        room_speedup=found.speedup,
        other_fixes=[finding_lead(finding) for finding in [*report.findings[1:], *report.options]],
        kernels=[kernel_lead(spot) for spot in report.hotspots[:3]],
        caveats=[*report.warnings, *(f"Ruled out: {each.fix}. {each.reason}" for each in report.ruled_out)],
    )


def _of_finding(best: Finding) -> tuple[Diagnosis, str]:
    low, high = map(speedup, best.speedup_range)
    after = best.step_ms_after
    whole = "all kernel time" if after is None else f"the step, which would take {duration(after)}"
    room = f"{speedup(best.speedup)} ({low} to {high}) for {whole}. This is a prediction, and gains do not add up."
    room += f" It covers only {best.scope}." if best.scope else ""
    room += " The fix changes numerics." if best.changes_numerics else ""
    places = [
        f"Most of it is in {' at '.join(map(quoted, filter(None, (place.module, place.source))))}."
        for place in best.where[:1]
        if (place.module or place.source) and place.share > 0.5
    ]
    figures = [*best.evidence[:3], *places]
    return Diagnosis(f"{best.title}.", figures, best.advice, best.cause, best.code, best.speedup), room


def _of_memory(best: MemoryFinding) -> tuple[Diagnosis, str]:
    room = f"{size(best.saved_bytes)} of GPU memory. This is a prediction, and savings do not add up."
    return Diagnosis(f"{best.title}.", best.evidence[:3], f"{best.fix}. {best.advice}", best.cause, best.code), room


def _of_kernel(report: Report, spot: Hotspot) -> tuple[Diagnosis, str]:
    found = diagnose(report, spot)
    bottleneck = f"No fix stands out. The hottest kernel is {quoted(spot.short_name)}. {found.bottleneck}"
    room = f"{speedup(spot.gain_at_roof)} for the step, with that kernel at its roofline." if spot.gain_at_roof else ""
    return found._replace(bottleneck=bottleneck, speedup=spot.gain_at_roof), room or "Not known."

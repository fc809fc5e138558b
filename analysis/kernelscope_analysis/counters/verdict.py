"""Run the rules over a kernel's measured launches, and price each cause over all of its time."""

from collections.abc import Sequence

from kernelscope_analysis.counters.causes import RULES
from kernelscope_analysis.counters.causes.rule import Detection, Question, Rule
from kernelscope_analysis.counters.measures import Measures
from kernelscope_analysis.counters.units import busiest
from kernelscope_analysis.formatting import percent
from kernelscope_analysis.report.counters import KernelCause, OpenQuestion

MIN_KERNEL_SPEEDUP = 1.1  # a smaller gain is within what separate passes of a counter tool differ by

_BASICS = [
    Question(
        "Which unit limits the kernel?",
        lambda launch: busiest(launch) >= 0,
        nvidia=("sm__throughput", "gpu__compute_memory_throughput"),
        amd=("SQ_ACTIVE_INST_VALU", "GRBM_GUI_ACTIVE", "TA_TA_BUSY_sum"),
    ),
    Question(
        "How many FLOPs does it do?",
        lambda launch: bool(launch.flops),
        nvidia=tuple(f"smsp__sass_thread_inst_executed_op_f{op}_pred_on.sum" for op in ("add", "mul", "fma")),
        amd=tuple(f"SQ_INSTS_VALU_{op}_F32" for op in ("ADD", "MUL", "FMA", "TRANS")),
    ),
    Question(
        "How many bytes does it move?",
        lambda launch: "DRAM" in launch.traffic,
        nvidia=("dram__bytes_read.sum", "dram__bytes_write.sum"),
        amd=("FETCH_SIZE", "WRITE_SIZE"),
    ),
]


def find_causes(samples: Sequence[tuple[Measures, float]], without: Sequence[str] = ()) -> list[KernelCause]:
    """Return the causes in these launches, which come with their shares of the time. The root cause is first."""
    seen: dict[Rule, list[tuple[Detection, float]]] = {rule: [] for rule in RULES}
    for launch, share in samples:
        found = {
            rule: detection
            for rule in RULES
            if (detection := rule.check(launch)) and detection.gain.likely >= MIN_KERNEL_SPEEDUP
        }
        symptoms = {cause for rule in found for cause in rule.explains}.union(without)
        for rule, detection in found.items():
            if rule.cause not in symptoms:
                seen[rule].append((detection, share))
    causes = [_priced(rule, detections) for rule, detections in seen.items() if detections]
    return sorted((cause for cause in causes if cause.speedup >= MIN_KERNEL_SPEEDUP), key=lambda cause: -cause.speedup)


def open_questions(launch: Measures) -> list[OpenQuestion]:
    asked = (*_BASICS, *(rule.question for rule in RULES))
    wanted = {each.text: getattr(each, launch.vendor) for each in asked if not each.is_answered(launch)}
    return [
        OpenQuestion(question=text, metrics=list(names), how=launch.tool.command_for(names))
        for text, names in wanted.items()
    ]


def _priced(rule: Rule, detections: Sequence[tuple[Detection, float]]) -> KernelCause:
    def overall(estimate: str) -> float:
        return 1 / max(1 - sum(share * (1 - 1 / getattr(one.gain, estimate)) for one, share in detections), 1e-4)

    main, covered = detections[0][0], sum(share for _, share in detections)
    scope = f"This holds for the launches that take {percent(covered)} of the kernel's time."
    return KernelCause(
        cause=rule.cause,
        title=main.title,
        fix=main.fix,
        advice=main.advice,
        evidence=[*main.evidence, main.gain.next_limit, *([scope] if covered < 0.99 else [])],
        code=main.code,
        effort=rule.effort,
        changes_numerics=rule.changes_numerics,
        speedup=overall("likely"),
        speedup_range=(overall("low"), overall("high")),
    )

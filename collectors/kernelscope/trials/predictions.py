"""What a fix should gain, on top of those that were kept."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelscope.trials.registry import FIXES, MAX_LOADER_WORKERS, Fix, in_order
from kernelscope.trials.timing import Fixes
from kernelscope_analysis import Finding, Report
from kernelscope_analysis.assembly.findings import MIN_SHOWN_SPEEDUP
from kernelscope_analysis.scenarios import Scenarios

Gains = Mapping[str, float]  # by cause


class Prediction(NamedTuple):
    cause: str
    speedup: float


def finding_for(fix: Fix, report: Report | None) -> Finding | None:
    found = [*report.findings, *report.minor_findings, *report.options] if report else []
    return next((finding for cause in fix.causes for finding in found if finding.cause == cause), None)


def can_be_followed(finding: Finding) -> bool:
    """Returns whether a trial does what the finding's gain assumes. It cannot add cores, or any number of workers."""
    return finding.cause != "input_stall" or 0 < (finding.loader_workers or 0) <= MAX_LOADER_WORKERS


def predict(fix: Fix, report: Report | None, gains: Gains | None = None) -> Prediction | None:
    """Predicts the fix's speedup. `gains` take precedence over the report's own."""
    finding = finding_for(fix, report)
    known = ({finding.cause: finding.speedup} if finding else {}) | dict(gains or {})
    return next(
        (Prediction(cause, known[cause]) for cause in fix.causes if known.get(cause, 0) >= MIN_SHOWN_SPEEDUP), None
    )


def gains_behind_a_graph(kept: Sequence[str], profiles: Mapping[Fixes, Scenarios | None]) -> Gains:
    """A graph's trace has no operators or shapes, so the last trace before it is replayed with the later fixes.

    `kept` is in the order in which they were kept.
    """
    if "cuda_graphs" not in kept:
        return {}
    count = kept.index("cuda_graphs")
    if not (scenarios := profiles.get(in_order(kept[:count]))):
        return {}
    made = [cause for name in kept[count:] for cause in FIXES[name].causes if cause in scenarios.fixes]
    step_ms = scenarios.what_if(made).step_ms
    return {cause: step_ms / scenarios.what_if([*made, cause]).step_ms for cause in scenarios.fixes}

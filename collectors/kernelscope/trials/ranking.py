"""Which fix Optimize tries next."""

import math
from collections.abc import Collection, Mapping, Sequence

from kernelscope.trials.predictions import Gains, Prediction, predict
from kernelscope.trials.registry import Fix
from kernelscope.trials.result import MIN_GAIN, FixAttempt
from kernelscope_analysis import Report

WORTH_GOING_FIRST = 1.03  # before torch.compile, after which each attempt would have to compile again


def next_fix(
    fixes: Sequence[Fix],
    attempts: Sequence[FixAttempt],
    report: Report | None,
    past_gains: Mapping[str, float],
    gains: Gains | None = None,
    compiling: Collection[str] = ("torch_compile",),
) -> Fix | None:
    """Chooses the next fix. `report` is of the model with the attempts that were kept."""
    kept = {each.fix for each in attempts if each.kept}
    predictions = {fix: predict(fix, report, gains) for fix in fixes}

    def is_open(fix: Fix) -> bool:
        earlier = [each for each in attempts if each.fix == fix.name and not each.is_baseline]
        if len(earlier) != 1 or fix.name in kept:
            return not earlier
        # One more chance once the step has changed, if its bottleneck has moved here or the gain was lost in noise.
        has_changed = earlier[0].state in ("measured", "not_applicable") and set(earlier[0].on_top_of) != kept
        finding = predictions[fix]
        return has_changed and max(finding.speedup if finding else 0, earlier[0].measured_speedup or 0) >= MIN_GAIN

    promises = {fix: _promise(fix, predictions[fix], report, past_gains) for fix in fixes if is_open(fix)}
    quick = [fix for fix, (gain, _) in promises.items() if gain >= WORTH_GOING_FIRST and fix.name not in compiling]
    return max(quick or promises, key=lambda fix: promises[fix], default=None)


def _promise(
    fix: Fix, finding: Prediction | None, report: Report | None, past_gains: Mapping[str, float]
) -> tuple[float, float]:
    """Ranks a fix by its predicted or past gain, and then by the share of time that it aims at."""
    gains = [gain for gain in (finding and finding.speedup, past_gains.get(fix.name)) if gain and gain > 0]
    share = sum(spot.share or 0 for spot in report.hotspots if spot.kind == fix.kernel_kind) if report else 0
    return math.prod(gains) ** (1 / len(gains)) if gains else 1, share

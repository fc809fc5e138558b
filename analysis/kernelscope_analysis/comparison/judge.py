"""Compare one run against its baseline."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from kernelscope_analysis.comparison import wording
from kernelscope_analysis.comparison.baseline import at_same_length, incomparable_reasons, left_out, usual_program
from kernelscope_analysis.comparison.digest import Digest, Load
from kernelscope_analysis.comparison.host import judge_host
from kernelscope_analysis.comparison.kernels import judge_kernels, list_differences
from kernelscope_analysis.comparison.kinds import Pairing, describe_mix, pair_steps
from kernelscope_analysis.comparison.memory import add_memory
from kernelscope_analysis.comparison.noise import floors_for
from kernelscope_analysis.comparison.pricing import Price, price
from kernelscope_analysis.comparison.result import (
    Comparison,
    ComparisonVerdict,
    Contribution,
    EnvironmentChange,
    HostChange,
    KernelChange,
    KindChange,
)
from kernelscope_analysis.errors import InputError

THRESHOLD = 0.02
VERDICTS = ("regression", "improvement", "unchanged")  # of a run's kinds of step, the first one decides
MAX_KERNELS, MAX_BARS = 200, 6
MIN_SHARE = 0.01  # of a change, to be named as one of its causes
MIN_BAR_SHARE = 1e-9  # of the step; less is rounding
LOAD_LABELS = {
    Load.DISPATCH: ("dispatch", "Dispatch"),
    Load.PYTHON: ("python", "Python"),
    Load.INPUT: ("input", "Input"),
    Load.COMMUNICATION: ("ranks", "Late ranks"),
}


def judge(
    baselines: Sequence[Digest], run: Digest, threshold: float = THRESHOLD, is_lasting: bool = False
) -> Comparison:
    """Compare a run with its baselines. `is_lasting` lowers the noise floors, for a verdict that must repeat."""
    if not baselines:
        raise InputError("Give at least one baseline run.")
    if not 0 < threshold <= 10:
        raise InputError("The threshold must be above 0% and at most 1,000%.")
    comparable = [each for each in baselines if not incomparable_reasons(each, run)]
    if run.memory and not run.step_ms and (untimed := [each for each in baselines if each.memory and not each.step_ms]):
        alone = Comparison(verdict="unchanged", headline="", baseline_runs=len(untimed))  # memory snapshots
        return add_memory(alone, untimed, run, may_judge=True)
    if not comparable:
        return add_memory(_differences(baselines[-1], run), baselines[-1:], run, may_judge=False)
    if run.like_steps:  # the requests in flight decide a server's memory
        return _by_kind(comparable, run, threshold, is_lasting)
    result = _like_for_like(comparable, run, threshold, is_lasting, len(baselines) - len(comparable))
    return add_memory(result, comparable, run, may_judge=True)


def _by_kind(baselines: Sequence[Digest], run: Digest, threshold: float, is_lasting: bool) -> Comparison:
    """Judge each kind and size of step by itself. The one that matters most gives the verdict."""
    judged = []
    for pairing in pair_steps(baselines, run):
        if alike := [each for each in pairing.baselines if not incomparable_reasons(each, pairing.run)]:
            result = _like_for_like(alike, pairing.run, threshold + pairing.mismatch, is_lasting, 0)
            result.headline = wording.headline(result, True, pairing.label)
            result.notes += pairing.notes
            judged.append((pairing, result))
    if not judged:
        mixes = f"{describe_mix(baselines[-1])} in the baseline, and {describe_mix(run)} in this run"
        return incomparable([f"No steps are of the same kind, size and model: {mixes}."])

    def importance(pairing: Pairing, result: Comparison) -> tuple[int, float]:
        weight = 1 if result.verdict == "unchanged" else abs(result.change or 0)
        return VERDICTS.index(result.verdict), -pairing.share * weight

    judged.sort(key=lambda each: importance(*each))
    first = judged[0][1]
    first.environment = _environment(baselines[-1], run)
    first.kinds = [
        KindChange(
            kind=pairing.kind,
            label=pairing.label,
            verdict=result.verdict,
            change=result.change or 0,
            baseline_ms=result.baseline_ms or 0,
            run_ms=result.run_ms or 0,
            headline=result.headline,
        )
        for pairing, result in judged
    ]
    first.notes[:0] = [each.headline for each in first.kinds[1:]]
    return first


def _like_for_like(
    comparable: Sequence[Digest], run: Digest, threshold: float, is_lasting: bool, unlike: int
) -> Comparison:
    usual = usual_program(comparable)
    fitted = [at_same_length(each, run) for each in usual]
    notes = [
        *left_out(unlike, "with another setup or workload, or without times"),
        *left_out(len(comparable) - len(usual), "that launched other kernels than most did"),
        *filter(None, [fitted[-1][1]]),
    ]
    return _compare([digest for digest, _ in fitted], run, threshold, is_lasting, notes)


def incomparable(reasons: list[str]) -> Comparison:
    return Comparison(
        verdict="incomparable", headline="This run cannot be compared with its baseline.", reasons=reasons
    )


def _differences(baseline: Digest, run: Digest) -> Comparison:
    """Give no verdict, and list how the kernels differ wherever both runs time the same thing."""
    result = incomparable(incomparable_reasons(baseline, run))
    result.environment = _environment(baseline, run)
    if baseline.step_ms and run.step_ms and baseline.has_timeline == run.has_timeline:
        baseline, scaling = at_same_length(baseline, run)
        changes = list_differences(baseline, run)
        result.baseline_runs, result.baseline_ms, result.run_ms = 1, baseline.step_ms, run.step_ms
        result.is_measured = baseline.is_measured and run.is_measured
        result.kernels = changes[:MAX_KERNELS]
        result.headline = wording.incomparable_headline(baseline.step_ms, run.step_ms, has_steps=run.has_timeline)
        result.notes = [*filter(None, [scaling]), *wording.not_listed(len(changes) - MAX_KERNELS)]
    return result


def _compare(baselines: list[Digest], run: Digest, threshold: float, is_lasting: bool, notes: list[str]) -> Comparison:
    floors = floors_for(baselines, run, is_lasting)
    kernels, host = judge_kernels(baselines, run, floors), judge_host(baselines, run, floors)
    cost = price(baselines, run, kernels, host, floors)
    change = cost.change
    # An improvement is the exact reverse of a regression.
    verdict: ComparisonVerdict = (
        "regression" if change >= threshold else "improvement" if change <= 1 / (1 + threshold) - 1 else "unchanged"
    )
    measured = [each.step_ms for each in baselines if each.is_measured and run.is_measured]
    baseline_ms = median(measured or [each.step_ms for each in baselines])

    others = list(host.changes)
    if cost.waits and not host.reshapes:
        waits = wording.signed_duration(cost.waits * baseline_ms)
        others.append(HostChange(key="overlap", summary=f"Overlap and waits between the same work: {waits} per step"))
    if cost.measured or cost.drift:
        others.append(HostChange(key="measured", summary=wording.measured_summary(baseline_ms, run.step_ms)))
    result = Comparison(
        verdict=verdict,
        headline="",
        change=change,
        threshold=threshold,
        baseline_runs=len(baselines),
        baseline_ms=baseline_ms,
        run_ms=run.step_ms,
        noise=cost.noise,
        is_measured=bool(measured),
        culprits=[] if verdict == "unchanged" else _culprits(kernels.changes, cost),
        kernels=kernels.changes[:MAX_KERNELS],
        host=others,
        waterfall=_waterfall(kernels.changes, cost, baseline_ms, run.step_ms),
        environment=_environment(baselines[-1], run),
        fix=_fix(baselines[-1], run, cost) if verdict == "regression" else None,
        notes=notes + wording.remarks(baselines, run, host.slowness, len(kernels.changes) - MAX_KERNELS),
    )
    result.headline = wording.headline(result, has_steps=run.has_timeline)
    return result


def _culprits(changes: list[KernelChange], cost: Price) -> list[KernelChange]:
    """Return the changed kernels whose time or launches changed the step's time."""
    sign, least = (1 if cost.change > 0 else -1), MIN_SHARE * abs(cost.change)
    by_launches = sign * cost.by_load[Load.DISPATCH] > least
    return [
        change
        for change, share in zip(changes, cost.by_kernel, strict=True)
        if sign * change.delta_ns > 0
        and (sign * share > least or (by_launches and sign * (change.calls - change.calls_before) > 0))
    ][:MAX_KERNELS]


def _waterfall(changes: list[KernelChange], cost: Price, baseline_ms: float, run_ms: float) -> list[Contribution]:
    by_label = defaultdict[str, float](float)  # several kernels may do what reads as the same work
    for change, share in zip(changes, cost.by_kernel.tolist(), strict=True):
        by_label[f"{change.description}, {change.status}"] += share
    felt = sorted(by_label.items(), key=lambda pair: -abs(pair[1]))
    shares = [
        *(("kernel", label, share) for label, share in felt[:MAX_BARS]),
        ("kernels", "Other kernels", sum(share for _, share in felt[MAX_BARS:])),
        *((key, label, cost.by_load[load]) for load, (key, label) in LOAD_LABELS.items()),
        ("waits", "Syncs and overlap", cost.waits),
        ("drift", "All kernels together", cost.drift),
        ("measured", "Measured, not in the trace", cost.measured),
    ]
    rest = run_ms / baseline_ms - 1 - sum(share for *_, share in shares)
    return [
        Contribution(key=key, label=label, ms=float(share * baseline_ms))
        for key, label, share in [*shares, ("noise", "Within noise", rest)]
        if abs(share) > MIN_BAR_SHARE
    ]


def _environment(baseline: Digest, run: Digest) -> list[EnvironmentChange]:
    return [
        EnvironmentChange(label=label, before=before, after=after)
        for label in baseline.environment | run.environment
        if (before := baseline.environment.get(label)) != (after := run.environment.get(label))
    ]


def _fix(baseline: Digest, run: Digest, cost: Price) -> str:
    """Return the advice of the finding whose gain grew by about what was lost, preferring a new finding."""
    before, lost = {each.cause: 1 - 1 / each.speedup for each in baseline.advice}, 1 - 1 / (1 + cost.change)
    grown = {each.cause: (1 - 1 / each.speedup) - before.get(each.cause, 0) * (1 - lost) for each in run.advice}
    apt = [each for each in run.advice if grown[each.cause] >= lost / 3]
    best = min(apt, key=lambda each: (each.cause in before, abs(grown[each.cause] - lost)), default=None)
    parts = {"kernels": cost.by_kernel.sum(), "waits": cost.waits, "drift": cost.drift, "measured": cost.measured}
    parts |= {key: cost.by_load[load] for load, (key, _) in LOAD_LABELS.items()}
    return best.words if best else wording.WHERE_TO_LOOK[max(parts, key=parts.__getitem__)]

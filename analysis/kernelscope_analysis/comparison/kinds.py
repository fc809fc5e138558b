"""Pair the steps of serving runs by kind and size, so that a change in the mix of requests is no regression."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from kernelscope_analysis.comparison.digest import Digest, Kernel, LikeSteps
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.kinds import GROUPED_GEMM

MAX_MISMATCH = 0.1  # between the sizes of steps that are compared
MIN_STEPS_FOR_EXPERTS = 3  # fewer do not show how much the experts' time varies with the tokens


class Pairing(NamedTuple):
    label: str  # such as "decode step of 32 tokens"
    kind: str | None  # None for a marked step that holds the others
    share: float  # of the run's time
    baselines: list[Digest]
    run: Digest
    mismatch: float  # how far the sizes differ, as a share. A step's time may differ by as much
    notes: list[str]


def pair_steps(baselines: Sequence[Digest], run: Digest) -> list[Pairing]:
    pairings = [pairing for own in run.like_steps if (pairing := _pair(baselines, own))]
    if same := [each for each in baselines if _has_same_mix(each, run)]:
        pairings.insert(0, Pairing("step", None, 1, same, run, 0, []))
    return pairings


def describe_mix(digest: Digest) -> str:
    return ", ".join(
        _label(each) + (f" for {plural(round(each.requests), 'request')}" if each.requests else "")
        for each in digest.like_steps[:4]
    )


def _pair(baselines: Sequence[Digest], own: LikeSteps) -> Pairing | None:
    nearest = (min(each.like_steps, key=lambda other: _mismatch(other, own)) for each in baselines)
    others = [other for other in nearest if _mismatch(other, own) <= MAX_MISMATCH]
    if not others:
        return None
    # Only a server's other kernels do not depend on how long the requests are.
    like_lengths = [other for other in others if _ratio(other.kv_tokens, own.kv_tokens) <= MAX_MISMATCH]
    if not (others := like_lengths or (others if own.has_paged_cache else [])):
        return None
    has_few_steps = min(each.count for each in (*others, own)) < MIN_STEPS_FOR_EXPERTS

    def reason(kernel: Kernel) -> str | None:
        if kernel.kind == "attention" and not like_lengths:
            return "Attention is not judged, since the requests' lengths differ or are not recorded."
        if kernel.kind == "matmul" and has_few_steps and GROUPED_GEMM.search(kernel.name):
            return "The experts' GEMMs are not judged in so few steps, since their time depends on the tokens."
        return None

    def judged(digest: Digest) -> Digest:
        return structs.replace(digest, kernels=[kernel for kernel in digest.kernels if not reason(kernel)])

    lengths = [_ratio(other.kv_tokens, own.kv_tokens) for other in like_lengths]
    mismatch = max(*(_mismatch(other, own) for other in others), *lengths, 0)
    notes = list(dict.fromkeys(filter(None, map(reason, own.digest.kernels))))
    baseline_steps = [judged(other.digest) for other in others]
    return Pairing(_label(own), own.kind, own.share, baseline_steps, judged(own.digest), mismatch, notes)


def _has_same_mix(baseline: Digest, run: Digest) -> bool:
    """Return whether both have a marked step that holds the same steps."""
    mixes = [
        {(each.kind, each.tokens, each.kv_tokens, each.per_step) for each in digest.like_steps}
        for digest in (baseline, run)
    ]
    return mixes[0] == mixes[1] and all(each.per_step for each in run.like_steps)


def _mismatch(one: LikeSteps, other: LikeSteps) -> float:
    if one.kind != other.kind:
        return float("inf")
    requests = _ratio(one.requests, other.requests) if one.requests and other.requests else 0
    return max(_ratio(one.tokens, other.tokens), requests)


def _ratio(one: float | None, other: float | None) -> float:
    return max(one, other) / min(one, other) - 1 if one and other else float("inf")


def _label(steps: LikeSteps) -> str:
    return f"{steps.kind} step" + (f" of {plural(round(steps.tokens), 'token')}" if steps.tokens else "")

"""Work out what a serving engineer asks of a run: its latencies, its throughput, and what holds tokens up."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.assembly import remarks
from kernelscope_analysis.assembly.decode_limit import decode_limit
from kernelscope_analysis.assembly.details import DescribedStep
from kernelscope_analysis.assembly.padding import describe_padding
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.engines.remedy import remedy_for
from kernelscope_analysis.findings.proposal import MIN_FIX_SPEEDUP
from kernelscope_analysis.formatting import duration, figure, percent, plural, speedup
from kernelscope_analysis.profile import Floats, Ints
from kernelscope_analysis.report.serving import Percentiles, PrefillStalls, ServedStep, Serving, StepKind
from kernelscope_analysis.serving.steps import EngineSteps
from kernelscope_analysis.workload.step_groups import ServingRun

MAX_CHARTED_STEPS = 2000  # of each kind
STALL_FACTOR = 2  # a token that takes this many times as long as usual is noticed in a stream
MIN_CHUNK_TOKENS = 256  # with fewer, a prefill's GEMMs are limited by reading the weights, and take no less time
MIN_BUSY_SHARE = 0.8  # of a prefill, for fewer tokens to shorten it


class TokenGaps(NamedTuple):
    """Each entry is the time between two tokens, for some of the requests of one step."""

    ms: Floats
    requests: Floats
    stalled_ms: Floats  # the part that prompts took
    prompt_step: Ints  # the longest step with prompts in that time


def describe_serving(run: ServingRun, main: Evidence) -> Serving:
    steps, counted, real_ms = run.steps, run.counted, run.real_ms
    gaps, decode = _token_gaps(run), run.main_group("decode")
    prompts, seconds = counted & (steps.kind != "decode"), (real_ms + _paused_ms(run))[counted].sum() / 1e3
    is_counted = (steps.requests[counted] > 0).all() and not steps.is_speculative
    knows_prompts = prompts.any() and (steps.tokens[prompts] > 0).all()
    return Serving(
        engine=steps.engine.name,
        note=_note(run, main),
        is_inferred=not steps.is_marked,
        kind=main.kind,
        ttft=_percentiles(real_ms[prompts], np.ones(prompts.sum())),
        tpot=None if steps.is_speculative else _percentiles(gaps.ms, gaps.requests),
        output_tokens_per_s=float(steps.requests[counted].sum() / seconds) if is_counted and len(gaps.ms) else None,
        prompt_tokens_per_s=(
            float((steps.tokens - steps.decodes.clip(min=0))[prompts].sum() / seconds) if knows_prompts else None
        ),
        decode_limit=decode and decode_limit(decode.evidence),
        padding=describe_padding(run),
        stalls=_stalls(run, gaps, main),
        steps=_charted(run),
    )


def serving_headline(serving: Serving, kinds: list[StepKind], main: DescribedStep) -> str:
    """Say how fast the engine serves, and what gains most for the whole run."""
    details, own_headline = main.details, main.details.headline
    said = []
    if tpot := serving.tpot:
        tail = f" ({duration(tpot.p99_ms)} at the 99th percentile)" if tpot.p99_ms >= 1.25 * tpot.median_ms else ""
        rate = f", {figure(serving.output_tokens_per_s)} tokens/s in all" if serving.output_tokens_per_s else ""
        said.append(f"{duration(tpot.median_ms)} per output token{tail}{rate}")
    if serving.ttft and said:
        said.append(f"{duration(serving.ttft.median_ms)} for a step with a prompt")
    if not said:
        return f"{serving.engine}: {own_headline[0].lower()}{own_headline[1:]}"
    fixes = [(finding, kind.kind) for kind in kinds for finding in kind.details.findings[:1]]
    best = max(fixes, key=lambda fix: fix[0].run_speedup or 1, default=None)
    if not serving.kind:
        verdict = remarks.verdict(details.step, details.hotspots, main.advice, "the whole run")
    elif best and (best[0].run_speedup or 1) >= MIN_FIX_SPEEDUP:
        finding, kind = best
        verdict = f"{finding.fix} should make a {kind} step about {speedup(finding.speedup)} faster"
        verdict += f", and the whole run {speedup(finding.run_speedup or 1)}." if len(kinds) > 1 else "."
    else:
        verdict = f"No usual fix would gain the whole run {MIN_FIX_SPEEDUP - 1:.0%} or more."
        minor = [each for kind in kinds for each in (*kind.details.findings, *kind.details.minor_findings)]
        if (most := max(minor, key=lambda each: each.run_speedup or 1, default=None)) and (
            most.run_speedup or 1
        ) > 1.01:
            verdict += f" {most.fix} would gain {percent((most.run_speedup or 1) - 1)}."
        if (limit := serving.decode_limit) and limit.of_limit:
            verdict = f"A decode step runs at {percent(limit.of_limit)} of the limit that its reads set. {verdict}"
    stalls = f" {serving.stalls.summary}" if serving.stalls and serving.stalls.fix else ""
    return f"{serving.engine} takes about {', and '.join(said)}. {verdict}{stalls}"


def _note(run: ServingRun, main: Evidence) -> str:
    steps, left_out = run.steps, int((~run.counted).sum())
    found = "from the engine's ranges" if steps.is_marked else "inferred from the kernels, as are their kinds and sizes"
    world = main.world
    one_rank = f"They are rank {world.typical.rank}'s. Ranks that serve other requests are not added to its figures."
    return " ".join(
        [
            f"{plural(len(steps), 'step')}, {found}.",
            *[one_rank] * (len(world.ranks) > 1),
            *[f"{plural(left_out, 'is', 'are')} left out, as warm-up, cut short or without requests."] * bool(left_out),
            *_pause_note(run),
            *["The trace does not show how many speculated tokens are accepted."] * steps.is_speculative,
        ]
    )


def _pause_note(run: ServingRun) -> list[str]:
    pauses_ns = run.steps.pause_ns[run.counted & (run.steps.kind != "prefill")]
    if not (count := int((pauses_ns > 0).sum())):
        return []
    said = f"The GPU pauses {plural(count, 'time')} between steps, for up to {duration(pauses_ns.max() / 1e6)}"
    if _paused_ms(run).any():
        return [f"{said}, while requests wait for their next token."]
    return [f"{said}. No figure counts that, since the trace does not show whether any request waited."]


def _paused_ms(run: ServingRun) -> Floats:
    """Return the pause before each step that running requests sat through.

    An engine that only decodes may get its requests from another, so its pauses may be waits for them.
    """
    kind = run.steps.kind
    return run.steps.pause_ns / 1e6 * (kind != "prefill") * np.isin(kind, ("prefill", "mixed")).any()


def _new_requests(steps: EngineSteps, prefills: list[int], decodes: int) -> int:
    """Return how many requests these prefills in a row brought. If that is more than then decode, some were chunks."""
    requests, tokens = int(steps.requests[prefills].sum()), steps.tokens[prefills]
    # A step that is filled with a chunk leaves its last prompt to the next.
    return requests - int((tokens[:-1] == tokens.max()).sum()) if requests > decodes and tokens.min() > 0 else requests


def _token_gaps(run: ServingRun) -> TokenGaps:
    steps, real_ms, paused_ms = run.steps, run.real_ms, _paused_ms(run)
    decoding = run.counted & (steps.kind == "decode")
    decode_ms = float(np.median(real_ms[decoding])) if decoding.any() else None
    gaps, prefills = list[tuple[float, float, float, int]](), list[int]()
    for step in np.flatnonzero(steps.kind != "").tolist():
        if steps.kind[step] == "prefill":
            prefills.append(step)
            continue
        if run.counted[step]:
            # Where a mixed step's requests are not told apart, one of them has a prompt.
            decodes = next(count for count in (steps.decodes[step], steps.requests[step] - 1, 1) if count > 0)
            own = max(real_ms[step] - decode_ms, 0) if steps.kind[step] == "mixed" and decode_ms else 0
            # The requests that no prefill since the last token brought were running before, and waited for them all.
            is_known = prefills and prefills[0] > 0 and (steps.requests[prefills] > 0).all()
            held = max(decodes - _new_requests(steps, prefills, decodes), 0) if is_known else 0
            gap_ms = real_ms[step] + paused_ms[step]
            gaps.append((gap_ms, decodes - held, own, step))
            if held:
                waited_ms = real_ms[prefills].sum()
                gaps.append((gap_ms + waited_ms, held, own + waited_ms, max(prefills, key=real_ms.__getitem__)))
        prefills = []
    ms, requests, stalled_ms, step_of = np.array(gaps, float).reshape(-1, 4).T
    return TokenGaps(ms, requests, stalled_ms, step_of.astype(np.int64))


def _percentiles(ms: Floats, weights: Floats) -> Percentiles | None:
    if not weights.sum():
        return None
    order = np.argsort(ms)
    median, p99 = ms[order][np.searchsorted(np.cumsum(weights[order]), np.array([0.5, 0.99]) * weights.sum())]
    return Percentiles(median_ms=float(median), p99_ms=float(p99), max_ms=float(ms[weights > 0].max()))


def _stalls(run: ServingRun, gaps: TokenGaps, main: Evidence) -> PrefillStalls | None:
    if not gaps.stalled_ms.any():
        return None
    steps, worst = run.steps, int(gaps.stalled_ms.argmax())
    count, longest_ms = int((gaps.stalled_ms > 0).sum()), float(gaps.stalled_ms[worst])
    share = float(gaps.stalled_ms @ gaps.requests / (gaps.ms @ gaps.requests))
    stalls = PrefillStalls(
        count=count,
        longest_ms=longest_ms,
        share=share,
        summary=f"Prefills hold up decodes by up to {duration(longest_ms)}, which is {percent(share)} of the time "
        "between tokens in all.",
    )
    step, usual_ms = gaps.prompt_step[worst], gaps.ms[worst] - longest_ms
    tokens, remedy = int(steps.tokens[step]), remedy_for(main, "prefill_stalls")
    is_busy = steps.busy_ns[step] / 1e6 >= MIN_BUSY_SHARE * run.real_ms[step]
    if remedy and is_busy and gaps.ms[worst] >= STALL_FACTOR * usual_ms and tokens >= 2 * MIN_CHUNK_TOKENS:
        # A prompt's time grows with its tokens, so this many take about as long as a decode step.
        token_ms = min(longest_ms, run.real_ms[step]) / tokens
        least = max(usual_ms / token_ms, MIN_CHUNK_TOKENS, steps.requests.max())
        if (chunk := 2 ** int(np.ceil(np.log2(least)))) < tokens:
            stalls.fix, stalls.advice, stalls.code, _ = remedy.with_tokens(chunk)
            stalls.advice += (
                f" With {chunk:,} tokens in place of {tokens:,}, the slowest token would take about "
                f"{duration(usual_ms + chunk * token_ms)} at best, in place of {duration(gaps.ms[worst])}."
            )
    return stalls


def _charted(run: ServingRun) -> list[ServedStep]:
    steps, chosen = run.steps, list[int]()
    for kind in {group.kind for group in run.groups}:
        own = np.flatnonzero(run.counted & (steps.kind == kind))
        chosen += own[:: -(-len(own) // MAX_CHARTED_STEPS)].tolist()
    known = [[count if count > 0 else None for count in counts.tolist()] for counts in (steps.tokens, steps.requests)]
    return [
        ServedStep(steps.kind[step].item(), known[0][step], known[1][step], round(float(run.real_ms[step]), 4))
        for step in sorted(chosen)
    ]

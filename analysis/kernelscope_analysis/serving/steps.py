"""Find an engine's steps, and what each one holds. A step runs the model once, for a batch of requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from kernelscope_analysis.metrics.batches import Batch, batch_of, step_ranges
from kernelscope_analysis.metrics.roofline import RooflineModel
from kernelscope_analysis.metrics.steps import MAX_UNKNOWN_SHARE, STALL_FACTOR
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask
from kernelscope_analysis.report.serving import Kind
from kernelscope_analysis.serving.engines import GENERATE, OWN_LOOP, Engine, recognise
from kernelscope_analysis.serving.passes import Parts, checks_stopping, cut_passes, find_parts, whole_graphs
from kernelscope_analysis.serving.sizes import Sizes

KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(eq=False)
class EngineSteps:
    """The arrays have an entry for each step. A count is ABSENT where the trace does not show it."""

    engine: Engine
    timeline: Timeline
    bounds: Ints  # timeline rows: step i is bounds[i]:bounds[i + 1]
    host_began_ns: Ints
    pause_ns: Ints  # before the step, where the GPU idles for longer than scheduling explains; or else 0
    parts: Parts
    kind: np.ndarray  # a Kind, or empty for a step that serves no request
    requests: Ints
    decodes: Ints  # the requests that are past their prompts
    tokens: Ints
    captured: Ints  # the size of the graph that it replays
    kv_tokens: Ints
    is_marked: bool  # by the engine's own ranges; or else the steps and their kinds are inferred
    is_speculative: bool

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def ends_ns(self) -> Ints:
        return np.maximum.accumulate(self.timeline.gpu.end_ns)[self.bounds[1:] - 1]

    @cached_property
    def follows_wait(self) -> Mask:
        """Select the steps after a pause, and the prefills, before which the engine may have waited for a request."""
        return (self.kind == "prefill") | (self.pause_ns > 0)

    @cached_property
    def began_ns(self) -> Ints:
        """Return when the step before ends, or the wait after that, which is no step's time."""
        earlier = self.timeline.gpu.end_ns[: self.bounds[0]]
        before = np.r_[earlier[earlier < self.ends_ns[0]].max(initial=self.host_began_ns[0]), self.ends_ns[:-1]]
        return np.where(self.follows_wait, np.maximum(before, self.host_began_ns), before)

    @property
    def periods_ns(self) -> Floats:
        return (self.ends_ns - self.began_ns).clip(min=1).astype(float)

    @cached_property
    def busy_ns(self) -> Floats:
        return self.timeline.busy().within(self.began_ns, self.ends_ns)

    @cached_property
    def is_whole(self) -> Mask:
        """Select the steps that run all layers once. A recording may cut the first and the last."""
        timeline, whole, last = self.timeline, self._have_their_kernels(), len(self) - 1
        # Only small GEMMs are split, so their second kernels would make a prefill look cut short.
        gemms = self.total(timeline.is_kind("matmul") & ~timeline.named(lambda name: "splitKreduce" in name))
        inner = whole & ~np.isin(np.arange(len(self)), (0, last))
        for step in {last} if self.is_marked else {0, last}:
            usual = gemms[inner].min() if inner.any() else gemms[self.kind == self.kind[step]].max()
            whole[step] &= gemms[step] >= 0.9 * usual
        # A range that is still open is not recorded, so its work falls to the step before.
        if self.is_marked and len(alike := gemms[inner & (self.kind == self.kind[last])]):
            whole[last] &= gemms[last] <= 1.1 * alike.max()
        return whole

    def _have_their_kernels(self) -> Mask:
        """Select the steps whose launches were recorded with their work, unless every step lost some."""
        timeline = self.timeline
        lost = timeline.is_unknown & timeline.launched
        # The host runs ahead of the GPU, so the work of several steps may not have run when the recording stops.
        ran = self.total(lost & (np.arange(len(timeline)) > np.flatnonzero(timeline.is_kernel)[-1])) == 0
        lost_little = self.total(lost * timeline.gpu.duration_ns) <= MAX_UNKNOWN_SHARE * self.periods_ns
        recorded = ran & lost_little & (self.total(timeline.is_kernel) > 0)
        return recorded if recorded.any() else ran

    def total(self, by_row: np.ndarray) -> Floats:
        return np.diff(np.r_[0.0, np.cumsum(by_row)][self.bounds])

    def rows(self, steps: Mask) -> Mask:
        rows = np.zeros(len(self.timeline), bool)
        rows[self.bounds[0] : self.bounds[-1]] = np.repeat(steps, np.diff(self.bounds))
        return rows


def find_engine_steps(timeline: Timeline, roofline: RooflineModel, engine: Engine | None) -> EngineSteps | None:
    marked = _by_ranges(timeline) if engine else None
    bounds = marked[0] if marked else cut_passes(timeline)
    if bounds is None:
        return None
    if not engine:
        engine = GENERATE if checks_stopping(timeline, bounds) else recognise(timeline, by_kernels=True) or OWN_LOOP
    parts = find_parts(timeline, bounds)
    sizes = Sizes(timeline, roofline, bounds, parts)
    batches = marked[2] if marked else [Batch()] * (len(bounds) - 1)
    counts = [(*batch[:3], batch.lengths.sk if batch.lengths else ABSENT) for batch in batches]
    requests, decodes, tokens, kv_tokens = np.array(counts, np.int64).T
    is_speculative = any(batch.is_speculative for batch in batches)
    requests, kv_tokens = _filled(requests, sizes.requests()), _filled(kv_tokens, sizes.kv_tokens())
    counted = sizes.tokens()
    # The host begins a step that no range marks once the last one's tokens have reached it.
    began = marked[1] if marked else timeline.issued_ns[bounds[:-1]]
    began = np.minimum(began, np.minimum.reduceat(timeline.gpu.start_ns[: bounds[-1]], bounds[:-1]))
    pause_ns = _pauses(timeline, bounds, began)
    if marked:
        # Older ranges count a prompt's later chunks as decodes.
        has_chunk = (tokens == ABSENT) & (counted >= 2 * requests.clip(min=1)) & (not is_speculative)
        decodes -= has_chunk & (decodes == requests)
        is_decode, is_prefill = decodes == requests, decodes == 0
    elif (found := _infer_kinds(timeline, engine, bounds, parts, requests, counted, pause_ns > 0)) is None:
        return None
    else:
        is_decode, is_prefill = found
        decodes = np.select([is_decode, is_prefill], [requests, 0], ABSENT)
    tokens = _filled(tokens, np.where(is_decode & (not is_speculative), requests, counted))
    return EngineSteps(
        engine=engine,
        timeline=timeline,
        bounds=bounds,
        host_began_ns=began,
        pause_ns=pause_ns,
        parts=parts,
        kind=np.select([requests == 0, is_decode, is_prefill], ["", "decode", "prefill"], "mixed"),
        requests=requests,
        decodes=decodes,
        tokens=tokens,
        captured=sizes.captured(tokens),
        kv_tokens=kv_tokens,
        is_marked=bool(marked),
        is_speculative=is_speculative,
    )


def _by_ranges(timeline: Timeline) -> tuple[Ints, Ints, list[Batch]] | None:
    """Return the bounds, starts and batches. A step lasts until the next begins, since sampling follows its range."""
    if not (timeline.launched.any() and len(ranges := step_ranges(timeline.profile))):
        return None
    starts, batches = ranges.start_ns, [batch_of(timeline.strings[name]) for name in ranges.name]
    rows = np.r_[np.searchsorted(timeline.issued_ns, starts), len(timeline)]
    has_work = np.diff(np.r_[0, np.cumsum(timeline.is_kernel | timeline.is_unknown)][rows]) > 0
    working = [batches[step] for step in np.flatnonzero(has_work)]
    if not any(batch.requests for batch in working):
        return None
    return np.r_[rows[:-1][has_work], rows[1:][has_work][-1]], starts[has_work], working


def _pauses(timeline: Timeline, bounds: Ints, host_began_ns: Ints) -> Ints:
    """Return the idle time before each step, where it is that of several steps."""
    ends = np.maximum.accumulate(timeline.gpu.end_ns)[bounds[1:] - 1]
    before = np.r_[host_began_ns[0], ends[:-1]]
    idle, own = (host_began_ns - before).clip(min=0), ends - np.maximum(before, host_began_ns)
    # Under a light load most steps may follow a pause, so the shorter gaps show what scheduling takes.
    usual = np.maximum(own, np.median(own)) + np.quantile(idle, 0.25, method="lower")
    return np.where(idle > STALL_FACTOR * usual, idle, 0)


def _infer_kinds(
    timeline: Timeline, engine: Engine, bounds: Ints, parts: Parts, requests: Ints, tokens: Ints, follows_pause: Mask
) -> tuple[Mask, Mask] | None:
    """Select the decode and the prefill steps, or return None if the trace cannot tell them apart."""

    def has(rows: Mask) -> Mask:
        return np.logical_or.reduceat(rows[: bounds[-1]], bounds[:-1])

    attention = timeline.is_kind("attention")
    is_counted = (tokens > 0) & (requests > 0)
    if engine is OWN_LOOP and not (is_counted & (tokens == requests)).any():
        return None  # a classifier has attention and an argmax too
    says_prefill = has(attention & timeline.named(lambda name: "prefill" in name.lower() or "Context" in name))
    says_decode = has(attention & timeline.named(lambda name: "decode" in name.lower() or "masked_multihead" in name))
    # Only decode steps have attention inside a graph.
    in_graph = has(attention & parts.in_graph) | (has(whole_graphs(timeline)) & ~has(attention))
    clues: list[tuple[Mask, Mask]] = [(is_counted, tokens <= requests), (in_graph, in_graph)]
    clues.append((says_prefill | says_decode, ~says_prefill))
    if engine is GENERATE and (sets_up := _sets_up(bounds, parts)).any():
        clues.append((np.ones(len(tokens), bool), ~sets_up))
    is_known = np.logical_or.reduce([known for known, _ in clues])
    is_decode = np.select([known for known, _ in clues], [answer for _, answer in clues], False).astype(bool)
    if not (is_decode.any() or (engine.is_server and is_known.all())):
        return None
    follows_requests = np.r_[False, (requests[:-1] > 0) | is_decode[:-1]] & (requests != 1) & ~follows_pause
    return is_decode, ~is_decode & ~(engine.mixes_prompts & follows_requests)


def _sets_up(bounds: Ints, parts: Parts) -> Mask:
    """Select the passes that begin with more launches than others do, as the first of a call to `generate` does."""
    lead_in = np.add.reduceat((~parts.layers & ~parts.head & ~parts.sampler)[: bounds[-1]], bounds[:-1])
    return lead_in > 1.5 * np.median(lead_in) + 2


def _filled(counts: Ints, fallback: Ints) -> Ints:
    return np.where(counts != ABSENT, counts, fallback)

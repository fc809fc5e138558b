"""These types describe a run that serves a language model. Times are without the profiler, unless they say so."""

from typing import Literal

from msgspec import Struct

from kernelscope_analysis.report.findings import Finding, Plan, RuledOut
from kernelscope_analysis.report.hotspots import Grouping, Hotspot
from kernelscope_analysis.report.phases import Module, Phase
from kernelscope_analysis.report.step import Launch, Step

Kind = Literal["prefill", "mixed", "decode"]


class StepDetails(Struct, kw_only=True):
    """These are the parts of a report that describe one step. Each has the meaning that it has in `Report`."""

    headline: str
    step: Step
    launch: Launch | None
    modelled_share: float | None
    hotspots: list[Hotspot]
    groups: dict[Grouping, list[Hotspot]]
    findings: list[Finding]
    minor_findings: list[Finding]
    options: list[Finding]
    plan: Plan | None
    ruled_out: list[RuledOut]
    phases: list[Phase]
    modules: list[Module]


class StepKind(Struct, kw_only=True):
    """The times and counts are medians over all steps of the kind."""

    kind: Kind
    count: int
    profiled_ms: float
    real_ms: float
    tokens: int | None
    requests: int | None
    share: float  # of the time of all steps
    details: StepDetails  # of the steps of the one size that takes most of that time


class Percentiles(Struct, kw_only=True):
    median_ms: float
    p99_ms: float
    max_ms: float


class Reads(Struct, kw_only=True):
    """This describes what a decode step reads: its weights, in the GEMMs, or its KV cache, in attention."""

    ms: float
    share: float  # of the step
    bytes: int | None
    of_bandwidth: float | None  # the share of the attainable bandwidth that those kernels reach


class DecodeLimit(Struct, kw_only=True):
    weights: Reads
    kv_cache: Reads
    min_ms: float | None  # to read both, at the attainable bandwidth
    of_limit: float | None  # that time over the step's
    summary: str


class Padding(Struct, kw_only=True):
    """A step that replays a graph is padded to the size that the graph was captured for."""

    steps: int  # that were padded
    token_share: float  # of the tokens that graphs ran, that were padding
    lost_share: float | None  # of the time of all steps; None where the trace has no smaller size to compare with
    summary: str


class PrefillStalls(Struct, kw_only=True):
    """Prompts hold up the requests that are decoding, whether they share their step or take one of their own."""

    count: int
    longest_ms: float  # that one token came later
    share: float  # of the time between output tokens
    summary: str
    # The remedy shortens the slowest tokens and not the run, so it has no speedup.
    fix: str | None = None
    advice: str | None = None
    code: str | None = None


class ServedStep(Struct, array_like=True):
    kind: Kind
    tokens: int | None
    requests: int | None
    real_ms: float


class Serving(Struct, kw_only=True):
    engine: str
    note: str  # how the steps were found, in words
    is_inferred: bool  # the engine did not mark its steps
    kind: Kind | None  # that the report's `step` is of; None where that step holds several
    ttft: Percentiles | None  # of the steps that hold prompts, without queueing and a prompt's earlier chunks
    tpot: Percentiles | None  # between two tokens of one request
    output_tokens_per_s: float | None  # while there are requests
    prompt_tokens_per_s: float | None
    decode_limit: DecodeLimit | None
    padding: Padding | None
    stalls: PrefillStalls | None
    steps: list[ServedStep]  # for a chart; thinned out in a long trace

"""These types hold a comparison's result. Times are per step, or of the whole input where it has no steps."""

from typing import Literal

import msgspec
from msgspec import Struct

ComparisonVerdict = Literal["regression", "improvement", "unchanged", "incomparable"]
Status = Literal["new", "gone", "more launches", "fewer launches", "slower", "faster", "renamed"]


class KernelChange(Struct, kw_only=True):
    id: str  # Hotspot.id
    name: str
    short_name: str
    description: str  # what it does, such as "Cast to FP32"
    kind: str  # a key of kernelscope_analysis.kinds.KINDS
    status: Status
    operator: str | None
    shapes: str | None
    renamed_from: str | None
    calls_before: float
    calls: float
    ns_before: int
    ns: int
    delta_ns: int  # of GPU time; the step may gain or lose less
    summary: str  # the change in words, such as "new, launched 6 times"


class HostChange(Struct, kw_only=True):
    key: str  # launches, operators, syncs, dispatch, python, input, overlap, straggler or measured
    summary: str


class EnvironmentChange(Struct, kw_only=True):
    label: str
    before: str | None
    after: str | None


class Contribution(Struct, kw_only=True):
    """A contribution is a bar of the waterfall. The bars add up to `run_ms` less `baseline_ms`."""

    key: str  # kernel, kernels, dispatch, python, input, ranks, waits, drift, measured or noise
    label: str
    ms: float


class KindChange(Struct, kw_only=True):
    """This is the verdict on a serving run's steps of one kind and size."""

    kind: str | None  # None for a marked step that holds the others
    label: str
    verdict: ComparisonVerdict
    change: float
    baseline_ms: float
    run_ms: float
    headline: str


class HolderChange(Struct, kw_only=True):
    label: str
    delta_bytes: int  # of what it holds at the peak


class MemoryChange(Struct, kw_only=True):
    before_bytes: int  # the steady steps' peak
    bytes: int
    has_risen: bool  # by enough to be a regression
    is_decisive: bool = False  # the verdict is memory's, and not the step time's
    categories: list[HolderChange] = []  # those behind the change, largest first
    places: list[HolderChange] = []  # likewise, of modules or functions


class Comparison(Struct, kw_only=True):
    schema_version: int = 1
    verdict: ComparisonVerdict
    headline: str
    change: float | None = None  # of the real step, with noise left out: 0.047 is 4.7% slower
    threshold: float | None = None  # the least change that counts
    baseline_runs: int = 0  # how many were fit to use
    baseline_ms: float | None = None
    run_ms: float | None = None
    noise: float | None = None  # how far, as a share, `run_ms` may stray from `baseline_ms` by chance
    is_measured: bool = False  # both sides have a step time taken without the profiler
    culprits: list[KernelChange] = []  # the kernels behind the verdict, largest first
    kernels: list[KernelChange] = []  # all that changed, whether or not the step feels it; largest first
    host: list[HostChange] = []  # the changes that belong to no one kernel
    waterfall: list[Contribution] = []
    environment: list[EnvironmentChange] = []
    memory: MemoryChange | None = None  # where both sides recorded it
    fix: str | None = None  # for a regression
    reasons: list[str] = []  # why it is incomparable
    notes: list[str] = []
    kinds: list[KindChange] = []  # of a serving run; the figures above are those of the first

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, text: bytes | str) -> "Comparison":
        return msgspec.json.decode(text, type=cls)

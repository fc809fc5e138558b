"""A digest holds all that a comparison needs of a run. Figures are per step, or totals where there are no steps."""

from enum import IntEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct

from kernelscope_analysis.comparison.workload import Workload
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import plural

DIGEST_VERSION = 1  # adding a field with a default keeps it
NO_TIMELINE = "no timeline"  # as a setting
_STEPS = {True: "prefills and decodes", False: "steps of one kind"}


class Load(IntEnum):
    """A load is a kind of work in a step. Loads index `Digest.loads_ns`, `paths` and `time_scale`."""

    DISPATCH = 0
    PYTHON = 1
    INPUT = 2
    COMPUTE = 3
    COMMUNICATION = 4
    COPIES = 5

    @classmethod
    def of_kind(cls, kind: str) -> "Load":
        return {"communication": cls.COMMUNICATION, "copy": cls.COPIES}.get(kind, cls.COMPUTE)


HOST = slice(Load.DISPATCH, Load.COMPUTE)


class Figure(NamedTuple):
    mean: float = 0.0
    error: float = 0.0  # the standard error of that mean over the run's steps


class RunSetup(Struct, frozen=True, kw_only=True):
    """Two runs can be compared only if they share this setup."""

    device: str
    gpus: int
    profiler: str
    settings: str | None  # None where the trace cannot show them, as when the whole step is one CUDA graph
    workload: Workload = msgspec.field(default_factory=Workload)
    is_serving: bool = False  # its steps are compared kind by kind

    def __str__(self) -> str:
        return " · ".join(filter(None, [self.hardware, self.profiler, self.settings, str(self.workload)]))

    @property
    def hardware(self) -> str:
        return f"{self.gpus} × {self.device}" if self.gpus > 1 else self.device

    def differences(self, baseline: "RunSetup") -> list[str]:
        pairs = {
            "The hardware differs": (baseline.device, self.device),
            "The number of GPUs differs": (plural(baseline.gpus, "GPU"), plural(self.gpus, "GPU")),
            "The profiler differs": (baseline.profiler, self.profiler),
            "The steps differ": tuple(_STEPS[each.is_serving] for each in (baseline, self)),
        }
        if baseline.profiler == self.profiler and baseline.settings is not None and self.settings is not None:
            pairs["The profiler's settings differ"] = (baseline.settings, self.settings)
        reasons = [
            f"{what}: {before or 'unnamed'} in the baseline, and {now or 'unnamed'} in this run."
            for what, (before, now) in pairs.items()
            if before != now
        ]
        return [*reasons, *filter(None, [self.workload.difference(baseline.workload)])]


class Kernel(Struct, kw_only=True):
    """This sums all GPU work of one name, copies included."""

    name: str
    short_name: str
    description: str
    kind: str
    operator: str | None = None  # where most of its time goes
    shapes: str | None = None
    all_shapes: str | None = None  # a hash of them, where every step has the same ones
    calls: Figure
    ns: Figure  # its error leaves out what a varying number of calls explains


class HostFigures(Struct, kw_only=True):
    launches: Figure = Figure()  # calls that start GPU work; a graph's launch is one
    operators: Figure = Figure()
    syncs: Figure = Figure()
    python_ns: Figure = Figure()
    input_ns: Figure = Figure()
    straggler_ns: Figure = Figure()  # spent in collectives, waiting for ranks that are always late


class Advice(Struct, kw_only=True):
    cause: str
    words: str
    speedup: float


class LikeSteps(Struct, kw_only=True):
    """These are a serving run's steps of one kind and about one size. The counts are their means."""

    kind: str
    count: int
    share: float  # of the run's time
    tokens: float | None  # with their padding
    requests: float | None
    kv_tokens: float | None
    per_step: float | None  # how many of them the run's step holds, where it holds several
    has_paged_cache: bool
    digest: "Digest"


class PeakMemory(Struct, kw_only=True):
    range: tuple[int, int]  # the lowest and the highest peak of the steady steps
    categories: dict[str, int]  # bytes at the peak
    places: dict[str, int]  # likewise, of the largest modules, or else functions
    unlisted_bytes: int  # the most that any other place holds


class Digest(Struct, kw_only=True):
    version: int = DIGEST_VERSION
    setup: RunSetup
    step_ms: float  # the real step, or without a timeline all kernel time; 0 where the input has no times
    is_measured: bool = False
    is_on_cpu: bool = False  # operators stand in for kernels
    has_marked_steps: bool = False  # or else the figures may cover any number of steps
    has_one_step: bool = False  # which does not show how one step runs into the next
    kernels: list[Kernel]
    unevenness: float = 0  # the relative standard error of GPU time per step; large where the data sets the shapes
    host: HostFigures = msgspec.field(default_factory=HostFigures)
    loads_ns: list[float]  # with the profiler's usual overhead taken out
    paths: list[list[float]]  # see paths.py
    # Factors for the loads, with which the replay meets a measured step time.
    time_scale: list[float] = msgspec.field(name="pace")
    advice: list[Advice] = []
    like_steps: list[LikeSteps] = []
    environment: dict[str, str] = {}
    memory: PeakMemory | None = None

    @property
    def has_timeline(self) -> bool:
        return self.setup.settings != NO_TIMELINE

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, text: bytes | str) -> "Digest":
        digest = msgspec.json.decode(text, type=cls)
        if digest.version != DIGEST_VERSION:
            raise InputError("The run was analysed by another version of Kernelscope. Analyse it again.")
        return digest

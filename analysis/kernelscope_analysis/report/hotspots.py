"""These types say where GPU time goes, and how close it runs to the roofline."""

from typing import Literal

from msgspec import Struct

from kernelscope_analysis.platforms import CPU, PLATFORMS, CounterTool, Platform, Vendor, counter_tools
from kernelscope_analysis.report.counters import KernelCounters
from kernelscope_analysis.report.health import Health

Grouping = Literal["operator", "kind", "module"]

AT_ROOFLINE = 0.9  # of the attainable ceiling, which itself differs by some percent between two cards of a model


class Ceiling(Struct, kw_only=True):
    datasheet: float
    attainable: float  # what a well-tuned kernel reaches


class Hardware(Struct, kw_only=True):
    name: str
    vendor: Vendor
    known: bool  # False: the ceilings are derived or entered, and the user can enter better ones
    note: str  # where the ceilings come from, in words
    processors: int | None  # SMs or CUs
    tflops: dict[str, Ceiling]  # by precision: fp64, fp32, tf32, fp16, bf16, fp8, int8, fp4, where supported
    bandwidth_gb_s: Ceiling | None
    is_cpu: bool = False  # the program ran without a GPU, and its operators stand in for kernels
    launch_us: float | None = None  # the host's time for one launch, from `kernelscope calibrate`
    shortest_kernel_us: float | None = None  # the GPU's time for a kernel that does next to nothing; likewise
    health: Health | None = None  # where the recorder sampled it

    @property
    def platform(self) -> Platform:
        return CPU if self.is_cpu else PLATFORMS[self.vendor]

    @property
    def counter_tools(self) -> dict[str, CounterTool]:
        return counter_tools(self.platform)

    def describe_limit(self, next_limit: str) -> str:
        """Return a prediction's limit in this platform's words. A run on the CPU has no GPU and host to tell apart."""
        return "" if self.is_cpu else self.platform.translate(next_limit)


class RooflinePoint(Struct, kw_only=True):
    """The point comes from operator shapes. Bytes are the minimum traffic, so cached data can pass 100%."""

    precision: str
    intensity: float  # FLOPs per byte; 0 for pure data movement
    tflops: float
    gb_s: float
    limit: Literal["compute", "memory"] | None  # None without ceilings
    of_roof: float | None  # 1.0 is at the attainable roofline
    modelled_share: float  # of this hotspot's time


class Histogram(Struct, kw_only=True):
    edges_us: list[float]  # one more than counts
    counts: list[int]
    min_us: float
    median_us: float
    max_us: float


class LaunchConfig(Struct, kw_only=True):
    grid: tuple[int, int, int] | None  # in blocks
    block: tuple[int, int, int] | None
    registers: int | None
    shared_bytes: int | None
    calls: int


class Caller(Struct, kw_only=True):
    """A caller is where the model launches GPU work. Backward work has the module and line of its forward operator."""

    operator: str | None
    shapes: str | None
    forward_operator: str | None  # set for backward work
    module: str | None
    annotation: str | None
    source: str | None  # file(line): function
    calls: int
    share: float  # of the time of the hotspot or finding that lists it
    is_inferred: bool = False  # a graph replays it, and the trace does not say from which operator


class Hotspot(Struct, kw_only=True):
    """A hotspot is all work of one kernel name, or in `Report.groups` of one group of kernels."""

    id: str  # from the name alone, so the same in every run; safe in a URL
    name: str
    short_name: str
    kind: str  # a key of kernelscope_analysis.kinds.KINDS
    operator: str | None = None  # the one that takes most of its time
    shapes: str | None = None
    is_captured: bool = False  # a graph replays it, and those two are from the graph's capture
    is_inferred: bool = False  # likewise, but they are inferred, as is any roofline from them
    calls: int  # in the whole input; with a timeline, this and all below are of the analysed rank alone
    total_ns: int | None
    calls_per_step: float | None = None
    ms_per_step: float | None = None
    share: float | None = None  # of kernel time; with a timeline, in the steady steps
    step_share: float | None = None  # of the real step's wall time
    roof: RooflinePoint | None = None
    gain_if_free: float | None = None  # the real step's speedup if it took no time
    gain_at_roof: float | None = None
    causes: list[str] = []  # from its counters first, the root cause leading
    counters: KernelCounters | None = None
    histogram: Histogram | None = None  # this and the next two: kernels only
    configs: list[LaunchConfig] = []
    callers: list[Caller] = []
    kernel_ids: list[str] = []  # groups only: the members, largest first
    has_task: bool | None = None  # it can be exported as a task; only a server works this out

"""These types describe the step and its launches. Times in ms are per steady step; those in ns are totals."""

from typing import Literal

from msgspec import Struct

Bound = Literal["gpu", "host", "communication", "unknown"]
BOUND_LABELS: dict[str, str] = {
    "gpu": "GPU-bound",
    "host": "Host-bound",
    "communication": "Communication-bound",
    "unknown": "Limit unknown",
}
StepSource = Literal[
    "named_range", "markers", "annotations", "kernel_sequence", "whole_trace", "engine", "passes", "prefills"
]


class Totals(Struct, kw_only=True):
    kernels: int  # every kernel execution on every GPU; no copies or memsets
    kernel_ns: int | None
    span_ns: int | None = None  # first GPU start to last GPU end, on the analysed GPU
    busy_ns: int | None = None  # the union of kernels, copies and memsets in that span
    idle_ns: int | None = None


class Slice(Struct, kw_only=True):
    """A slice is a part of a step. The slices of a list add up to the step.

    In a breakdown the keys are compute, communication, copies, unknown, and idle_launch, idle_sync, idle_input,
    idle_host, idle_gaps and idle_other. On the critical path they are kernel kinds, `host` and `gaps`.
    """

    key: str
    label: str
    meaning: str
    ms: float
    share: float


class Step(Struct, kw_only=True):
    profiled_ms: float  # the steady-state period as recorded
    real_ms: float  # without the profiler's overhead
    real_range_ms: tuple[float, float]
    real_is_measured: bool
    real_note: str  # how the real time was reached, in words
    bound: Bound  # of the real step
    source: StepSource
    note: str  # how steps were found and which were left out, in words
    count: int
    steady_count: int
    periods_ms: list[float]  # one for each step, as recorded
    steady: list[bool]  # whether that step counts in per-step figures
    breakdown: list[Slice]  # of the real step
    profiled_breakdown: list[Slice]
    critical_path: list[Slice]  # of the real step
    replay_error: float  # the unchanged replay against the recording: 0.01 is 1% too long
    tflops: float | None  # modelled matrix work per second of the real step
    mfu: float | None  # that work's least time at datasheet peaks, over the real step
    is_on_cpu: bool = False  # operators stand in for kernels


class Launch(Struct, kw_only=True):
    """These launch metrics are as recorded, so they include the profiler's overhead."""

    tklqt_ns: int  # the sum over kernels of (kernel start - start of its launch call)
    launch_delay_ns: int  # the part of TKLQT with nothing ahead in the kernel's stream
    queue_wait_ns: int  # the part spent behind earlier work
    launched_kernels: int  # kernels whose launch call was recorded
    tklqt_per_step_ns: int
    kernels_per_step: float
    average_kernel_ns: float
    median_call_ns: float
    median_delay_ns: float | None  # of kernels launched onto an empty stream
    max_queue_depth: int
    queue_time_ms: list[float]  # from the first launch
    queue_depth: list[int]  # the most work launched and not yet started, from that time to the next
    step_starts_ms: list[float]  # on the same axis

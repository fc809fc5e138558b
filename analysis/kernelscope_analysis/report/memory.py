"""These types describe GPU memory, as PyTorch's allocator counts it: what holds it, and what would lower its peak."""

from typing import Literal

from msgspec import Struct

from kernelscope_analysis.formatting import figure
from kernelscope_analysis.report.counters import Effort

MAX_ROWS = 12  # of modules, source lines or tensors
SAFE_SHARE = 0.9  # of the usable memory, below which a peak leaves room for the free blocks between tensors


class MemoryShare(Struct, kw_only=True):
    """This is a category, a module or a source line, with what it holds at the peak."""

    key: str  # parameters, gradients, optimizer_state, activations, temporaries, leak or other; its largest one
    label: str
    bytes: int
    share: float
    allocations: int


class LiveTensor(Struct, kw_only=True):
    bytes: int  # of each
    count: int
    key: str  # its category
    label: str  # likewise
    name: str | None  # the parameter's name, or else the operator or function that made it
    module: str | None
    source: str | None


class MemorySeries(Struct, kw_only=True):
    key: str
    label: str
    bytes: list[int]  # one for each of Memory.time_ms


class PinnedSegment(Struct, kw_only=True):
    """This is a segment that is partly free, and that its live blocks keep from going back to the driver."""

    bytes: int
    used_bytes: int
    blocks: int
    source: str | None  # of the largest of them

    @property
    def free_bytes(self) -> int:
        return self.bytes - self.used_bytes


class OutOfMemory(Struct, kw_only=True):
    cause: Literal["too_large", "leak", "fragmentation"]
    summary: str
    requested_bytes: int
    allocated_bytes: int
    reserved_bytes: int
    source: str | None


class MemoryFinding(Struct, kw_only=True):
    cause: str
    title: str
    fix: str
    advice: str
    evidence: list[str]
    code: str
    effort: Effort
    changes_numerics: bool = False
    saved_bytes: int  # at the peak; for fragmentation, of reserved memory
    peak_bytes_after: int
    fits: bool | None = None  # after running out of memory, where that can be told
    step_ms_after: float | None = None  # where there is a timeline


class PlannedMemoryFix(Struct, kw_only=True):
    cause: str
    fix: str
    peak_bytes: int  # with this fix and all before it


class BatchLimit(Struct, kw_only=True):
    gpu: str
    usable_bytes: int
    factor: float  # the largest batch over the recorded one; 0 where not even the model fits
    batch: int | None  # where the recorded batch is known
    is_this_gpu: bool = False

    @property
    def words(self) -> str:
        if not self.factor or self.batch == 0:
            return "does not fit"
        return f"{figure(self.factor)}× this batch" if self.batch is None else f"{self.batch:,}"


class SnapshotPeak(Struct, kw_only=True):
    label: str  # the rank, or else the file and its GPU
    peak_bytes: int
    peak_reserved_bytes: int
    ran_out: bool
    is_analysed: bool


class Memory(Struct, kw_only=True):
    """This is the analysed GPU's memory use. Of several snapshots, it is the one that ran out or the fullest."""

    peak_bytes: int
    peak_ms: float
    peak_operator: str | None
    peak_reserved_bytes: int | None
    capacity_bytes: int | None
    time_ms: list[float]  # from the first event
    allocated_bytes: list[int]  # at those times, which include the peak
    reserved_bytes: list[int]  # empty where it was not recorded
    events: list[int] = []  # the number of the allocator's event at each of those times
    series: list[MemorySeries] = []  # they add up to `allocated_bytes`
    summary: str = ""
    notes: list[str] = []  # what the recording lacks, and what follows from that
    peak_phase: str | None = None  # forward, backward or optimizer
    usable_bytes: int | None = None  # the most that the allocator can reserve
    at_peak: list[MemoryShare] = []
    by_module: list[MemoryShare] = []
    by_source: list[MemoryShare] = []
    at_steady_peak: list[MemoryShare] = []  # these two are for comparisons, and differ where warm-up makes the peak
    places_at_steady_peak: list[MemoryShare] = []  # modules, or else source lines
    largest: list[LiveTensor] = []
    pinned_segments: list[PinnedSegment] = []
    growth_bytes_per_step: int | None = None  # None with too few steps to tell
    steps_until_full: int | None = None
    out_of_memory: OutOfMemory | None = None
    step_peak_range: tuple[int, int] | None = None  # of the steady steps. The predictions build on the highest
    predicted_peak_bytes: dict[str, int] = {}  # for double_batch, half_batch, and the cause of each fix that applies
    findings: list[MemoryFinding] = []  # best first
    plan: list[PlannedMemoryFix] = []
    batch: int | None = None  # the leading dimension of the first layer's input, from a trace with shapes
    largest_batch: list[BatchLimit] = []
    snapshots: list[SnapshotPeak] = []  # where there are several

    @property
    def is_urgent(self) -> bool:
        """Return whether memory has stopped the job, or will."""
        return bool(self.out_of_memory) or any(finding.cause == "leak" for finding in self.findings)

"""These types describe ranks. Times are per steady step, as recorded."""

from msgspec import Struct

from kernelscope_analysis.report.step import Slice

PARALLELISM = {
    "ddp": "DDP",
    "fsdp": "FSDP",
    "tensor": "tensor parallelism",
    "pipeline": "pipeline parallelism",
    "expert": "expert parallelism",
    "context": "context parallelism",
}


class Rank(Struct, kw_only=True):
    rank: int
    step_ms: float
    breakdown: list[Slice]  # compute, communication (the exposed part), copies and idle
    communication_ms: float  # hidden or not
    exposed_ms: float
    waiting_ms: float | None  # inside collectives, for a slower rank; None where collectives cannot be matched
    peak_memory_bytes: int | None
    stage: int | None = None  # in its pipeline
    lateness_ms: list[float | None] = []  # in each of Ranks.steps: how much less it waited than the median rank
    late_ms: float | None = None  # the mean of that, or 0 for a rank that is early
    replay_error: float | None = None  # of the unchanged joined replay, where this rank is in it


class Group(Struct, kw_only=True):
    """This gives a process group's time, as the mean of its ranks. Hidden and exposed time add up to the total, and
    so do waiting and transfer."""

    name: str | None  # None for all the calls whose group the trace does not name
    description: str | None
    parallelism: list[str]  # as in Ranks
    size: int | None
    ranks: list[int]  # those that the run holds
    calls_per_step: float
    total_ms: float
    hidden_ms: float
    exposed_ms: float
    waiting_ms: float | None  # None where its calls cannot be matched, as is the next
    transfer_ms: float | None


class Collective(Struct, kw_only=True):
    """This sums all collective calls of one kind and size."""

    name: str
    bytes: int | None  # the whole buffer
    group_size: int | None
    calls_per_step: float
    ms_per_call: float  # on the rank that came last, which did not wait
    waiting_ms_per_call: float | None  # on the analysed rank
    bus_gb_s: float | None  # comparable with the link's speed
    group: str | None = None  # the process group's name
    link_gb_s: float | None = None  # what the link gives at this size, where that is known


class Ranks(Struct, kw_only=True):
    world_size: int | None
    analysed_rank: int  # the rank that the step, hotspots and findings are of
    stragglers: list[int]  # latest first
    summary: str
    ranks: list[Rank]
    collectives: list[Collective]  # by their time in a step
    parallelism: list[str] = []  # keys of PARALLELISM
    groups: list[Group] = []  # most exposed first
    steps: list[int] = []  # the steady steps in which the ranks were compared, counted from 1
    caveats: list[str] = []  # what the run cannot tell

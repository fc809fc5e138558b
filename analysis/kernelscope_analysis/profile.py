"""Define the tables that every reader fills. Nothing after the readers knows a file format.

Columns are NumPy integer arrays, and ABSENT marks what a format does not record. Times are nanoseconds from
`Profile.origin_ns`. Text columns hold codes into `Profile.strings`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike, NDArray

from kernelscope_analysis.platforms import Vendor
from kernelscope_analysis.report.counters import HotLine
from kernelscope_analysis.report.health import Health
from kernelscope_analysis.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

ABSENT = -1
CPU = "cpu"  # the architecture of a Device that is no GPU. Its "kernels" are operators
INLINE_WAIT = "Operator return"  # the call in which a program waits for such an operator

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


class Work(IntEnum):
    KERNEL = 0
    COPY = 1
    MEMSET = 2
    UNKNOWN = 3  # added by validation, where the GPU may have run work that was not recorded


class Direction(IntEnum):
    TO_DEVICE = 0
    TO_HOST = 1
    ON_DEVICE = 2
    PEER = 3


class RangeKind(IntEnum):
    OPERATOR = 0  # a framework operator, such as aten::mm
    ANNOTATION = 1  # a range that the program named: record_function, NVTX, ROCTx
    FRAME = 2  # a Python call, named "file(line): function"
    MODULE = 3  # a call of an nn.Module
    STEP = 4  # a profiler's own step marker
    OVERHEAD = 5  # time that the profiler says it took itself
    INTERNAL = 6  # the framework's or its runtime's own work, which the program did not name


def factorize(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the sorted distinct keys, and each key's position among them. Dense keys need no sorting."""
    if not len(keys) or int(keys.max()) - int(least := keys.min()) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    offsets = np.subtract(keys, least, dtype=np.int64)
    is_used = np.bincount(offsets) > 0
    return np.flatnonzero(is_used) + least, (np.cumsum(is_used) - 1)[offsets]


def mapped(keys: Ints, function: Callable[[int], int]) -> Ints:
    """Call the function once for each distinct key."""
    distinct, positions = factorize(keys)
    return np.array([function(key) for key in distinct.tolist()], np.int64)[positions]


class Strings:
    """This stores each distinct text once, and gives it a code."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = list(texts)
        self._codes = {text: code for code, text in enumerate(self.texts)}

    def code(self, text: str) -> int:
        code = self._codes.get(text)
        if code is None:
            code = self._codes[text] = len(self.texts)
            self.texts.append(text)
        return code

    def codes(self, texts: Iterable[str]) -> list[int]:
        return [self.code(text) for text in texts]

    def get(self, code: Any) -> str | None:
        return None if code == ABSENT else self.texts[code]

    def __getitem__(self, code: Any) -> str:
        return "" if code == ABSENT else self.texts[code]


class Table:
    """A table's columns are equally long, and declared as annotations. One left out is ABSENT and takes no memory."""

    TEXT: ClassVar[tuple[str, ...]] = ("name",)

    def __init__(self, **columns: ArrayLike) -> None:
        if unknown := columns.keys() - set(self.column_names()):
            raise TypeError(f"{type(self).__name__} has no column {sorted(unknown)}")
        arrays = {name: _integers(values) for name, values in columns.items()}
        self._rows = max((len(array) for array in arrays.values() if array.ndim), default=0)
        for name in self.column_names():
            setattr(self, name, np.broadcast_to(arrays.get(name, np.int64(ABSENT)), self._rows))

    @classmethod
    def column_names(cls) -> list[str]:
        return [name for name in cls.__annotations__ if name.islower()]

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        parts = [table.columns() for table in tables] or [cls().columns()]
        return cls(**{name: np.concatenate([part[name] for part in parts]) for name in cls.column_names()})

    def columns(self) -> Mapping[str, Ints]:
        return {name: getattr(self, name) for name in self.column_names()}

    def take(self, rows: Ints | Mask | slice) -> Self:
        chosen = np.flatnonzero(rows) if isinstance(rows, np.ndarray) and rows.dtype == bool else rows
        count = len(range(self._rows)[chosen] if isinstance(chosen, slice) else chosen)
        return type(self)(
            **{
                name: np.broadcast_to(column[0], count) if is_constant(column) else column[chosen]
                for name, column in self.columns().items()
            }
        )

    def replace(self, **columns: ArrayLike) -> Self:
        return type(self)(**{**self.columns(), **columns})

    def __len__(self) -> int:
        return self._rows


def is_constant(column: Ints) -> bool:
    """Return whether the column is one value that stands for all rows, and so takes no memory."""
    return column.strides == (0,) and len(column) > 0


def _integers(values: ArrayLike) -> Ints:
    array = np.asarray(values)
    return array if array.dtype.kind == "i" else array.astype(np.int64)


class Spans(Table):
    start_ns: Ints
    duration_ns: Ints

    @property
    def end_ns(self) -> Ints:
        return self.start_ns + self.duration_ns


class GpuWork(Spans):
    """This table has a row for each kernel, copy or memset that ran."""

    start_ns: Ints  # ABSENT where the profiler lost the time: such work counts in totals only
    duration_ns: Ints
    name: Ints
    work: Ints  # a Work
    device: Ints  # a key of Profile.devices, where the GPU is described
    stream: Ints
    call: Ints  # the row in Calls that launched it; a graph launch owns many
    bytes: Ints  # moved by a copy or memset; for a collective, its whole buffer
    direction: Ints  # a copy's Direction
    pageable: Ints  # 1 where a copy's host side is pageable memory, 0 where it is not
    grid_x: Ints  # in blocks, on every vendor
    grid_y: Ints
    grid_z: Ints
    block_x: Ints
    block_y: Ints
    block_z: Ints
    registers: Ints  # per thread
    shared_bytes: Ints  # per block
    collective: Ints  # text, such as "allreduce"
    group_size: Ints  # ranks in the collective
    graph_node: Ints  # its id in the graph that replays it
    operator: Ints  # the row in Operators, where the file itself says what a kernel does
    step: Ints  # its number, where the device marks its steps

    TEXT = ("name", "collective")


class Operators(Table):
    """This table has a row for each distinct operator that a file describes, as XLA's and Ascend's do."""

    name: Ints
    inputs: Ints  # text, as in Ranges
    kind: Ints  # text: a key of kinds.KINDS, where the kernel's name would not tell it
    scope: Ints  # text: the framework's scopes from outer to inner, joined by "/"
    source: Ints  # text: "file:line"
    flops: Ints  # of one call
    bytes: Ints  # that one call reads from and writes to the device's memory
    precision: Ints  # text, such as "bf16"

    TEXT = ("name", "inputs", "kind", "scope", "source", "precision")


class Calls(Spans):
    """This table has a row for each call of the GPU's runtime or driver: launches, copies, syncs and allocations."""

    start_ns: Ints
    duration_ns: Ints
    name: Ints  # without a version suffix: cudaLaunchKernel
    thread: Ints


class Ranges(Spans):
    """This table has a row for each named stretch of host time. The ranges of a thread nest."""

    start_ns: Ints
    duration_ns: Ints
    name: Ints
    thread: Ints  # numbered as in Calls
    kind: Ints  # a RangeKind
    inputs: Ints  # text: JSON of an operator's [dims, types, strides, values], each a list or null
    sequence: Ints  # shared by a forward operator and its backward
    stack: Ints  # text: frames joined by ";", innermost first, where they are not ranges of their own

    TEXT = ("name", "inputs", "stack")


class Collectives(Table):
    """This table has a row for each collective, send or receive that the framework describes."""

    call: Ints  # the row in Calls that launched its kernel; a batch of sends and receives shares one
    name: Ints
    bytes: Ints  # the whole buffer
    dtype: Ints
    group: Ints  # the process group's name
    members: Ints  # its ranks, as the framework lists them
    description: Ints  # its purpose, such as "mesh_tp"
    group_size: Ints
    sequence: Ints  # its number among the group's collectives
    peer: Ints  # the other rank of a send or a receive

    TEXT = ("name", "dtype", "group", "members", "description")


class MemorySamples(Table):
    """This table gives the GPU memory in use after each allocation or release."""

    time_ns: Ints
    device: Ints
    allocated_bytes: Ints
    reserved_bytes: Ints
    address: Ints
    change_bytes: Ints  # negative for a release
    thread: Ints  # numbered as in Calls

    TEXT = ()


class KernelSums(Table):
    """This table holds each kernel's totals, from input that has no single executions."""

    name: Ints
    calls: Ints
    total_ns: Ints
    operator: Ints  # the row in Operators. A kernel has a row of totals for each of its operators


@dataclass
class Counters:
    """This table holds the hardware counters, with a row for each measured launch.

    The columns are the fields of `Measures`, and an entry of a dictionary field is spelled `busy.dram`.
    """

    tool: str
    vendor: Literal["nvidia", "amd"]
    kernels: list[str] = field(default_factory=list)  # each row's name, as the tool spells it
    values: dict[str, Floats] = field(default_factory=dict)  # NaN where a launch lacks the metric
    hot_lines: dict[str, list[HotLine]] = field(default_factory=dict)  # by kernel
    notes: list[str] = field(default_factory=list)  # caveats about every row

    def __post_init__(self) -> None:
        columns = {name: np.asarray(values, float) for name, values in self.values.items()}
        columns["launches"] = np.fmax(np.nan_to_num(columns.get("launches", np.ones(()))), 1).clip(max=2**32)
        self.values = {
            name: np.broadcast_to(np.where(valid, values, np.nan), len(self))
            for name, values in columns.items()
            if np.any(valid := (np.greater_equal(values, 0) & np.less(values, 1e30)))
        }

    def __len__(self) -> int:
        return len(self.kernels)

    def __getitem__(self, name: str) -> Floats:
        return self.values.get(name, np.broadcast_to(np.nan, len(self)))

    def shapes(self) -> list[tuple[int, int]]:
        """Return each row's blocks and threads per block, or ABSENT."""
        blocks, threads = (np.nan_to_num(self[name], nan=ABSENT).tolist() for name in ("blocks", "threads_per_block"))
        return list(zip(map(int, blocks), map(int, threads), strict=True))

    def sums(self, strings: Strings) -> KernelSums:
        names, kernel = np.unique(strings.codes(self.kernels), return_inverse=True)
        total_ns = np.bincount(kernel, self["launches"] * self["duration_ns"])
        return KernelSums(
            name=names,
            calls=np.bincount(kernel, self["launches"]),
            total_ns=np.where(total_ns < 2**62, np.rint(total_ns), ABSENT),
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"kernel": pd.Categorical(self.kernels), **self.values})


class Device(Struct, kw_only=True):
    name: str = ""
    vendor: Vendor | None = None  # where the format tells it; else the name and the architecture do
    architecture: str | None = None  # sm_90, gfx942
    processors: int | None = None  # SMs or CUs
    memory_bytes: int | None = None
    clock_mhz: float | None = None
    bandwidth_gb_s: float | None = None
    peak_tflops: dict[str, float] = {}  # by precision, where the input states them
    measured_tflops: dict[str, float] = {}  # by precision, where the input holds measured ceilings
    measured_gb_s: float | None = None
    launch_us: float | None = None  # the host's time for one launch
    shortest_kernel_us: float | None = None
    is_calibrated: bool = False  # those four are of this very GPU, from `kernelscope calibrate`
    health: Health | None = None


class CpuUse(Struct, kw_only=True):
    cores: Annotated[float, Meta(ge=1e-6, le=1e6)]  # that the process may use
    loop_threads: Annotated[int, Meta(ge=1, le=10**6)]  # that compute a step
    loop_utilization: Annotated[float, Meta(ge=0, le=1)]  # of the thread that runs the loop
    worker_utilization: Annotated[float, Meta(ge=0, le=1e6)]  # of its worker processes together, in cores


@dataclass
class Profile:
    """A profile records what one process did. A run of several ranks is a list of profiles."""

    format: str  # in words, such as "PyTorch trace"
    source: str = ""  # the file's name, for messages
    strings: Strings = field(default_factory=Strings)
    gpu: GpuWork = field(default_factory=GpuWork)
    calls: Calls = field(default_factory=Calls)
    ranges: Ranges = field(default_factory=Ranges)
    collectives: Collectives = field(default_factory=Collectives)
    memory: MemorySamples = field(default_factory=MemorySamples)
    sums: KernelSums = field(default_factory=KernelSums)
    operators: Operators = field(default_factory=Operators)
    counters: Counters | None = None
    snapshots: list[Snapshot] = field(default_factory=list)  # once a run is read, those of all its ranks
    captures: list["Profile"] = field(default_factory=list)  # traces in which its graphs were captured
    devices: dict[int, Device] = field(default_factory=dict)
    origin_ns: int = 0  # time 0 on the profiler's own clock, which aligns ranks
    framework: str | None = None  # "JAX" or "TensorFlow", where the program runs on XLA's runtime
    rank: int | None = None
    world_size: int | None = None
    warnings: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)  # such as "PyTorch": "2.11.0"; a label a line on a page
    step_ms: float | None = None  # without the profiler, where the recorder timed it
    host_ms: float | None = None  # likewise, the time to issue one step to an idle GPU
    batch_wait_ms: float | None = None  # likewise, the mean wait for a batch from a DataLoader
    loader_workers: int | None = None  # of that DataLoader
    cpu: CpuUse | None = None  # during the timed steps

    @property
    def is_on_cpu(self) -> bool:
        return any(device.architecture == CPU for device in self.devices.values())

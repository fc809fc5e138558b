"""Define the fields of a PyTorch trace that are read. All others, the process's environment included, are skipped."""

from decimal import Decimal
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Raw, Struct, field

from kernelscope_analysis.profile import ABSENT

Id = Annotated[int, Meta(ge=-(2**62), le=2**62)]
Time = TypeVar("Time", float, Decimal)

NULL = Raw(b"null")
NO_SIZE = (ABSENT, ABSENT, ABSENT)


class Args(Struct, frozen=True, gc=False):
    correlation: Id = ABSENT
    device: Raw = NULL
    stream: Raw = NULL  # numbers on GPU work; operators put other things under these names
    grid: Raw = NULL
    block: Raw = NULL
    registers: Id = field(name="registers per thread", default=ABSENT)
    shared_bytes: Id = field(name="shared memory", default=ABSENT)
    graph_node: Id = field(name="graph node id", default=ABSENT)
    bytes: Id = ABSENT
    copy_kind: Any = field(name="copy kind", default="")  # these five describe a copy whose name does not
    source_kind: Any = field(name="src kind", default="")
    destination_kind: Any = field(name="dst kind", default="")
    direction: Any = ""
    size: Any = ABSENT
    dims: Raw = field(name="Input Dims", default=NULL)
    old_dims: Raw = field(name="Input dims", default=NULL)
    types: Raw = field(name="Input type", default=NULL)
    strides: Raw = field(name="Input Strides", default=NULL)
    values: Raw = field(name="Concrete Inputs", default=NULL)
    sequence: Id = field(name="Sequence number", default=ABSENT)
    stack: str = field(name="Call stack", default="")
    collective: str = field(name="Collective name", default="")
    device_type: Id = field(name="Device Type", default=0)
    device_id: Id = field(name="Device Id", default=ABSENT)
    address: Id = field(name="Addr", default=ABSENT)
    change: Id = field(name="Bytes", default=ABSENT)
    allocated: Id = field(name="Total Allocated", default=ABSENT)
    reserved: Id = field(name="Total Reserved", default=ABSENT)


class KinetoEvent(Struct, Generic[Time], gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: Time | None = None
    dur: float | None = None
    args: Args = Args()


class DistributedArgs(Args, frozen=True, gc=False):
    """Every field slows the reading of every event, so only a trace with collectives is read with these."""

    in_elements: Id = field(name="In msg nelems", default=0)
    out_elements: Id = field(name="Out msg nelems", default=0)
    dtype: str = ""
    group_size: Id = field(name="Group size", default=ABSENT)
    group: str | int = field(name="Process Group Name", default="")
    members: str | list[int] = field(name="Process Group Ranks", default="")
    description: str = field(name="Process Group Description", default="")
    group_sequence: Id = field(name="Seq", default=ABSENT)
    source: Id = field(name="Src Rank", default=ABSENT)
    destination: Id = field(name="Dst Rank", default=ABSENT)


class DistributedEvent(KinetoEvent[Time], Generic[Time], gc=False):
    args: DistributedArgs = DistributedArgs()

"""Define the events that an XPlane file and its JSON have in common."""

import re
from typing import NamedTuple

from msgspec import Struct, field

from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.readers.parsing.chrome import whole_number

Value = str | int | float


class Stats(Struct, frozen=True, gc=False):
    """These are the stats that are read. The JSON holds every one as text."""

    correlation_id: Value = ""
    step_num: Value | None = None
    kernel_details: Value = ""
    memcpy_details: Value = ""
    memset_details: Value = field(name="Memset_details", default="")
    name: Value = ""  # JAX's scopes and primitive; in a metadata event of the JSON, a plane's or a line's name
    tf_op: Value = ""
    outer_op: Value = field(name="level 0", default="")
    shape: Value = ""
    hlo_op: Value = ""
    program_id: Value = ""
    hlo_category: Value = ""
    long_name: Value = ""
    source: Value = ""
    flops: Value = ""
    model_flops: Value = ""
    bytes_accessed: Value = ""


class Event(NamedTuple):
    name: str
    start_ns: int
    duration_ns: int  # ABSENT where the times cannot be right
    stats: Stats


class Line(NamedTuple):
    """A line is a thread of the host's plane, or a stream or another view of a device's plane."""

    plane: str
    name: str
    id: int


def device_of(plane: str) -> tuple[str, int]:
    """Return the kind and number of a plane's device, such as ("TPU", 0), or no kind for any other plane."""
    found = re.fullmatch(r"(?:\S* ?)/device:(GPU|TPU):(\d{1,6})(?: \(pid \d+\))?", plane)
    return (found[1], int(found[2])) if found else ("", ABSENT)


def detail(details: Value, name: str) -> int:
    """Return a number from details such as `size:4 dest:0 async:1`."""
    found = re.search(rf"\b(?:{name}):(\d+)", str(details))
    return whole_number(found[1]) if found else ABSENT

"""What the children say of a call. The submission's answers are claims, so their types limit them."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

Words = Annotated[str, Meta(max_length=300)]
Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
Nanoseconds = Annotated[float, Meta(ge=0)]


class InputFacts(Struct):
    shapes: list[list[int]]
    types: list[str]
    size: int  # of the buffer that holds them, in bytes
    lie_apart: bool  # from the last ones in that buffer, if those had the same layout
    core: int | None  # that drew them, and so is likely to be free; given only beside a GPU


class CallInputs(NamedTuple):
    facts: InputFacts
    description: list[Any]  # never opened here
    seed: int | None  # for a model that draws random numbers; unrelated to the seed of the inputs
    shifted: bool  # which of two addresses they come at


class Form(Struct, array_like=True):
    path: Words
    type: Words
    shape: list[Count]
    strides: list[Count]
    input_offset: Count | None


class Call(Struct):
    ns: Nanoseconds  # until the whole device was idle
    stream_ns: Nanoseconds  # until the caller's stream was
    left_thread: bool
    faults: list[str]
    forms: list[Form] = []  # of what it returned, and then of the inputs that the reference updates


class ReferenceCall(Call):
    size: int = 0  # of its results, in bytes
    changed: list[tuple[int, int]] = []  # each changed input's number, and how many of its words changed


class SubmissionCall(Call):
    is_delivered: bool = False  # whether its results are in the shared buffer yet


class Damage(Struct):
    """These are the numbers of the inputs that the submission changed, and of those that it wrote beside."""

    changed: list[int]
    overrun: list[int]


def shapes_of(inputs: CallInputs) -> str:
    shapes = ["×".join(map(str, shape)) for shape in inputs.facts.shapes if shape]
    return ", ".join([*shapes[:3], *["..."] * (len(shapes) > 3)])

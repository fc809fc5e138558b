"""These types say where in the program GPU time goes. Times are per steady step, without the profiler."""

from msgspec import Struct


class Phase(Struct, kw_only=True):
    """The phases add up to the step's GPU time. The program's own ranges follow them, and may overlap."""

    key: str  # forward, recomputation, backward, optimizer or other; or a range's name without its numbers
    label: str
    is_range: bool
    ms: float  # of the GPU work that it launches
    share: float  # of the step's GPU time
    host_ms: float  # that the host takes to launch it, without waiting for the GPU or for a batch
    launches: float


class Module(Struct, kw_only=True):
    """This sums all modules of one class under one parent, with the modules inside them."""

    name: str
    depth: int  # 0 for an outermost module
    instances: int  # how many modules are folded into it
    ms: float  # forward and backward
    backward_ms: float  # with any recomputation
    share: float  # of the step's GPU time
    is_inferred: bool = False  # most of its time is of a graph's kernels whose modules are inferred

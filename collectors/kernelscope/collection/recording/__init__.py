"""Profiles a PyTorch program from inside. Needs only the standard library and torch, unless it uploads."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import Any, Literal, TypeVar

from kernelscope.collection.recording.delivery import Destination
from kernelscope.collection.recording.recorder import Recorder
from kernelscope.collection.recording.session import StepSchedule

__all__ = ["Recorder", "profile"]

Item = TypeVar("Item")


def profile(
    target: Iterable[Item] | Callable[[], object] | None = None,
    *,
    output: str | PathLike[str] | None = None,
    project: str | int | None = None,
    name: str | None = None,
    benchmark: str | None = None,
    tags: Sequence[str] = (),
    warmup: int = 5,
    timed: int | None = None,
    traced: int = 5,
    stacks: bool = False,
    memory: bool = False,
    device: Literal["cpu", "cuda"] | None = None,
) -> Recorder[Item]:
    """Times some steps without a profiler, traces a few more, and saves one bundle.

    >>> for batch in kernelscope.profile(loader):  # each item is a step
    ...     train_step(batch)
    >>> with kernelscope.profile() as recorder:  # each call of `step` ends one
    ...     while train_step():
    ...         recorder.step()
    >>> kernelscope.profile(lambda: model(x)).path  # each call is one

    `output` is a .zip file, or a folder for one. With `project`, the bundle is also uploaded to KERNELSCOPE_URL, as a
    run with that `name`, `benchmark` and `tags`. `warmup`, `timed` and `traced` count steps. `stacks` adds source
    lines. `memory` adds a memory snapshot of the warm-up steps, and saves another if the GPU ever runs out of memory.
    `device` is by default the GPU, if the program has used one.

    Only wrong arguments raise. Any later failure is logged, and the program goes on.
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}.")
    counts: dict[str, tuple[Any, int]] = {"warmup": (warmup, 0), "timed": (timed or 0, 0), "traced": (traced, 1)}
    for argument, (count, least) in counts.items():
        if not isinstance(count, int) or count < least:
            raise ValueError(f"{argument} must be a whole number of steps, {least} or more, not {count!r}.")
    plan = StepSchedule(warmup=warmup, timed=timed, traced=traced, stacks=stacks, device=device, memory=memory)
    labels = {"name": name, "benchmark": benchmark, "tags": [tags] if isinstance(tags, str) else list(tags)}
    destination = Destination(output, project, {key: value for key, value in labels.items() if value})
    if target is None or isinstance(target, Iterable):
        return Recorder(plan, destination, target)
    if not callable(target):
        raise TypeError(f"Give an iterable or a function without arguments, not {type(target).__name__}.")
    recorder = Recorder[Item](plan, destination, None)
    recorder.repeat(target)
    return recorder

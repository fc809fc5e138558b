"""Chooses sizes that the submitter did not, afresh for each evaluation, among those that the reference accepts."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from kernelscope.evaluation.bench import Bench, ModelSetup
from kernelscope.evaluation.calls import shapes_of
from kernelscope.evaluation.processes import ReferenceFailed

# A number below these is part of what the task is, such as three colours, unless it counts rows.
MIN_FREE_SIZE, MIN_TIED_SIZE = 8, 16
ALIGNMENT = 16  # elements: both sides keep their aligned code paths

_random = random.SystemRandom()


class Dimension(Struct):
    index: int
    value: int
    leading: bool  # it sets an input's first dimension
    tied: bool  # the constructor is given it too


class SizeCase(NamedTuple):
    values: dict[int, int]
    shapes: str
    optional: bool = False  # it changes the model's configuration, which a kernel may refuse


class SizeCases(NamedTuple):
    sweep: list[SizeCase]  # the smallest first
    odd: list[SizeCase]
    held_out: SizeCase | None  # first seen in the timing


def choose_sizes(bench: Bench, dimensions: Sequence[Dimension], may_grow: bool) -> SizeCases:
    free = [each for each in dimensions if not each.tied and (each.leading or each.value >= MIN_FREE_SIZE)]
    every = free + [each for each in dimensions if each.tied and each.value >= MIN_TIED_SIZE]

    def find(*proposals: Callable[[int], int]) -> list[SizeCase]:
        found = [
            _accepted(bench, free, proposal) or (_accepted(bench, every, proposal) if every != free else None)
            for proposal in proposals
        ]
        return list({size.shapes: size for size in found if size}.values())

    def nearby(taken: Sequence[int] = ()) -> Callable[[int], int]:
        """One number at most grows, so that the tensors need little more memory than the task's own."""
        growing = _random.choice(free or every).value if may_grow and every else None
        return lambda value: _nearby(value, value == growing, taken)

    sweep, odd = find(_quarter, nearby()), find(_odd, lambda value: value + 1, _tiny)
    indexes = {dimension.index for dimension in free}
    if free and every != free and (size := _accepted(bench, every, _odd)) and size.values.keys() - indexes:
        odd.append(size._replace(optional=True))
    unseen = nearby([seen for size in (*sweep, *odd) for seen in size.values.values()])
    return SizeCases(sweep, odd, next(iter(find(unseen) or find(_quarter)), None))


def _accepted(bench: Bench, dimensions: Sequence[Dimension], propose: Callable[[int], int]) -> SizeCase | None:
    """Changes as many dimensions as the reference accepts. Equal numbers may have to stay equal."""
    proposed = {each.index: propose(each.value) for each in dimensions}
    if size := _tried(bench, proposed) if proposed else None:
        return size
    for dimension in dimensions:
        kept: dict[int, int] = size.values if size else {}
        if dimension.index not in kept:
            value = proposed[dimension.index]
            twins = {each.index: value for each in dimensions if each.value == dimension.value}
            alone = _tried(bench, kept | {dimension.index: value})
            size = alone or (_tried(bench, kept | twins) if len(twins) > 1 else None) or size
    return size


def _tried(bench: Bench, values: dict[int, int]) -> SizeCase | None:
    try:
        bench.build_reference(ModelSetup(sizes=values))
        inputs = bench.draw()
        forms = bench.call_reference(inputs).forms
    except ReferenceFailed:
        return None
    return SizeCase(values, shapes_of(inputs)) if any(math.prod(form.shape) for form in forms) else None


def _quarter(value: int) -> int:
    return (
        max(value // 4 // ALIGNMENT * ALIGNMENT, ALIGNMENT) if value > ALIGNMENT else max(value // 2, 2 + (value == 2))
    )


def _nearby(value: int, may_grow: bool, taken: Sequence[int]) -> int:
    """Picks a size up to a quarter smaller or an eighth larger, so that the kernel has the same bottleneck."""
    step = next(step for step in (ALIGNMENT, 8, 4, 2, 1) if step == 1 or 8 * step <= value)
    reach = max(value // 4 // step, 1)
    choices = [value + step * _random.randint(-reach, (reach + 1) // 2 * may_grow) for _ in range(16)]
    return next((each for each in choices if each > 1 and each not in (value, *taken)), value + step)


def _odd(value: int) -> int:
    return _random.randrange(value // 2 | 1, value, 2) if value > 4 else value + 1 | 1


def _tiny(value: int) -> int:
    """Picks a size under one block of any kernel. In a long sum, a dropped tail would be lost in the tolerance."""
    return _random.choice([each for each in (3, 5, 7, 11, 13) if each != value and each < max(value, 6)])

"""What the judge learns of a task, once for all of its submissions."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from kernelscope.evaluation.bench import AS_WRITTEN, Bench
from kernelscope.evaluation.calls import shapes_of
from kernelscope.evaluation.child.terms import WEAK
from kernelscope.evaluation.processes import ReferenceFailed
from kernelscope.evaluation.sizes import Dimension
from kernelscope.gpus.memory import MAX_SHARE
from kernelscope.harness.task import TaskError

MANY_WEIGHTS = 1 << 22  # the host takes tens of milliseconds to draw these, and an evaluation builds 20 models a side
COPIES = 3  # of a task's inputs and outputs, which the two processes hold between them
MAX_GROWTH = 1.5  # of a nearby size: an eighth more in each of three dimensions


class Summary(Struct):
    scales: list[float]  # of the outputs
    has_finite: bool
    largest: float | None  # None where an output is not finite
    has_continuous: bool  # whether any input can be rescaled
    has_constant_mask: bool
    has_scalars: bool  # among the inputs
    takes_floats: bool  # whether its constructor takes a nonzero float


class TaskInfo(NamedTuple):
    shapes: str
    types: set[str]  # of its inputs and outputs
    summary: Summary
    dimensions: list[Dimension]
    may_grow: bool  # whether the device has room for larger sizes
    builds_on_gpu: bool
    warnings: list[str]
    notes: list[str]


def inspect_reference(bench: Bench) -> TaskInfo:
    reference = bench.reference
    reference.open()
    _settle_weights(bench)
    notes = _settle_randomness(bench)
    bench.constant_weights = reference.ask("constant_weights", list[tuple[int, float]])
    repeats_itself = _settle_inputs(bench)
    call = bench.call_reference(inputs := bench.draw())
    if not call.forms:
        raise TaskError("The reference returns nothing and changes no input, so there is nothing to check.")
    if not (summary := reference.ask("summarize", Summary)).has_finite:
        raise TaskError("The reference returns no finite value on its own inputs, so there is nothing to check.")
    needed, capacity = COPIES * (inputs.facts.size + call.size), reference.device.memory_bytes or float("inf")
    if needed > capacity:
        raise TaskError(
            f"The judge keeps {COPIES} copies of its inputs and outputs, which take {needed / 1e9:,.3g} GB, and this "
            f"GPU has {capacity / 1e9:,.3g} GB. Make its sizes smaller."
        )
    warnings = _weaknesses(bench, summary)
    if repeats_itself:
        warnings.insert(0, "get_inputs() gives the same values each time, so a kernel could replay its outputs.")
    if bench.is_random:
        warnings.append("The reference draws random numbers, so only code that draws them the same way can match it.")
    return TaskInfo(
        shapes=shapes_of(inputs),
        types={*inputs.facts.types, *(form.type for form in call.forms)},
        summary=summary,
        dimensions=reference.ask("dimensions", list[Dimension]),
        may_grow=MAX_GROWTH * needed < MAX_SHARE * capacity,
        builds_on_gpu=bench.builds_on_gpu,
        warnings=warnings,
        notes=notes,
    )


def _settle_weights(bench: Bench) -> None:
    """Many weights are drawn on the GPU, if the reference works that way."""
    bench.builds_on_gpu = bench.reference.device.kind == "cuda"
    with suppress(ReferenceFailed):
        if bench.builds_on_gpu and bench.build_reference(AS_WRITTEN) >= MANY_WEIGHTS:
            bench.call_reference(bench.draw())
            return
    bench.builds_on_gpu = False


def _settle_randomness(bench: Bench) -> list[str]:
    """Models stay in training mode, as in KernelBench, unless leaving it is what makes them repeatable."""

    def is_random(evaluating: bool) -> bool:
        bench.evaluating = evaluating
        bench.build_reference(AS_WRITTEN)
        bench.call_reference(bench.draw())
        return bench.reference.ask("draws_random_numbers", bool)

    notes = []
    if is_random(evaluating=False):
        bench.is_random = is_random(evaluating=True)
        bench.evaluating = not bench.is_random
        if bench.evaluating:
            notes.append("The reference is random in training mode, so both models ran in eval mode, without dropout.")
    bench.build_reference(AS_WRITTEN)  # with its running statistics as they start
    return notes


def _settle_inputs(bench: Bench) -> bool:
    """Perturbs the inputs of a task that fixes its own seed. Returns True if they repeat even so."""

    def repeats() -> bool:
        bench.draw()
        bench.reference.ask("remember", object)
        return all(bench.draw() and bench.reference.ask("repeats_inputs", bool) for _ in range(2))

    if not repeats():
        return False
    bench.usual_pattern = "perturbed"
    with suppress(ReferenceFailed):
        if (
            not repeats()
            and bench.call_reference(bench.draw())
            and bench.reference.ask("summarize", Summary).has_finite
        ):
            return False
    bench.usual_pattern = None
    bench.build_reference(AS_WRITTEN)  # the reference may have been started again
    return True


def _weaknesses(bench: Bench, summary: Summary) -> list[str]:
    warnings = []
    if summary.largest is not None and summary.largest < WEAK:
        warnings.append(f"Every output lies within ±{WEAK}. Tolerances here follow its scale; fixed ones would not.")
    bench.reference.ask("remember", object)
    bench.call_reference(bench.draw())
    if bench.reference.ask("repeats_outputs", bool, tolerance=WEAK):
        warnings.append(f"The output changes by less than {WEAK:.0%} with new inputs, so they test little.")
    return warnings

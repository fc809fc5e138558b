"""Whether a fixed model gives the original's results. docs/trials.md gives the rule."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from kernelscope.harness.rounding import TOLERANCE, tolerance_of

TYPE_OF_FIX = {"tf32": "tf32", "bf16_autocast": "bfloat16"}
ROUNDINGS = 8  # a tolerance is about this many times the error of one layer
SENSITIVITY_FACTOR = 8  # a fix rounds at several places in each layer, where the perturbation moves only the weights
LARGE_ERROR = 0.5  # unrelated results of one size differ by 1.4
SLIGHT_ERROR = 0.05
MIN_UPDATE_TOLERANCE = 2.0**-5  # an update of 1e-5 is only 84 steps of a float32 weight near 1
STEADY, SPREAD_FACTOR, UNSTEADY_FACTOR = 0.75, 2, 10


class SketchHeader(Struct):
    group: Literal["output", "gradient", "update", "buffer"]
    name: str
    shape: list[int]
    is_float: bool
    extremes: float = 0  # a checksum of where it is NaN or as good as infinite


class Sketch(NamedTuple):
    header: SketchHeader
    values: np.ndarray


Run = Sequence[Sketch]


class OutputCheck(NamedTuple):
    fault: str | None
    error: float | None = None  # the outputs' largest
    is_slight: bool = False  # one value that rounds to the other side of a ReLU or a maximum could explain the fault
    remark: str = ""


def tolerance_for(types: Sequence[str], fixes: Sequence[str]) -> float:
    """Returns the tolerance of the narrowest type in use."""
    names = [*types, *(TYPE_OF_FIX.get(fix, "") for fix in fixes)]
    return max([TOLERANCE["float64"], *map(tolerance_of, names)])


def compare(expected: Run, perturbed: Run, actual: Run, tolerance: float) -> OutputCheck:
    """Compares two runs. `perturbed` is the original again, moved by rounding of that size."""
    if fault := _unlike(expected, actual):
        return OutputCheck(fault)
    perturbed = expected if _unlike_in_form(expected, perturbed) else perturbed
    faults, output_error, loose = {}, 0.0, set()
    for (header, error), (_, sensitivity) in zip(_errors(expected, actual), _errors(expected, perturbed), strict=True):
        least = max(tolerance, MIN_UPDATE_TOLERANCE) if header.group == "update" else tolerance
        allowed = max(least, SENSITIVITY_FACTOR * sensitivity)
        output_error = max(output_error, error if header.group == "output" else 0)
        loose |= {f"{header.group}s"} if allowed > LARGE_ERROR else set()
        if error > allowed:
            how = f"is off by {error:.2g} of its size" if header.is_float else f"differs in {error:.2g} of its elements"
            faults[f"{header.name[0].upper()}{header.name[1:]} {how}, where {allowed:.2g} is allowed."] = error
    remark = f"Such rounding upsets the original's own {', '.join(sorted(loose))}, so their check says little."
    if not any(values.any() for header, values in expected if header.group == "output"):
        loose, remark = {"outputs"}, "The original's outputs are all zero or not finite, so their check says little."
    is_slight = bool(faults) and max(faults.values()) < SLIGHT_ERROR
    return OutputCheck(next(iter(faults), None), output_error, is_slight, remark if loose else "")


def overall(checks: Iterable[OutputCheck]) -> OutputCheck:
    """A slight fault must recur in every run. Any other counts at once, since a race can spare most steps."""
    made = []
    for check in checks:
        if check.fault and not check.is_slight:
            return check
        made.append(check)
    return min(made, key=lambda check: check.is_slight)


def compare_random(expected: Sequence[Run], actual: Sequence[Run], tolerance: float) -> str | None:
    """Runs on one input with different random numbers must lie as near, and as far apart, as the original's."""
    if fault := next(filter(None, (_unlike(expected[0], run) for run in actual)), None):
        return fault
    for group in ("output", "gradient"):
        theirs, ours = ([_joined(run, group) for run in runs] for runs in (expected, actual))
        if len({len(each) for each in theirs}) > 1:
            continue
        usual, own = ([_length(a - b) for a, b in combinations(runs, 2)] for runs in (theirs, ours))
        rounding = ROUNDINGS * tolerance * _length(theirs[0])
        # With many random choices, every two runs lie equally far apart. With few, their distance says little.
        is_steady = min(usual) > STEADY * max(usual)
        far = SPREAD_FACTOR * max(usual) if is_steady else UNSTEADY_FACTOR * max(usual) or math.inf
        if (distance := min(_length(each - theirs[0]) for each in ours)) > far + rounding:
            return f"Its {group}s lie {distance / max(usual):.2g} times as far from the original's as dropout explains."
        if is_steady and min(usual) > rounding and max(own) * SPREAD_FACTOR < min(usual):
            return f"Its {group}s vary from step to step only {max(own) / min(usual):.2g} as much as the original's."
    return None


def _unlike_in_form(expected: Run, actual: Run) -> str | None:
    if [each.header.name for each in actual] != [each.header.name for each in expected]:
        return "It does not return as many tensors as the original."
    for (wanted, values), (got, others) in zip(expected, actual, strict=True):
        if got.shape != wanted.shape or got.is_float != wanted.is_float or len(values) != len(others):
            return f"The shape or type of {wanted.name} has changed: {got.shape}, from {wanted.shape}."
    return None


def _unlike(expected: Run, actual: Run) -> str | None:
    pairs = zip(expected, actual, strict=False)
    moved = next((wanted.name for (wanted, _), (got, _) in pairs if got.extremes != wanted.extremes), None)
    return _unlike_in_form(expected, actual) or (moved and f"NaN or infinity lies elsewhere in {moved}.")


def _errors(expected: Run, actual: Run) -> Iterator[tuple[SketchHeader, float]]:
    """Yields each error, relative to its tensor's size."""
    gradients = [each for each in expected if each.header.group == "gradient"]
    usual = _length(_joined(gradients, "gradient")) / math.sqrt(sum(math.prod(h.shape) for h, _ in gradients) or 1)
    for (header, wanted), (_, got) in zip(expected, actual, strict=True):
        if not header.is_float:
            yield header, float(np.mean(wanted != got)) if len(wanted) else 0.0
        elif header.group != "update":
            # A gradient that is zero but for rounding, as a bias's before a norm is, has no size of its own.
            floor = usual * math.sqrt(math.prod(header.shape)) if header.group == "gradient" else 0
            yield header, _relative(got - wanted, max(_length(wanted), floor))
    wanted = _joined(expected, "update")
    update = SketchHeader("update", "the update of the weights", [], True)
    yield update, _relative(_joined(actual, "update") - wanted, _length(wanted))


def _relative(difference: np.ndarray, size: float) -> float:
    return _length(difference) / size if size else float(difference.any())


def _joined(run: Run, group: str) -> np.ndarray:
    return np.concatenate([np.empty(0), *(values for h, values in run if h.group == group and h.is_float)])


def _length(values: np.ndarray) -> float:
    return float(np.linalg.norm(values))

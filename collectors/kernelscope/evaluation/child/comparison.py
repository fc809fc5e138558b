"""Whether two sets of outputs differ by more than rounding explains. docs/evaluation.md gives the rule."""

import math
from collections.abc import Iterator, Sequence

import torch

from kernelscope.evaluation.child.outputs import Form, Output, form_of, name_of
from kernelscope.evaluation.child.tensors import chunks, type_name
from kernelscope.evaluation.child.terms import (
    EPSILON,
    GARBAGE,
    LONG_SUM_TOLERANCE,
    WEAK,
    WHOLE_NUMBERS_UP_TO,
    Mismatch,
    Terms,
)
from kernelscope.harness.rounding import TOLERANCE, tolerance_of

ELEMENT_FACTOR = 4  # one element may be this much further off than the whole
SPREAD_FACTOR = 3
SENTINEL_FROM = 1e4  # a repeated largest value beyond this is a mask's stand-in for infinity
FAR_OFF_SHARE = 0.25  # of the elements: about so many are off by more than the root mean square of their errors
MIN_FLOAT32_SCALE = 1e-10  # below it, the square of an error could vanish in float32


def compare_forms(expected: Sequence[Output], actual: Sequence[Form], terms: Terms) -> Mismatch | None:
    wanted_forms = [form_of(output) for output in expected]
    if [form.path for form in actual] != [form.path for form in wanted_forms]:
        return Mismatch(f"it returns {_listed(actual)}, where the reference returns {_listed(wanted_forms)}")
    for wanted, got in zip(wanted_forms, actual, strict=True):
        if list(got.shape) != wanted.shape:
            return Mismatch(f"{name_of(wanted.path)} has shape {list(got.shape)}, not {wanted.shape}")
        dtype = vars(torch).get(got.type)
        is_any_float = isinstance(dtype, torch.dtype) and dtype.is_floating_point and tolerance_of(got.type)
        if got.type != wanted.type and not (terms.any_float_type and is_any_float and "complex" not in wanted.type):
            return Mismatch(f"{name_of(wanted.path)} is {got.type}, not {wanted.type}")
    return None


def compare(
    expected: Sequence[Output], actual: Sequence[torch.Tensor], terms: Terms, spreads: Sequence[torch.Tensor] = ()
) -> Mismatch | None:
    """Returns the first mismatch, if any. `spreads` says how far rounding moves each element of the reference."""
    for index, (output, values) in enumerate(zip(expected, actual, strict=True)):
        kind, wanted, got = type_name(output.values), as_real(output.values), as_real(values)
        if wanted.dtype == got.dtype and torch.equal(wanted, got):
            continue
        fits = index < len(spreads) and spreads[index].shape == wanted.shape
        spread = spreads[index] if fits else None
        tolerance = max(terms.tolerance(kind, wanted.numel()) * terms.factor, terms.at_least)
        if not tolerance:
            mismatch = _compare_exactly(wanted, got, spread)
        elif not (fits or terms.whole_numbers) and _is_plainly_close(wanted, got, tolerance):
            mismatch = None
        else:
            noise = 8 * EPSILON * terms.usual_scales[index] if index < len(terms.usual_scales) else 0
            mismatch = _compare_floats(kind, wanted, got, spread, terms, tolerance, noise)
        if mismatch:
            return mismatch._replace(words=f"{name_of(output.path)} {mismatch.words}")
    return None


def is_far_off(expected: Sequence[torch.Tensor], actual: Sequence[torch.Tensor]) -> bool:
    """Returns whether much of an output is garbage. That spares a tiny one, which may be zero but for rounding."""
    for wanted, got in zip(map(as_real, expected), map(as_real, actual), strict=False):
        if wanted.is_floating_point() and wanted.shape == got.shape:
            limit = max(GARBAGE * scale_of(wanted), WEAK)
            count = sum(int(((have - want).abs_() > limit).sum()) for want, have in _in_float64(wanted, got))
            if count > FAR_OFF_SHARE * wanted.numel():
                return True
    return False


def as_real(values: torch.Tensor) -> torch.Tensor:
    """Returns the values in a type that PyTorch can calculate with."""
    if values.is_complex():
        return torch.view_as_real(values)
    return values.bfloat16() if values.is_floating_point() and values.element_size() == 1 else values


def scale_of(values: torch.Tensor) -> float:
    """Returns the root mean square of the ordinary values."""
    sentinel, squares, count = _sentinel(values), 0.0, 0
    for (part,) in _in_float64(values):
        is_ordinary = part.isfinite() & (part.abs() != sentinel)
        squares, count = squares + float(part.where(is_ordinary, 0).square_().sum()), count + int(is_ordinary.sum())
    return math.sqrt(squares / count) if count else 0.0


def extreme_of(values: torch.Tensor) -> float:
    """Returns the value that lies furthest from zero, or NaN if there is one."""
    is_float = values.is_floating_point()
    ends = [end for (part,) in chunks(values) for end in (part if is_float else part.double()).aminmax()]
    return max(map(float, torch.stack(ends).aminmax()), key=abs) if ends else 0.0


def _is_plainly_close(wanted: torch.Tensor, got: torch.Tensor, tolerance: float) -> bool:
    """Settles the usual case in a fifth of the memory traffic. It accepts only what `_compare_floats` would."""
    if not (wanted.numel() and wanted.is_floating_point() and wanted.element_size() <= 4 and got.element_size() <= 4):
        return False
    norms = []
    for want, have in chunks(wanted, got):
        error = have.float() - (want := want.float())
        norms += [torch.linalg.vector_norm(want), torch.linalg.vector_norm(error), *error.aminmax()]
    table = torch.stack(norms).cpu().double().view(-1, 4)
    scale, overall = (table[:, :2].square().sum(0) / wanted.numel()).sqrt().tolist()
    # Half of the rule's limits, which leaves room for the rounding of these sums.
    limit, worst = tolerance * scale / 2, float(table[:, 2:].abs().max())
    is_close = MIN_FLOAT32_SCALE < scale < math.inf and overall <= limit and worst <= ELEMENT_FACTOR * limit
    return is_close and math.isnan(_sentinel(wanted))


def _compare_exactly(wanted: torch.Tensor, got: torch.Tensor, spread: torch.Tensor | None) -> Mismatch | None:
    wrong = _Tally()
    for want, have, moves in chunks(wanted, got, _or_zeros(spread, wanted)):
        wrong.add((want != have) & (moves == 0))
    return Mismatch(wrong.words(wanted, got), True) if wrong.count else None


def _compare_floats(
    kind: str,
    wanted: torch.Tensor,
    got: torch.Tensor,
    spread: torch.Tensor | None,
    terms: Terms,
    tolerance: float,
    noise: float,
) -> Mismatch | None:
    scale, sentinel, usual_spread = scale_of(wanted), _sentinel(wanted), 0 if spread is None else scale_of(spread)
    overflowed = terms.may_overflow and not math.isfinite(extreme_of(wanted))
    exact_up_to = WHOLE_NUMBERS_UP_TO.get(kind, 0) if terms.whole_numbers and is_whole(wanted) else 0
    squares, compared, wrong = 0.0, 0, _Tally()

    for want, have, moves in _in_float64(wanted, got, _or_zeros(spread, wanted)):
        error, size = (have - want).abs_(), want.abs()
        finite = error < math.inf
        if not (overflowed or finite.all()):
            unlike = ~finite & (have != want) & ~(have.isnan() & want.isnan())
            if unlike.any():
                place = _place(wrong.seen + _first(unlike), wanted, got)
                return Mismatch(f"is not finite where the reference is, or the reverse: {place}", is_finite=False)
        allowed = torch.maximum(tolerance * size + (tolerance * scale + noise), moves + ELEMENT_FACTOR * usual_spread)
        is_wrong = finite & (error > allowed.mul_(ELEMENT_FACTOR))
        if exact_up_to:
            is_wrong |= (size <= exact_up_to) & (error >= 0.5) & (moves < 0.5)
        wrong.add(is_wrong)
        is_ordinary = finite & (size != sentinel)
        squares += float(error.where(is_ordinary, 0).square_().sum())
        compared += int(is_ordinary.sum())

    overall, limit = math.sqrt(squares / max(compared, 1)), max(tolerance * scale + noise, SPREAD_FACTOR * usual_spread)
    is_slight = limit < overall < TOLERANCE["bfloat16"] * scale and tolerance <= LONG_SUM_TOLERANCE
    if is_slight and not 0 < wrong.count < compared / 1000:
        return Mismatch(
            f"is off by {overall / scale:.1e} of its size, where {kind} allows {limit / scale:.1e}. "
            "A dropped term does that, as does computing in float16, bfloat16 or TF32 (the default of Triton's tl.dot)",
            True,
        )
    if wrong.count:
        return Mismatch(wrong.words(wanted, got), True)
    if overall > limit:
        return Mismatch(f"is off by {overall:.2g} on average, where {limit:.2g} is allowed", True)
    return None


def is_whole(values: torch.Tensor) -> bool:
    return all(torch.equal(part, part.round()) for (part,) in chunks(values))


def perturbation_for(expected: Sequence[Output], terms: Terms) -> float:
    return terms.perturbation([terms.tolerance(type_name(values), values.numel()) for _, values in expected])


class _Tally:
    """Counts the wrong elements in one chunk after another, and keeps the place of the first."""

    def __init__(self) -> None:
        self.seen = self.count = self._first = 0

    def add(self, is_wrong: torch.Tensor) -> None:
        if is_wrong.any():
            self._first = self._first if self.count else self.seen + _first(is_wrong)
            self.count += int(is_wrong.sum())
        self.seen += is_wrong.numel()

    def words(self, wanted: torch.Tensor, got: torch.Tensor) -> str:
        return f"is wrong in {self.count:,} of {wanted.numel():,} elements: {_place(self._first, wanted, got)}"


def _in_float64(*tensors: torch.Tensor) -> Iterator[list[torch.Tensor]]:
    return ([part.double() for part in parts] for parts in chunks(*tensors))


def _or_zeros(spread: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor:
    return like.new_zeros((), dtype=torch.float64).expand(like.shape) if spread is None else spread


def _sentinel(values: torch.Tensor) -> float:
    """Returns the magnitude that stands in for infinity in a mask, or NaN if there is none."""
    if not abs(extreme := extreme_of(values)) >= SENTINEL_FROM:
        return math.nan
    count = int(sum((part == extreme).sum() for (part,) in _in_float64(values)))
    return abs(extreme) if 1 < count < values.numel() else math.nan


def _first(flags: torch.Tensor) -> int:
    return int(flags.flatten().byte().argmax())


def _place(flat_index: int, wanted: torch.Tensor, got: torch.Tensor) -> str:
    index = tuple(flat_index // math.prod(wanted.shape[axis + 1 :]) % size for axis, size in enumerate(wanted.shape))
    return f"{f'at {list(index)} ' if index else ''}it is {got[index].item():.7g}, not {wanted[index].item():.7g}"


def _listed(forms: Sequence[Form]) -> str:
    returned = [form.path for form in forms if name_of(form.path) != form.path]
    names = [name_of(path) if path else "one value" for path in returned]
    return ", ".join([*names[:4], *["..."] * (len(names) > 4)]) or "nothing"

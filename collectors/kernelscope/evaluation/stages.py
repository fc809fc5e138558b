"""The five stages of correctness. Each yields its checks as it makes them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kernelscope.evaluation.bench import AS_WRITTEN, Bench, ModelSetup
from kernelscope.evaluation.child.terms import GARBAGE, WHOLE_NUMBERS_UP_TO, Mismatch, Terms
from kernelscope.evaluation.processes import ReferenceFailed
from kernelscope.evaluation.result import Check, StageName
from kernelscope.evaluation.sizes import SizeCase, SizeCases
from kernelscope.evaluation.task_info import TaskInfo
from kernelscope.harness.child_process import ChildDied, ChildError

PLAIN = Terms()
TYPES = ("float32", "float16", "bfloat16")
STRESS_FACTOR = 4  # which keeps float32's tolerance under one rounding to float16
REPEATS = 4
PATTERNS = {
    "large": "large values",
    "small": "small values",
    "mixed_signs": "mixed signs",
    "negative": "negative values",
    "mixed_scales": "mixed scales",
    "zeros": "zeros",
    "zero_one": "zeros and ones",
}


def smoke(bench: Bench, task: TaskInfo, sizes: SizeCases) -> Iterator[Check]:
    yield checked(task.shapes or "the task's inputs", lambda: bench.first_attempt(lambda: _attempt(bench, AS_WRITTEN)))
    yield checked("new inputs", lambda: _attempt(bench))


def sweep(bench: Bench, task: TaskInfo, sizes: SizeCases) -> Iterator[Check]:
    yield checked("new weights", lambda: _attempt(bench, AS_WRITTEN))
    if bench.constant_weights:
        case = "other values for the weights that start as 0 or 1"
        yield _if_possible(case, lambda: checked(case, lambda: _attempt(bench, ModelSetup(varied_weights=True))))
    yield from (_sized(bench, size) for size in sizes.sweep)
    if task.types & {*TYPES, "float64"}:
        smallest = sizes.sweep[0].values if sizes.sweep else {}
        for dtype in TYPES:
            if dtype not in task.types:
                yield _if_possible(dtype, lambda: _other_type(bench, ModelSetup(sizes=smallest, dtype=dtype)))  # noqa: B023


def stress(bench: Bench, task: TaskInfo, sizes: SizeCases) -> Iterator[Check]:
    # A kernel may be specialised for the task's mask or scalars, but must then refuse others.
    if task.summary.has_constant_mask:
        yield _with_other(bench, "masks", pattern="masks")
    if task.summary.has_scalars:
        yield _with_other(bench, "scalars", pattern="scalars")
    if task.summary.takes_floats:
        yield _with_other(bench, "scalars in the constructor", ModelSetup(varied_floats=True))
    if not task.summary.has_continuous:
        yield Check(case="rescaled inputs", status="skipped", detail="The inputs are all whole numbers.")
        return
    terms = Terms(factor=STRESS_FACTOR, usual_scales=task.summary.scales, may_overflow=True)
    setup: ModelSetup | None = AS_WRITTEN
    for pattern, case in PATTERNS.items():
        if pattern == "zero_one" and not task.types & WHOLE_NUMBERS_UP_TO.keys():
            continue
        try:
            yield checked(case, lambda: _attempt(bench, setup, terms, pattern))  # noqa: B023
            setup = None
        except ReferenceFailed as error:
            yield _skipped(case, error)
            setup = AS_WRITTEN  # the reference may have been started again


def determinism(bench: Bench, task: TaskInfo, sizes: SizeCases) -> Iterator[Check]:
    """Repeats a call. Each must meet the tolerance, so a data race fails and float atomics pass."""
    checksums = set()

    def repeat() -> Mismatch | None:
        bench.build(AS_WRITTEN)
        inputs = bench.draw()
        for _ in range(REPEATS):
            if mismatch := bench.attempt(inputs, PLAIN, with_checksum=True):
                return mismatch
            checksums.add(bench.checksum)
        return None

    check = checked(f"{REPEATS} calls on the same inputs", repeat)
    is_same = len(checksums) == 1
    check.detail = check.detail or ("Identical." if is_same else "They differ, but each is within the tolerance.")
    yield check


def odd_sizes(bench: Bench, task: TaskInfo, sizes: SizeCases) -> Iterator[Check]:
    yield from (_sized(bench, size) for size in sizes.odd)


STAGES: dict[StageName, Callable[[Bench, TaskInfo, SizeCases], Iterator[Check]]] = {
    "smoke": smoke,
    "sweep": sweep,
    "stress": stress,
    "determinism": determinism,
    "odd_sizes": odd_sizes,
}


def checked(case: str, attempt: Callable[[], Mismatch | None], may_refuse: bool = False) -> Check:
    try:
        mismatch = attempt()
    except ChildError as error:
        return Check(case=case, status="unsupported" if may_refuse else "failed", detail=str(error))
    except ChildDied as error:
        return Check(case=case, status="failed", detail=str(error))
    return (
        Check(case=case, status="failed", detail=_sentence(mismatch)) if mismatch else Check(case=case, status="passed")
    )


def _attempt(bench: Bench, setup: ModelSetup | None = None, terms: Terms = PLAIN, pattern: str = "") -> Mismatch | None:
    if setup:
        bench.build(setup)
    terms = replace(terms, whole_numbers=pattern == "zero_one", has_ties=pattern in ("zeros", "zero_one"))
    return bench.attempt(bench.draw(pattern), terms)


def _with_other(bench: Bench, values: str, setup: ModelSetup = AS_WRITTEN, pattern: str = "") -> Check:
    case, terms = f"other {values}", Terms(factor=STRESS_FACTOR, may_overflow=True)
    check = _if_possible(case, lambda: checked(case, lambda: _attempt(bench, setup, terms, pattern), True))
    if check.status == "failed":
        check.detail += " A kernel that is written for the task's own values may refuse others, by raising an error."
    return check


def _sized(bench: Bench, size: SizeCase) -> Check:
    # The reference ran this size before, but chance may have helped: a random index can fall out of range.
    setup = ModelSetup(sizes=size.values)
    return _if_possible(size.shapes, lambda: checked(size.shapes, lambda: _attempt(bench, setup), size.optional))


def _other_type(bench: Bench, setup: ModelSetup) -> Check:
    """A kernel need not serve a type that the task never uses, but must not answer with plausible nonsense."""
    terms = Terms(may_overflow=True, any_float_type=True)
    shortfall: Mismatch | None = None

    def attempt() -> Mismatch | None:
        nonlocal shortfall
        bench.build(setup)
        inputs = bench.draw()
        expected, actual = bench.call_reference(inputs), bench.call_submission(inputs)
        shortfall = bench.compare(inputs, expected, actual, terms)
        if not shortfall or not shortfall.is_finite:
            return None
        return bench.compare(inputs, expected, actual, replace(terms, at_least=GARBAGE))

    check = checked(str(setup.dtype), attempt, may_refuse=True)
    if check.status == "failed":
        check.detail += " A kernel may refuse this type, by raising an error."
    elif check.status == "passed" and shortfall:
        check.status, check.detail = "unsupported", _sentence(shortfall)
    return check


def _if_possible(case: str, check: Callable[[], Check]) -> Check:
    try:
        return check()
    except ReferenceFailed as error:
        return _skipped(case, error)


def _skipped(case: str, error: ReferenceFailed) -> Check:
    return Check(case=case, status="skipped", detail=f"The reference cannot run this. {error}")


def _sentence(mismatch: Mismatch) -> str:
    return f"{mismatch.words[0].upper()}{mismatch.words[1:]}." if mismatch.words else ""

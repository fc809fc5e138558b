"""Compare two runs' peak memory. A rise is a regression, as a slower step is."""

import re
from collections.abc import Sequence

from kernelscope_analysis.comparison.digest import Digest, PeakMemory
from kernelscope_analysis.comparison.result import Comparison, HolderChange, MemoryChange
from kernelscope_analysis.formatting import percent, size, speedup
from kernelscope_analysis.report.memory import MAX_ROWS, Memory

SUBJECT = "Peak memory"  # begins the headline of a verdict that memory decides
THRESHOLD = 0.05
MIN_BYTES = 64 * 10**6  # a library's workspace, which comes and goes with versions and streams, takes 32 MiB
MIN_HOLDER_SHARE, MAX_HOLDERS = 0.1, 4  # of the change
UNEVEN = "The steps' peaks vary, and those of the two sides overlap, so the change in memory does not count."
WHERE_TO_LOOK = "Look at what now holds more of the peak. The run's Memory tab has the source lines and the fixes."


def peak_memory(memory: Memory | None) -> PeakMemory | None:
    """Return the steady steps' peaks. A moment's state, as in a snapshot without history, is no peak."""
    if not (memory and memory.step_peak_range):
        return None
    lowest, highest = memory.step_peak_range
    places: dict[str, int] = {}
    for each in (shares := memory.places_at_steady_peak):
        label = re.sub(r"\(\d+\):", ":", each.label)  # lines move from one commit to the next
        places[label] = places.get(label, 0) + each.bytes
    return PeakMemory(
        range=(highest if memory.out_of_memory else lowest, highest),  # one step that fails is enough
        categories={each.label: each.bytes for each in memory.at_steady_peak},
        places={label: held for label, held in places.items() if not label.startswith("(")},
        unlisted_bytes=shares[-1].bytes if len(shares) == MAX_ROWS else 0,
    )


def add_memory(result: Comparison, baselines: Sequence[Digest], run: Digest, may_judge: bool) -> Comparison:
    """Add the change in peak memory, and let it decide the verdict unless the step is slower."""
    known = sorted((each.memory for each in baselines if each.memory), key=lambda memory: memory.range[1])
    if not (known and (now := run.memory)):
        return result
    usual = known[len(known) // 2]
    before, after = usual.range[1], now.range[1]
    # Where batches differ in length, so do the peaks. Then every step must be beyond all of the baseline's.
    has_risen = _is_above(now.range[0], known[-1].range[1])
    has_fallen = _is_above(min(each.range[0] for each in known), after)
    change = result.memory = MemoryChange(before_bytes=before, bytes=after, has_risen=has_risen and may_judge)
    if _is_above(max(before, after), min(before, after)):
        change.categories = _holders(usual.categories, now.categories, (0, 0), after - before)
        if usual.places.keys() & now.places.keys():  # or else the two name their places in different ways
            floors = (usual.unlisted_bytes, now.unlisted_bytes)
            change.places = _holders(usual.places, now.places, floors, after - before)
    sentence = f"{SUBJECT} {_how_much(before, after)}."
    if not may_judge:
        return result
    if change.categories and not (has_risen or has_fallen):
        result.notes.append(UNEVEN)
    if result.verdict != "regression" and (has_risen or (has_fallen and result.verdict != "improvement")):
        result.verdict, change.is_decisive = "regression" if has_risen else "improvement", True
        result.headline, result.fix = f"{sentence} {result.headline}".strip(), WHERE_TO_LOOK if has_risen else None
    elif has_risen or has_fallen or not result.headline:
        result.headline = f"{result.headline} {sentence}".strip()
    return result


def _is_above(high: int, low: int) -> bool:
    return high - low >= max(THRESHOLD * low, MIN_BYTES)


def _how_much(before: int, after: int) -> str:
    change = after / max(before, 1) - 1
    if abs(change) < 0.0005:
        return f"is {size(after)}, as before"
    amount = f"{speedup(1 + change)} as high" if change >= 1 else f"{percent(abs(change))} {_direction(change)}"
    return f"is {amount}: {size(after)}, against {size(before)}"


def _direction(change: float) -> str:
    return "higher" if change > 0 else "lower"


def _holders(before: dict[str, int], now: dict[str, int], unlisted: tuple[int, int], total: int) -> list[HolderChange]:
    """Return who moved the peak most. A holder that one run does not list had at most that run's `unlisted`."""
    sign = 1 if total > 0 else -1
    changes = [
        HolderChange(label=label, delta_bytes=now.get(label, unlisted[1]) - before.get(label, unlisted[0]))
        for label in (now if total > 0 else before)
    ]
    felt = (each for each in changes if sign * each.delta_bytes >= MIN_HOLDER_SHARE * abs(total))
    return sorted(felt, key=lambda each: -abs(each.delta_bytes))[:MAX_HOLDERS]

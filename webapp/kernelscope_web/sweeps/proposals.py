"""These propose a sweep's runs and values, from the runs' names and from their operators' shapes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelscope_analysis import Report
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import Run

MIN_SUGGESTED_RUNS, MAX_SUGGESTIONS, MAX_VALUE = 3, 4, 1e9  # a larger number in a name is a timestamp
_NUMBER = re.compile(r"([0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+(?:\.[0-9]{1,4}(?![0-9]))?)")
# A number after one of these words names something, and measures nothing.
_SERIAL = re.compile(r"(?i)(?:(?<![a-z])(?:run|rank|trial|attempt|step|epoch|seed|version|v|report)[ _=-]?|#)$")
_SHAPE = re.compile(r"(?<![\w×])[0-9]+(?:×[0-9]+)*(?![\w×])")

Values = tuple[float, ...]  # one for each run


class Proposal(NamedTuple):
    values: Values
    source: str  # names or shapes


class Suggestion(NamedTuple):
    title: str  # the runs' name, with N for its number
    runs: list[Run]


def propose(runs: Sequence[Run]) -> Proposal | None:
    """Return the number that differs between the runs. Where names and shapes disagree, the shapes are believed."""
    if len(runs) < 2:
        return None
    named, shaped = _from_names([run.name for run in runs]), _from_shapes([storage.read_report(run) for run in runs])
    fitting = {values for values in named if not shaped or _ratios(values) == _ratios(shaped)}
    if len(fitting) == 1:
        return Proposal(fitting.pop(), "names")
    return Proposal(shaped, "shapes") if shaped else None


def suggest(runs: Sequence[Run]) -> list[Suggestion]:
    """Return the sets of runs on one GPU whose names differ in one number. Of equal names, the first is taken."""
    sets: dict[tuple[str, str], dict[float, Run]] = defaultdict(dict)
    for run in runs:
        parts = _NUMBER.split(run.name)
        for place, value in _numbers(parts).items():
            sets["".join([*parts[:place], "N", *parts[place + 1 :]]), run.device].setdefault(value, run)
    found = [Suggestion(title, list(members.values())) for (title, _), members in sets.items()]
    return [each for each in found if len(each.runs) >= MIN_SUGGESTED_RUNS][:MAX_SUGGESTIONS]


def _from_names(names: Sequence[str]) -> list[Values]:
    """Return each number that differs between names that have the same words."""
    parts = [_NUMBER.split(name) for name in names]
    return _differing([_numbers(each) for each in parts]) if len({tuple(each[::2]) for each in parts}) == 1 else []


def _numbers(parts: Sequence[str]) -> dict[int, float]:
    """Return a name's quantities by their places in its parts, which are words and numbers in turn."""
    numbers = {place: float(parts[place].replace(",", "")) for place in range(1, len(parts), 2)}
    return {place: n for place, n in numbers.items() if 0 < n < MAX_VALUE and not _SERIAL.search(parts[place - 1])}


def _from_shapes(reports: Sequence[Report]) -> Values | None:
    """Many dimensions are multiples of the swept one, as batch × heads is. Of the most common kind, take the least."""
    columns = _differing([_dimensions(report) for report in reports])
    if not columns:
        return None
    [(ratios, _)] = Counter(map(_ratios, columns)).most_common(1)
    return min(values for values in columns if _ratios(values) == ratios)


def _dimensions(report: Report) -> dict[tuple[object, ...], float]:
    """Return the size of each axis of each operator's inputs, where all of its calls agree."""
    sizes: dict[tuple[object, ...], set[float]] = defaultdict(set)
    for caller in (caller for spot in report.hotspots for caller in spot.callers):
        for position, shape in enumerate(_SHAPE.findall(caller.shapes or "")):
            axes = shape.split("×")
            for axis, size in enumerate(axes):
                sizes[caller.operator, position, len(axes), axis].add(float(size))
    return {key: min(found) for key, found in sizes.items() if len(found) == 1 and 0 < min(found) < MAX_VALUE}


def _differing(tables: Sequence[dict[Any, float]]) -> list[Values]:
    """Return the values of each key that every run has, if they tell most of the runs apart."""
    columns = [tuple(table[key] for table in tables) for key in tables[0] if all(key in table for table in tables)]
    return [values for values in columns if len(set(values)) >= max(2, math.ceil(len(values) / 2))]


def _ratios(values: Values) -> Values:
    return tuple(round(value / values[0], 6) for value in values)

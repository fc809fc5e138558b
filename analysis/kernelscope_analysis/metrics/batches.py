"""Read how many tokens a serving engine's step has, and how long its requests are, from the step's range."""

import re
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.paged_attention import Lengths
from kernelscope_analysis.profile import ABSENT, Ints, Profile, RangeKind

_STEP = re.compile(r"execute_(\d+_)?context_\d+\(|step\[")
_TOKENS = re.compile(r"(?:(?:context|generation)_\d+\((?:sq)?|toks=|DECODE bs=)(\d{1,9})(?!\d)")
_SUM = re.compile(r"(?<![a-z])(sqsq|sqsk|sq|sk)=?(\d{1,18})")


class Batch(NamedTuple):
    tokens: int  # 0 where the range does not say
    lengths: Lengths | None


def batch_of(name: str) -> Batch:
    tokens, sums = sum(map(int, _TOKENS.findall(name))), dict.fromkeys(Lengths._fields, 0)
    for field, number in _SUM.findall(name):
        sums[field] += int(number)
    lengths = Lengths(**(sums | {"sq": sums["sq"] or tokens}))
    return Batch(tokens or lengths.sq, lengths if all(lengths) and lengths.sqsq <= lengths.sqsk else None)


def step_names(profile: Profile, issued_ns: Ints) -> Ints:
    """Return the name of the engine's step range that each launch was made in, or ABSENT."""
    ranges, names = profile.ranges, np.full(len(issued_ns), ABSENT)
    ranges = ranges.take(ranges.kind == RangeKind.ANNOTATION)
    ranges = ranges.take(where_text(profile.strings, ranges.name, _STEP.match))
    # Of two nested ranges, the one with more to say is written last.
    for row in sorted(range(len(ranges)), key=lambda row: bool(batch_of(profile.strings[ranges.name[row]]).lengths)):
        start = ranges.start_ns[row]
        names[slice(*np.searchsorted(issued_ns, (start, start + ranges.duration_ns[row])))] = ranges.name[row]
    return names

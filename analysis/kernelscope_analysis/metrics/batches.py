"""Read the ranges in which a serving engine says what each of its steps holds."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.paged_attention import Lengths
from kernelscope_analysis.profile import ABSENT, Ints, Profile, RangeKind, Ranges

_N = r"\d{1,9}(?!\d)"
# The first form that a trace has counts, so the more telling come first.
_FORMS = [
    re.compile(pattern)
    for pattern in (
        rf"execute_(\d+_)?context_(?P<prompts>{_N})\((sq)?(?P<prompt_tokens>{_N})[^)]*\)"
        rf"_generation_(?P<decodes>{_N})\((sq)?(?P<decode_tokens>{_N})",
        # Older releases of vLLM count a prompt's later chunks with the decodes, so the tokens are unknown.
        rf"execute_(?P<uncounted>new)_(?P<prompts>{_N})_cached_(?P<decodes>{_N})",
        # A draft model's ranges are part of the step that verifies them.
        rf"step\[(EXTEND bs=(?P<prompts>{_N})( toks=(?P<prompt_tokens>{_N}))?|MIXED bs=(?P<mixed>{_N})|IDLE"
        rf"|(DECODE|(TARGET_)?(?P<verifies>VERIFY)) bs=(?P<decodes>{_N}))",
        rf"\[Executor\] _forward_step[ \d]*: (?P<prompts>{_N}) ctx reqs, ((?P<prompt_tokens>{_N}) ctx tokens, )?"
        rf"(?P<decodes>{_N}) gen reqs",
    )
]
_SUM = re.compile(r"(?<![a-z])(sqsq|sqsk|sq|sk)=?(\d{1,18})")


class Batch(NamedTuple):
    """This is what one step holds. A count that its range does not give is ABSENT."""

    requests: int = ABSENT
    decodes: int = ABSENT  # the requests that are past their prompts
    tokens: int = ABSENT
    lengths: Lengths | None = None
    is_speculative: bool = False


def step_ranges(profile: Profile) -> Ranges:
    """Return the engine's range of each step, in order."""
    ranges = profile.ranges.take(profile.ranges.kind == RangeKind.ANNOTATION)
    for form in _FORMS:
        if len(marks := ranges.take(where_text(profile.strings, ranges.name, form.match))):
            break
    return marks.take(np.unique(marks.start_ns, return_index=True)[1])


def step_names(profile: Profile, issued_ns: Ints) -> Ints:
    """Return the name of the engine's step range that each launch was made in, or ABSENT."""
    ranges = step_ranges(profile)
    latest = np.searchsorted(ranges.start_ns, issued_ns, side="right") - 1
    return np.where(issued_ns < np.append(ranges.end_ns, 0)[latest], np.append(ranges.name, ABSENT)[latest], ABSENT)


@lru_cache(maxsize=1 << 12)
def batch_of(name: str) -> Batch:
    found = next(filter(None, (form.match(name) for form in _FORMS)), None)
    if not found:
        return Batch()
    said = {field: text for field, text in found.groupdict().items() if text}
    counts = {field: int(text) for field, text in said.items() if text.isdigit()}
    prompts, decodes = counts.get("prompts", 0), counts.get("decodes", 0)
    decode_tokens = counts.get("decode_tokens", decodes)
    is_counted = ("prompt_tokens" in said or not prompts) and said.keys().isdisjoint(("uncounted", "mixed", "verifies"))
    sums = dict.fromkeys(Lengths._fields, 0)
    for field, number in _SUM.findall(name):
        sums[field] += int(number)
    tokens = counts.get("prompt_tokens", 0) + decode_tokens if is_counted else sums["sq"] or ABSENT
    lengths = Lengths(**(sums | {"sq": sums["sq"] or max(tokens, 0)}))
    return Batch(
        requests=counts.get("mixed", prompts + decodes),
        decodes=ABSENT if "mixed" in said else decodes,
        tokens=tokens,
        lengths=lengths if all(lengths) and lengths.sqsq <= lengths.sqsk else None,
        is_speculative="verifies" in said or decode_tokens > decodes,
    )

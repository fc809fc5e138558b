"""Read the ranges in which an engine says what each step holds."""

import re
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import ABSENT, Ints, Profile, RangeKind

_N = r"\d{1,15}"
# The first form that a trace has counts, so the more telling come first.
_FORMS = [
    re.compile(pattern)
    for pattern in (
        # vLLM: requests, with their tokens or their sums of query and key lengths in brackets.
        rf"execute_(\d+_)?context_(?P<prompts>{_N})\((sq)?(?P<prompt_tokens>{_N})(sk(?P<prompt_keys>{_N}))?[^)]*\)"
        rf"_generation_(?P<decodes>{_N})\((sq)?(?P<decode_tokens>{_N})(sk(?P<decode_keys>{_N}))?",
        rf"execute_new_(?P<prompts>{_N})_cached_(?P<decodes>{_N})",
        # SGLang. A draft model's ranges are part of the step that verifies them.
        rf"step\[(EXTEND bs=(?P<prompts>{_N})( toks=(?P<prompt_tokens>{_N}))?|MIXED bs=(?P<mixed>{_N})|IDLE"
        rf"|(?P<mode>DECODE|(TARGET_)?VERIFY) bs=(?P<decodes>{_N}))(.*g_sk=(?P<decode_keys>{_N}))?",
        rf"\[Executor\] _forward_step[ \d]*: (?P<prompts>{_N}) ctx reqs, ((?P<prompt_tokens>{_N}) ctx tokens, )?"
        rf"(?P<decodes>{_N}) gen reqs",
    )
]


class Batch(NamedTuple):
    """This is what one step holds. A count that the range does not give is ABSENT."""

    requests: int = ABSENT
    decodes: int = ABSENT  # the requests that are past their prompts
    tokens: int = ABSENT
    kv_tokens: int = ABSENT  # in the KV cache, of all its requests
    is_speculative: bool = False


def read_ranges(profile: Profile) -> tuple[Ints, list[Batch]] | None:
    """Return when each step begins on the host, and what it holds."""
    ranges = profile.ranges.take(profile.ranges.kind == RangeKind.ANNOTATION)
    for form in _FORMS:
        if len(marks := ranges.take(where_text(profile.strings, ranges.name, form.match))):
            starts, first = np.unique(marks.start_ns, return_index=True)
            matches = (form.match(profile.strings[code]) for code in marks.name[first])
            return starts, [_batch(match.groupdict()) for match in matches if match]
    return None


def _batch(fields: dict[str, str | None]) -> Batch:
    counts = {name: int(text) for name, text in fields.items() if text and text.isdigit()}
    if "mixed" in counts:
        return Batch(counts["mixed"])
    prompts, decodes = counts.get("prompts", 0), counts.get("decodes", 0)
    verifies = "VERIFY" in (fields.get("mode") or "")
    decode_tokens = counts.get("decode_tokens", decodes)
    is_counted = ("prompt_tokens" in counts or not prompts) and not verifies
    return Batch(
        requests=prompts + decodes,
        decodes=decodes,
        tokens=counts.get("prompt_tokens", 0) + decode_tokens if is_counted else ABSENT,
        kv_tokens=counts.get("prompt_keys", 0) + counts.get("decode_keys", 0) or ABSENT,
        is_speculative=verifies or decode_tokens > decodes,
    )

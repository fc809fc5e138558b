"""Tell a trace of graph captures from the run that replays those graphs. It is no rank, and adds nothing to totals."""

import re
from collections.abc import Sequence

from kernelscope_analysis.calls import CAPTURE, GRAPH_LAUNCH
from kernelscope_analysis.profile import Profile, factorize


def attach_captures(profiles: Sequence[Profile]) -> list[Profile]:
    """Return the other profiles, each of which is given the capture traces of its rank, or else of the lowest."""
    if len(profiles) < 2 or not (capturing := [each for each in profiles if _calls(each, CAPTURE)]):
        return list(profiles)
    replaying = [each for each in profiles if _calls(each, GRAPH_LAUNCH)]
    # A trace that captures and replays is a run by itself, unless another only replays.
    runs = [each for each in replaying if not _is_among(each, capturing)] or replaying
    runs = runs or [each for each in profiles if len(each.gpu) and not _is_among(each, capturing)]
    captures = [each for each in capturing if runs and not any(_overlap(each, run) for run in runs)]
    others = [each for each in profiles if not _is_among(each, captures)]
    lowest = min((each.rank or 0 for each in captures), default=0)
    for profile in others:
        rank = profile.rank or 0 if any((each.rank or 0) == (profile.rank or 0) for each in captures) else lowest
        profile.captures = [each for each in captures if (each.rank or 0) == rank]
    return others


def _calls(profile: Profile, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(profile.strings[code]) for code in factorize(profile.calls.name)[0])


def _is_among(profile: Profile, profiles: Sequence[Profile]) -> bool:
    return any(profile is other for other in profiles)


def _overlap(one: Profile, other: Profile) -> bool:
    ends = [each.origin_ns + int(each.calls.end_ns.max(initial=0)) for each in (one, other)]
    return max(one.origin_ns, other.origin_ns) <= min(ends)

"""Match each collective across its process group and each send with its receive, and put the ranks on one clock."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.metrics.communication import SYNCHRONISING, Communication
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask

CLOCK_TOLERANCE_NS = 200_000  # drift between machines, at 20 ppm over ten seconds
MIN_PLAUSIBLE_SHARE = 0.8  # of a pair's matches, that must fit one offset between their clocks
_TIME_BITS = 40  # of a key that sorts by match and time: 18 minutes


class Member(NamedTuple):
    rank: int
    origin_ns: int  # from the earliest rank's, on the recorded clocks
    calls: Communication
    step: Ints  # of each call
    is_launched: Mask  # False for a call that was launched before the recording began


@dataclass
class Matches:
    """Each array has an entry for each rank's part in a match, in order of match and start."""

    number: Ints  # of the match
    member: Ints  # the rank's index in the run
    call: Ints  # in that rank's Communication
    start_ns: Ints  # on the common clock
    duration_ns: Ints
    synchronises: Mask

    def __len__(self) -> int:
        return len(self.number)

    def take(self, chosen: Mask) -> "Matches":
        """Return the chosen parts, without those that are then alone in their match."""
        chosen = chosen & (np.bincount(self.number, chosen)[self.number] > 1)
        return Matches(*(column[chosen] for column in vars(self).values()))

    def awaited(self) -> tuple[Ints, Ints]:
        """Return the slice of parts that each one waits for.

        That is its whole match, but a small send or a broadcast can end before a later member begins.
        """
        first, last = (np.searchsorted(self.number, self.number, side) for side in ("left", "right"))
        since = self.start_ns - self.start_ns[first]
        starts, ends = (
            (self.number << _TIME_BITS) + each.clip(max=2**_TIME_BITS - 1) for each in (since, since + self.duration_ns)
        )
        return first, np.where(self.synchronises, last, np.searchsorted(starts, ends, side="right"))

    def waiting_ns(self) -> Floats:
        """Return how long each part waits. A collective that synchronises ends everywhere at once, so its shortest
        part came last, whatever the clocks say."""
        first, last = self.awaited()
        shortest = self.duration_ns.copy()
        np.minimum.at(shortest, first, self.duration_ns)
        by_clock = self.start_ns[last - 1] - self.start_ns
        return np.where(self.synchronises, self.duration_ns - shortest[first], by_clock).astype(float)


class _Part(NamedTuple):
    """These are one rank's calls in one process group, or to or from one peer."""

    member: int
    calls: Ints


class _Link(NamedTuple):
    """To be on the first rank's clock, the second one's times need an offset between `low` and `high`."""

    low: float
    high: float
    steps: int  # likewise, what its step numbers need


def match(members: Sequence[Member], world_size: int) -> tuple[Matches, Ints, Ints]:
    """Return the matches, and what puts each rank's times on the common clock, and its steps in the common count."""
    found, links, count = list[tuple[Ints, Ints, Ints]](), dict[tuple[int, int], _Link](), 0
    for parts, is_message in _channels(members, world_size):
        first = parts[0]
        numbered = [(first, np.arange(len(first.calls)))]
        for part in parts[1:]:
            if (shift := _shift(members, first, part, is_message)) is not None:
                numbered.append((part, np.arange(len(part.calls)) + shift))
                _tighten(links, members, *_overlap(first, part, shift), is_message)
        count -= min(int(numbers[0]) for _, numbers in numbered)
        found += [(numbers + count, np.full(len(numbers), part.member), part.calls) for part, numbers in numbered]
        count += max(int(numbers[-1]) for _, numbers in numbered) + 1
    clock_ns, first_step = _offsets(len(members), links)
    clock_ns += [each.origin_ns for each in members]

    number, member, call = np.concatenate([np.zeros((3, 0), np.int64), *map(np.stack, found)], axis=1)
    at = np.cumsum([0, *(len(each.calls) for each in members)])[member] + call
    start = np.concatenate([each.calls.start_ns for each in members])[at] + clock_ns[member]
    duration = np.concatenate([each.calls.duration_ns for each in members])[at]
    synchronises = np.concatenate([each.calls.named(*SYNCHRONISING, "other") for each in members])[at]
    order = np.lexsort((start, number))
    matches = Matches(*(column[order] for column in (number, member, call, start, duration, synchronises)))
    return matches.take(np.ones(len(matches), bool)), clock_ns, first_step


def _channels(members: Sequence[Member], world_size: int) -> Iterator[tuple[list[_Part], bool]]:
    """Yield the calls that ranks make in the same order, and whether they are messages. A sender comes first."""
    collectives, messages = defaultdict[Hashable, list[_Part]](list), defaultdict[Hashable, list[_Part]](list)
    for index, (rank, _, calls, _, is_launched) in enumerate(members):
        is_named = np.array([bool(group.name) for group in calls.groups], bool)[calls.group]
        # Without its name, a group's members are unknown unless it is the whole job.
        usable = is_launched & ~calls.is_point_to_point & (is_named | np.isin(calls.group_size, (ABSENT, world_size)))
        operation = np.where(is_named, ABSENT, np.unique(calls.names, return_inverse=True)[1])
        for same in groups(np.flatnonzero(usable), calls.group, operation):
            name = "" if is_named[same[0]] else str(calls.names[same[0]])
            collectives[calls.groups[calls.group[same[0]]][:2], name].append(_Part(index, same))
        call, is_send, peer = calls.messages
        for same in groups(np.arange(len(call)), calls.group[call], is_send.astype(int), peer):
            group, other, sends = calls.groups[calls.group[call[same[0]]]].name, int(peer[same[0]]), is_send[same[0]]
            pair = messages[group, *((rank, other) if sends else (other, rank))]
            pair.insert(0 if sends else 1, _Part(index, call[same]))
    yield from ((parts, False) for parts in collectives.values() if len(parts) > 1)
    yield from ((parts, True) for parts in messages.values() if len(parts) == 2)


def _shift(members: Sequence[Member], first: _Part, other: _Part, is_message: bool) -> int | None:
    """Return which call of the first rank matches the other's call 0. Recordings may begin at different steps."""
    one, two = members[first.member], members[other.member]
    sequences = one.calls.sequence[first.calls], two.calls.sequence[other.calls]
    if not is_message and all(each[0] != ABSENT and (np.diff(each) == 1).all() for each in sequences):
        shift = int(sequences[1][0] - sequences[0][0])
        return shift if -len(other.calls) < shift < len(first.calls) else None

    ends, other_ends = one.calls.end_ns[first.calls] + one.origin_ns, two.calls.end_ns[other.calls] + two.origin_ns
    nearest = np.rint(np.interp(other_ends, np.maximum.accumulate(ends), np.arange(len(ends)), np.nan, np.nan))
    by_time = (nearest - np.arange(len(nearest)))[~np.isnan(nearest)]
    plausible = []
    for shift in dict.fromkeys([0, int(np.median(by_time)) if len(by_time) else 0, len(ends) - len(other_ends)]):
        a, b = _overlap(first, other, shift)
        if 2 * len(a.calls) < min(len(ends), len(other_ends)) or not (is_message or _are_alike(members, a, b)):
            continue
        low, high = _bounds(members, a, b, is_message)
        if _share_fitting(low, high, 0) >= MIN_PLAUSIBLE_SHARE:
            return shift
        middle = float(np.median(low if is_message else (low + high)[np.isfinite(low)] / 2))
        # One machine's clock may be off. A named group needs no proof of its members.
        is_named = one.calls.groups[one.calls.group[a.calls[0]]].name
        if is_message or is_named or _share_fitting(low, high, middle) >= MIN_PLAUSIBLE_SHARE:
            plausible.append((bool(shift) or len(ends) != len(other_ends), abs(middle), shift))
    return min(plausible)[-1] if plausible else None


def _overlap(first: _Part, other: _Part, shift: int) -> tuple[_Part, _Part]:
    shared = np.arange(max(shift, 0), min(len(first.calls), len(other.calls) + shift))
    return _Part(first.member, first.calls[shared]), _Part(other.member, other.calls[shared - shift])


def _are_alike(members: Sequence[Member], a: _Part, b: _Part) -> bool:
    one, two = members[a.member].calls, members[b.member].calls
    # Only these two must have the same size everywhere.
    has_one_size = one.named("all_reduce", "broadcast")[a.calls]
    sizes = one.bytes[a.calls][has_one_size], two.bytes[b.calls][has_one_size]
    are_equal = (sizes[0] == sizes[1]) | (np.minimum(*sizes) == ABSENT)
    return bool((one.names[a.calls] == two.names[b.calls]).all() and are_equal.all())


def _bounds(members: Sequence[Member], a: _Part, b: _Part, is_message: bool) -> tuple[Floats, Floats]:
    """Return the offsets between the two clocks that each match allows: no data arrives before it is sent."""
    one, two = members[a.member], members[b.member]
    apart = one.origin_ns - two.origin_ns
    low = one.calls.start_ns[a.calls] - two.calls.end_ns[b.calls] + apart
    high = one.calls.end_ns[a.calls] - two.calls.start_ns[b.calls] + apart
    synchronises = one.calls.named(*SYNCHRONISING, "other")[a.calls]
    return np.where(synchronises | is_message, low, -np.inf), np.where(synchronises, high, np.inf)


def _share_fitting(low: Floats, high: Floats, offset_ns: float) -> float:
    """Return the share of the matches that allow this offset, among those that bound it at all."""
    fits = (low - CLOCK_TOLERANCE_NS <= offset_ns) & (offset_ns <= high + CLOCK_TOLERANCE_NS)
    return float(fits[np.isfinite(low)].mean()) if np.isfinite(low).any() else 1.0


def _tighten(
    links: dict[tuple[int, int], _Link], members: Sequence[Member], a: _Part, b: _Part, is_message: bool
) -> None:
    lows, highs = _bounds(members, a, b, is_message)
    steps = round(np.median(members[a.member].step[a.calls] - members[b.member].step[b.calls]))
    pair, link = (a.member, b.member), _Link(lows.max(), highs.min(), steps)
    if a.member > b.member:
        pair, link = (b.member, a.member), _Link(-link.high, -link.low, -steps)
    known = links.get(pair, link)
    links[pair] = _Link(max(known.low, link.low), min(known.high, link.high), known.steps)


def _offsets(count: int, links: dict[tuple[int, int], _Link]) -> tuple[Ints, Ints]:
    """Move each clock as little as its matches demand, trusting the tightest bounds first."""
    offsets, joined = np.zeros((2, count), np.int64), np.arange(count)
    for (one, other), (low, high, steps) in sorted(links.items(), key=lambda each: each[1].high - each[1].low):
        if joined[one] != joined[other]:
            wanted = round(np.clip(0, low, high) if low <= high else (low + high) / 2), steps
            moved = joined == joined[other]
            offsets[:, moved] += (offsets[:, one] + wanted - offsets[:, other])[:, None]
            joined[moved] = joined[one]
    return offsets[0], offsets[1] - offsets[1].min()

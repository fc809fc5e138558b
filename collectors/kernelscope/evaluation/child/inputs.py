"""Where a call's inputs lie: in one buffer that is reused, so that new values come at an address seen before."""

import secrets
from collections.abc import Sequence

import torch

from kernelscope.evaluation.child.arguments import Layout
from kernelscope.evaluation.child.tensors import chunks, from_bytes
from kernelscope.harness.child.pytorch import span_of

GUARD_BYTES = 1 << 16
MAX_APART_BYTES = 64 << 20  # a call on more is seldom bound by the host, and a second copy would cost memory
POISON = 0xFF  # NaN in every float type
POISONED_WORDS = 64  # so few leave the cache cold


def bytes_needed(layouts: Sequence[Layout]) -> int:
    return GUARD_BYTES + _shift(layouts) + sum(map(_room_for, layouts))


def lie_apart(layouts: Sequence[Layout]) -> bool:
    """Returns whether the two addresses are so far apart that new inputs leave the last ones whole."""
    return sum(map(_room_for, layouts)) <= MAX_APART_BYTES


def gate_of(memory: torch.Tensor) -> torch.Tensor:
    """Returns the word that a queued call can wait on. It lies before the first input's guard band."""
    return memory[:4].view(torch.int32)


class GuardedInputs:
    """Each input lies between two bands of NaN, at one of two addresses."""

    def __init__(self, memory: torch.Tensor, layouts: Sequence[Layout], shifted: bool) -> None:
        self._memory, self._layouts, self._places = memory, layouts, list[slice]()
        start = 2 * GUARD_BYTES + shifted * _shift(layouts)
        for layout in layouts:
            self._places.append(slice(start, start + layout.size))
            start += _room_for(layout)

    def tensors(self) -> list[torch.Tensor]:
        storage = self._memory.untyped_storage()
        return [layout.over(storage[place]) for layout, place in zip(self._layouts, self._places, strict=True)]

    def fill(self, originals: Sequence[torch.Tensor]) -> None:
        for place, original in zip(self._places, originals, strict=True):
            self._bands(place).fill_(POISON)
            self._memory[place].copy_(span_of(original))

    def overrun(self) -> list[int]:
        """Returns the numbers of the inputs whose bands were written to, counting from 1."""
        return [number for number, place in enumerate(self._places, 1) if int(self._bands(place).min()) != POISON]

    def changed(self, originals: Sequence[torch.Tensor]) -> dict[int, int]:
        """Counts the words that differ, for each input that has any, by its number."""
        pairs = zip(self._places, originals, strict=True)
        counts = [_count_different(self._memory[place], span_of(original)) for place, original in pairs]
        return {number: count for number, count in enumerate(counts, 1) if count}

    def samples(self) -> list["Sample"]:
        return [Sample(self._memory[place]) for place in self._places]

    def _bands(self, place: slice) -> torch.Tensor:
        return self._memory.as_strided(
            (2, GUARD_BYTES), (place.stop - place.start + GUARD_BYTES, 1), place.start - GUARD_BYTES
        )


class Sample:
    """A few words of an input are wrong until the clock starts, so that a kernel which starts early is wrong."""

    def __init__(self, body: torch.Tensor) -> None:
        words = body[: len(body) // 8 * 8].view(torch.int64) if len(body) >= 8 else body
        stride = len(words) // POISONED_WORDS + 1
        self._words = words[secrets.randbelow(stride) :: stride]
        # Random bits make huge values of both signs, which even a maximum notices.
        noise = from_bytes(bytearray(secrets.token_bytes(8 * POISONED_WORDS))).view(words.dtype)
        self._noise = noise[: len(self._words)].to(words.device)

    def flip(self) -> None:
        """Poisons the words, or restores them."""
        self._words.bitwise_xor_(self._noise)


def _shift(layouts: Sequence[Layout]) -> int:
    return sum(map(_room_for, layouts)) if lie_apart(layouts) else GUARD_BYTES


def _room_for(layout: Layout) -> int:
    return (-(-layout.size // GUARD_BYTES) + 2) * GUARD_BYTES


def _count_different(now: torch.Tensor, then: torch.Tensor) -> int:
    if len(now) and len(now) % 8 == then.storage_offset() % 8 == 0:  # several times quicker
        now, then = now.view(torch.int64), then.view(torch.int64)
    return 0 if torch.equal(now, then) else int(sum(torch.count_nonzero(a != b) for a, b in chunks(now, then)))

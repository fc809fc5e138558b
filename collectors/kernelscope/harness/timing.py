"""Times processes in interleaved rounds, so that whatever slows the machine slows them all alike."""

import math
import random
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from kernelscope.harness.child_process import ChildProcess
from kernelscope.harness.process_tree import process_tree, send_signal
from kernelscope.harness.statistics import Estimate

Name = TypeVar("Name")
Child = TypeVar("Child", bound=ChildProcess)

_random = random.SystemRandom()


@dataclass(frozen=True, kw_only=True)
class StoppingRule:
    min_rounds: int  # which no slowness can reduce
    max_rounds: int
    seconds: float  # after the minimum, rounds go on for this long
    overtime: float = 1  # and up to this many times as long, while a speedup is imprecise
    precision: float = math.inf  # the widest confidence interval that is precise, as a share of its speedup
    check_every: int = 1  # rounds, since resampling takes time


def interleaved_rounds(
    names: Sequence[Name], rule: StoppingRule, speedups: Callable[[], Iterable[Estimate]] = tuple
) -> Iterator[list[Name]]:
    """Yields the names in a new random order for each round, which the caller times, until the rule says to stop.

    `speedups` gives the estimates from the rounds so far.
    """
    began = time.monotonic()
    for done in range(rule.max_rounds):
        spent = time.monotonic() - began
        may_stop = done >= rule.min_rounds and done % rule.check_every == 0 and spent > rule.seconds
        if may_stop and (
            spent > rule.overtime * rule.seconds
            or all(high - low < rule.precision * value for value, low, high in speedups())
        ):
            return
        yield _random.sample(names, len(names))


class TimingLock:
    """Suspends all of its children but those being timed. Threads that share one compile at once, and time in turn."""

    def __init__(self) -> None:
        self._children: list[ChildProcess] = []
        self._lock = threading.RLock()  # a child that dies while it is timed is started again

    def start(self, make: Callable[[], Child]) -> Child:
        with self._lock:
            self._children.append(child := make())
        return child

    def close(self, child: ChildProcess) -> None:
        with self._lock:
            self._children.remove(child)
            child.close()

    @contextmanager
    def exclusive(self, *timed: ChildProcess) -> Iterator[None]:
        with self._lock:
            others = [child for child in self._children if child not in timed]
            tree = process_tree(*(child.process.root for child in others))
            try:
                for child in others:
                    child.is_suspended = True
                send_signal(tree, signal.SIGSTOP)
                yield
            finally:
                send_signal(tree, signal.SIGCONT)
                for child in others:
                    child.is_suspended = False

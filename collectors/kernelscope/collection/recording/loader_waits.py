"""How long the timed steps wait for a DataLoader.

A trace cannot tell. It has few batches, and slows the code that prepares them. Workers fill their queue while the
profiler starts, and they deliver in bursts.
"""

import statistics
import threading
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Fetch(NamedTuple):
    step: int
    ms: float
    recurs: bool  # it is a wait for workers within an epoch, where they need not start or stop


class LoaderWaits:
    def __init__(self) -> None:
        self._fetches, self._step, self._is_fetching = list[Fetch](), 0, False
        self.workers: int | None = None  # the most that one of the loop's loaders has

    @contextmanager
    def measuring(self) -> Iterator[None]:
        from torch.utils.data import dataloader

        with (
            self._timing(dataloader._SingleProcessDataLoaderIter),
            self._timing(dataloader._MultiProcessingDataLoaderIter),
        ):
            yield

    @contextmanager
    def _timing(self, loader_type: Any) -> Iterator[None]:
        original, thread = loader_type._next_data, threading.get_ident()

        def next_data(loader: Any) -> Any:
            # A background thread delays nothing, and a loader that another one calls is part of that one's wait.
            if threading.get_ident() != thread or self._is_fetching:
                return original(loader)
            began, recurs, self._is_fetching = time.perf_counter(), False, True
            try:
                batch = original(loader)
                recurs = loader._num_workers > 0 and loader._num_yielded > 0
                return batch
            finally:
                self._fetches.append(Fetch(self._step, (time.perf_counter() - began) * 1000, recurs))
                self._is_fetching, self.workers = False, max(self.workers or 0, loader._num_workers)

        loader_type._next_data = next_data
        try:
            yield
        finally:
            loader_type._next_data = original

    def lap(self) -> None:
        self._step += 1

    def recurring_ms(self) -> dict[int, float]:
        """Returns each step's wait for workers, which comes again with each burst however rare it looks."""
        waits: dict[int, float] = {}
        for fetch in self._fetches:
            waits[fetch.step] = waits.get(fetch.step, 0) + fetch.ms * fetch.recurs
        return waits

    def per_batch_ms(self, steps: Container[int]) -> float | None:
        waits = [fetch.ms for fetch in self._fetches if fetch.step in steps]
        return statistics.fmean(waits) if waits else None

"""How long the timed steps wait for a DataLoader's workers.

A trace cannot tell: the workers fill their queue while the profiler starts, and they deliver in bursts.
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
    is_within_epoch: bool  # else the workers may have had to start or stop


class LoaderWaits:
    def __init__(self) -> None:
        self._fetches, self._step = list[Fetch](), 0
        self.workers: int | None = None  # of the loader that last gave the loop a batch

    @contextmanager
    def measuring(self) -> Iterator[None]:
        from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter as loader_type

        original, thread = loader_type._next_data, threading.get_ident()

        def next_data(loader: Any) -> Any:
            began, is_within_epoch = time.perf_counter(), False
            try:
                batch = original(loader)
                is_within_epoch = loader._num_yielded > 0
                return batch
            finally:
                if threading.get_ident() == thread:  # a background thread delays nothing
                    self._fetches.append(Fetch(self._step, (time.perf_counter() - began) * 1000, is_within_epoch))
                    self.workers = loader._num_workers

        setattr(loader_type, "_next_data", next_data)  # noqa: B010
        try:
            yield
        finally:
            setattr(loader_type, "_next_data", original)  # noqa: B010

    def lap(self) -> None:
        self._step += 1

    def recurring_ms(self) -> dict[int, float]:
        """Returns each step's wait within an epoch, which comes again with each burst however rare it looks."""
        waits: dict[int, float] = {}
        for fetch in self._fetches:
            waits[fetch.step] = waits.get(fetch.step, 0) + fetch.ms * fetch.is_within_epoch
        return waits

    def per_batch_ms(self, steps: Container[int]) -> float | None:
        waits = [fetch.ms for fetch in self._fetches if fetch.step in steps]
        return statistics.fmean(waits) if waits else None

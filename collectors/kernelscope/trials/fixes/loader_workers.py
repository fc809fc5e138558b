"""Prepares batches in worker processes, ahead of the steps that need them."""

import os
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from kernelscope.trials.fixes import NotApplicable

MAX_WORKERS = 8  # each holds a copy of the dataset's objects


def for_loader(loader: DataLoader, fixes: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(loader.dataset, IterableDataset):
        raise NotApplicable("Each worker would repeat an iterable dataset's items, unless the dataset shares them out.")
    cores = len(os.sched_getaffinity(0))
    if loader.num_workers >= (workers := min(cores, MAX_WORKERS)):
        raise NotApplicable(f"The DataLoader has {loader.num_workers} workers already, on {cores} cores.")
    return {"num_workers": workers, "persistent_workers": True}

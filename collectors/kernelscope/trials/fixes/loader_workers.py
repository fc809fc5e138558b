"""Prepares batches in worker processes, ahead of the steps that need them."""

import os
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from kernelscope.trials.fixes import NotApplicable

USUAL_WORKERS = 8  # where there are as many cores; each holds a copy of the dataset's objects


def for_loader(loader: DataLoader, min_workers: int) -> dict[str, Any]:
    if isinstance(loader.dataset, IterableDataset):
        raise NotApplicable("Each worker would repeat an iterable dataset's items, unless the dataset shares them out.")
    cores = len(os.sched_getaffinity(0))
    if loader.num_workers >= (workers := max(min(cores, USUAL_WORKERS), min_workers)):
        raise NotApplicable(f"The DataLoader has {loader.num_workers} workers already, on {cores} cores.")
    # A worker's batch is in shared memory that the loop has never touched, which is slow to upload.
    pinning = {"pin_memory": True} if torch.cuda.is_initialized() and not loader.pin_memory else {}
    return {"num_workers": workers, "persistent_workers": True, **pinning}

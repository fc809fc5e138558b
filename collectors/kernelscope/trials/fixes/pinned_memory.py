"""Pins a loader's batches, or, where it lies, the host memory that a task's model uploads in every step."""

from typing import Any

import torch

from kernelscope.trials.fixes import NotApplicable, helper
from kernelscope.trials.fixes.step import Step, tensors_in

MIN_BYTES = 64 << 10  # the driver sends less than this along with the command
PINNED: list[torch.UntypedStorage] = []  # never freed: the GPU would go on reading the old pages at that address


class Uploads(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[int, torch.UntypedStorage] = {}  # held, so that no address is used twice

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_cuda:
            for source in tensors_in(args):
                is_bulk = source.is_cpu and source.layout == torch.strided and source.nbytes > MIN_BYTES
                if is_bulk and not source.is_pinned():
                    self.sources[source.untyped_storage().data_ptr()] = source.untyped_storage()
        return result


def for_loader(loader: torch.utils.data.DataLoader, min_workers: int) -> dict[str, Any]:
    if loader.pin_memory:
        raise NotApplicable("The DataLoader pins its batches already.")
    # A loader with workers pins on one thread of its own. Without, each copy waits for a thread on every core.
    if not loader.num_workers:
        raise NotApplicable(
            "The DataLoader has no workers, so pinning would stall the loop whenever any core is busy. "
            "The fix `loader_workers` adds both."
        )
    return {"pin_memory": True}


def for_task(step: Step, inputs: list[Any]) -> list[str]:
    return [helper(__name__, "pin_uploads"), "pin_uploads(model, inputs)"]


def pin_uploads(model: torch.nn.Module, inputs: list[Any]) -> None:
    first, second = Uploads(), Uploads()
    for uploads in (first, second):
        with torch.no_grad(), uploads:
            model(*inputs)
    lasting = [storage for address, storage in first.sources.items() if address in second.sources]
    if PINNED and not lasting:
        return  # a copy of the model, which shares what was pinned for the first
    if not first.sources:
        raise NotApplicable("The model uploads nothing from pageable memory. Its inputs start on the GPU.")
    if not lasting:
        raise NotApplicable("What the model uploads is made anew in each step, so pinning it needs an edit.")
    PINNED.extend(lasting)
    for storage in lasting:
        torch.cuda.check_error(torch.cuda.cudart().cudaHostRegister(storage.data_ptr(), storage.nbytes(), 0))

"""What NVIDIA's driver offers and PyTorch does not. Each function reports where the driver lacks it, as on AMD."""

import ctypes
import weakref
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import torch

# From cuda.h.
OUT_OF_MEMORY = 2
PINNED, FILE_DESCRIPTOR, ON_DEVICE, READ_WRITE, WAIT_EQUAL = 1, 1, 1, 3, 1
PAGE_BYTES = 2 << 20  # shared memory comes in whole pages of the GPU's


def unpin_l2() -> None:
    """Releases persisting L2 lines, which would outlast a flush."""
    _call("cuCtxResetPersistingL2Cache")


def record_every_stream(event: Any) -> bool:
    """Records an event, which must have been recorded before, on all streams. It needs CUDA 12.5."""
    context = c_void_p()
    return _call("cuCtxGetCurrent", byref(context)) and _call("cuCtxRecordEvent", context, c_void_p(event.cuda_event))


def wait_for_value(stream: Any, word: torch.Tensor, value: int) -> bool:
    """Holds the stream's later work back until the word has this value, without using a multiprocessor."""
    return _call("cuStreamWaitValue32_v2", c_void_p(stream.cuda_stream), c_uint64(word.data_ptr()), value, WAIT_EQUAL)


def allocate_shared(size: int) -> tuple[torch.Tensor, int] | None:
    """Returns GPU memory and a file descriptor for it. Unlike an IPC handle, that works between sandboxes."""
    handle, descriptor = c_uint64(), c_int()
    properties = (c_int * 8)(PINNED, FILE_DESCRIPTOR, ON_DEVICE, 0)  # a CUmemAllocationProp
    if not _call("cuMemCreate", byref(handle), c_size_t(size), properties, c_uint64(0)):
        return None
    is_exported = _call("cuMemExportToShareableHandle", byref(descriptor), handle, FILE_DESCRIPTOR, c_uint64(0))
    memory = _mapped(handle, size)
    return (memory, descriptor.value) if is_exported else None


def map_shared(descriptor: int, size: int) -> torch.Tensor:
    handle = c_uint64()
    _require("cuMemImportFromShareableHandle", byref(handle), c_void_p(descriptor), FILE_DESCRIPTOR)
    return _mapped(handle, size)


class _Mapping:
    """PyTorch keeps this object for as long as a tensor uses its memory."""

    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 2}
        weakref.finalize(self, _unmap, c_uint64(address), c_size_t(size)).atexit = False


def _mapped(handle: c_uint64, size: int) -> torch.Tensor:
    address, length, zero = c_uint64(), c_size_t(size), c_uint64(0)
    try:
        _require("cuMemAddressReserve", byref(address), length, zero, zero, zero)
        _require("cuMemMap", address, length, zero, handle, zero)
    finally:
        _call("cuMemRelease", handle)  # the mapping keeps the memory
    mapping = _Mapping(address.value, size)
    _require("cuMemSetAccess", address, length, (c_int * 3)(ON_DEVICE, 0, READ_WRITE), c_size_t(1))
    return torch.as_tensor(mapping, device="cuda")


def _unmap(address: c_uint64, size: c_size_t) -> None:
    _call("cuCtxSynchronize")
    _call("cuMemUnmap", address, size)
    _call("cuMemAddressFree", address, size)


def _require(function: str, *arguments: Any) -> None:
    if not _call(function, *arguments):
        raise RuntimeError(f"The driver's {function} failed.")


def _call(function: str, *arguments: Any) -> bool:
    if not hasattr(_library(), function):
        return False
    if (status := getattr(_library(), function)(*arguments)) == OUT_OF_MEMORY:
        raise RuntimeError(f"CUDA error: out of memory, in {function}.")
    return bool(status == 0)


@cache
def _library() -> Any:
    with suppress(OSError):
        return None if torch.version.hip else ctypes.CDLL("libcuda.so.1")

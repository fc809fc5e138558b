"""Memory that the reference's process and the submission's both map, so that no tensor passes through the judge."""

import errno
import fcntl
import io
import mmap
import os
import sys
import tempfile

import torch

from kernelscope.evaluation.child import driver
from kernelscope.harness.task import TaskError


class SharedBuffer:
    """`bytes` lies on the device. Unless a GPU shares it, it is this process's own copy of shared host memory.

    That is so on the CPU too, where a call is faster on inputs that its own threads have just written.
    """

    def __init__(self, shared: torch.Tensor, device: str) -> None:
        self._shared = shared
        self.bytes = shared if shared.is_cuda else torch.empty_like(shared, device=device)

    @property
    def is_on_gpu(self) -> bool:
        return self._shared.is_cuda

    def publish(self) -> None:
        """Makes this side's writes visible to the other, once the device is idle."""
        if self.bytes is not self._shared:
            self._shared.copy_(self.bytes)

    def refresh(self) -> None:
        if self.bytes is not self._shared:
            self.bytes.copy_(self._shared)


def create(size: int, device: str) -> tuple[SharedBuffer, io.FileIO]:
    """Returns a buffer of at least that size, and the file through which another process maps it."""
    if device == "cuda" and (allocated := driver.allocate_shared(_rounded_up(size, driver.PAGE_BYTES))):
        return SharedBuffer(allocated[0], device), io.FileIO(allocated[1])
    file = _host_file(size := _rounded_up(size, mmap.PAGESIZE))
    return SharedBuffer(_map_host_file(file, size), device), file


def attach(file: io.FileIO, size: int, is_on_gpu: bool, device: str) -> SharedBuffer:
    with file:
        return SharedBuffer(driver.map_shared(file.fileno(), size) if is_on_gpu else _map_host_file(file, size), device)


def _rounded_up(size: int, page: int) -> int:
    return (size // page + 1) * page


def _host_file(size: int) -> io.FileIO:
    if sys.platform == "linux":
        file = io.FileIO(os.memfd_create("kernelscope", os.MFD_ALLOW_SEALING), "r+")
    else:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    try:
        file.truncate(size)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        raise TaskError(
            f"Its tensors take {size / 1e9:,.3g} GB of host memory, which is over the disk limit."
        ) from None
    if sys.platform == "linux":  # else the submission could shrink it, and so crash the reference
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return file


def _map_host_file(file: io.FileIO, size: int) -> torch.Tensor:
    return torch.from_file(f"/dev/fd/{file.fileno()}", shared=True, size=size, dtype=torch.uint8, device="cpu")

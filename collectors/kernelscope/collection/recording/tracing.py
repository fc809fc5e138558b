"""PyTorch's profiler, for a few steps."""

import gc
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kernelscope.collection.recording import cupti
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.messages import CannotRecord

# `kernelscope record` sets these two. The other signs are set by the tools themselves.
COLLECTING_FOLDER, OUTER_PROFILER = "KERNELSCOPE_RECORD_TO", "KERNELSCOPE_PROFILER"
_SIGNS = (OUTER_PROFILER, "NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR", "ROCP_TOOL_LIBRARIES")


def outer_profiler() -> bool:
    return any(map(os.environ.get, _SIGNS))


def check_free() -> None:
    """Raises if another profiler runs: a process has one at a time, and a second would break the first."""
    import torch

    is_taken = torch.autograd._profiler_enabled()
    if not is_taken and "ProfilerStep" in torch.autograd.profiler.KinetoStepTracker._step_dict:
        # One that waits for its turn in a schedule shows nowhere else.
        is_taken = any(type(each) is torch.profiler.profile and each.step_rec_fn for each in gc.get_objects())
    if is_taken:
        raise CannotRecord("another PyTorch profiler is running. Use one at a time.")


@contextmanager
def _before(owner: type, method: str, action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` ahead of a method of PyTorch's, if this release has it."""
    original = vars(owner).get(method)

    def preceded(*arguments: Any) -> Any:
        action()
        return original and original(*arguments)

    with ExitStack() as undo:
        if original:
            setattr(owner, method, preceded)
            undo.callback(setattr, owner, method, original)
        yield


class Trace:
    is_attached = False  # an earlier trace left the GPU's tracer in this process

    def __init__(self, device: TorchDevice, settling: int, traced: int | None, stacks: bool) -> None:
        """Without a number of `traced` steps, it traces until it is exported, and marks no step."""
        profiler = device.torch.profiler
        self._device, self._settling, self._steps = device, settling, 0
        self._is_running = self._has_given_way = False
        self._running, self._scratch = ExitStack(), TemporaryDirectory(prefix="kernelscope-")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a schedule without warm-up
            self._profiler = profiler.profile(
                activities=[profiler.ProfilerActivity.CPU, *[profiler.ProfilerActivity.CUDA] * device.is_gpu],
                schedule=profiler.schedule(wait=0, warmup=settling, active=traced, repeat=1) if traced else None,
                record_shapes=True,
                profile_memory=device.is_gpu,
                with_stack=stacks,
            )

    def __enter__(self) -> "Trace":
        self._is_running = True
        Trace.is_attached = True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it keeps one cycle only
            self._running.enter_context(self._profiler)
        theirs = self._device.torch.autograd.profiler
        starts = {theirs.profile: "_prepare_trace", theirs.emit_nvtx: "__enter__", theirs.emit_itt: "__enter__"}
        for owner, method in starts.items():
            self._running.enter_context(_before(owner, method, self._give_way))
        return self

    def __exit__(self, *error: object) -> None:
        with self._scratch:
            self._stop()

    def step(self) -> None:
        self._check_kept()
        self._steps += 1
        if self._steps == self._settling:
            self._device.synchronize()  # so that the trace holds no kernel without its launch
        self._profiler.step()

    def export(self) -> Path:
        self._check_kept()
        self._device.synchronize()
        path = Path(self._scratch.name, "trace.json")
        self._stop(export_to=path)
        return path

    def _stop(self, export_to: Path | None = None) -> None:
        was_running, self._is_running = self._is_running, False
        gpu = self._device if self._device.is_gpu else TorchDevice(None)  # a trace of the CPU attaches CUPTI too
        detaches = was_running and cupti.can_detach(gpu)
        with cupti.detach_on_stop(gpu) if detaches else nullcontext():
            self._running.close()
            if export_to:  # newer releases ask CUPTI for names here, which could attach it again after the teardown
                self._profiler.export_chrome_trace(str(export_to))
        Trace.is_attached &= not detaches

    def _give_way(self) -> None:
        """Stops this trace before the program's own profiler ends it, since stopping it twice crashes the process."""
        self._has_given_way = True
        with suppress(Exception):
            self._stop()

    def _check_kept(self) -> None:
        if self._has_given_way:
            raise CannotRecord("the program started another PyTorch profiler. Use one at a time.")

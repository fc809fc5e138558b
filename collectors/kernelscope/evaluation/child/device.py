"""All that differs between the CPU and a GPU. `Cuda` also serves AMD GPUs, as `torch.cuda` does."""

import re
import sys
import warnings
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, NamedTuple

import torch

from kernelscope.collection.environment import cpu_name
from kernelscope.evaluation.child import driver
from kernelscope.gpus.memory import MAX_SHARE
from kernelscope.harness.child.pytorch import choose_device

# For kernels that no operator launched: those replayed from a CUDA graph, or called through a library's own API.
LIBRARY_KERNEL = re.compile(r"\b(at::native|at_cuda_detail|cublasLt|cudnn)::|^(nvjet|Cijk|sm\d+_xmma)_")
TRANSFER = re.compile(r"Mem(cpy|set)\b")
LEAD_CYCLES = 2_000_000  # 1 ms at 2 GHz, which is several times a launch from cold host caches


class Timed(NamedTuple):
    result: Any
    ns: float  # until the whole device was idle
    stream_ns: float  # until the caller's stream was


class Cpu:
    kind = "cpu"

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "name": f"CPU ({cpu_name()})"}

    def synchronize(self) -> None:
        pass

    def is_healthy(self) -> bool:
        """Returns False after an illegal access or a failed assertion on a GPU, which fails every later call."""
        try:
            self.synchronize()
        except RuntimeError:
            return False
        return True

    def has_room_for(self, size: int) -> bool:
        """Returns whether that many bytes would fit if no other program used the device."""
        return True

    def release_memory(self) -> None:
        pass

    def prepare(self) -> None:
        """Readies the device just before a call. On a GPU it flushes the L2 cache."""

    def keep_busy(self) -> None:
        """Lets the host run ahead, as it does behind earlier work in a real loop."""

    def wait_for_value(self, word: torch.Tensor, value: int) -> bool:
        """Holds later work back until the word has this value. Returns False where the device cannot."""
        return False

    def time(self, call: Callable[[], Any]) -> Timed:
        began = perf_counter_ns()
        result = call()
        ns = perf_counter_ns() - began
        return Timed(result, ns, ns)

    def own_work(self, call: Callable[[], Any]) -> dict[str, Any]:
        """Reports whether the call reaches a compiled extension other than PyTorch's and NumPy's."""
        packages = set()

        def watch(frame: Any, event: str, function: Any) -> None:
            if event == "c_call":
                packages.add(str(function.__module__ or "builtins").partition(".")[0])

        sys.setprofile(watch)
        try:
            call()
        finally:
            sys.setprofile(None)
        return {"ran": bool(packages - sys.stdlib_module_names - {"torch", "numpy"})}


class Cuda(Cpu):
    kind = "cuda"

    def __init__(self) -> None:
        self._properties = torch.cuda.get_device_properties(0)
        self._stream = torch.cuda.default_stream()
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(3)]
        # No replacement policy keeps a line while several times the cache is written. AMD's last level holds 256 MB.
        flush_bytes = max(4 * getattr(self._properties, "L2_cache_size", 0), (512 if torch.version.hip else 256) << 20)
        self._flush = torch.empty(flush_bytes, dtype=torch.uint8, device="cuda")
        self._all_done = torch.cuda.Event()
        self._all_done.record()

    def describe(self) -> dict[str, Any]:
        gpu = self._properties
        return {
            "kind": self.kind,
            "name": gpu.name,
            "architecture": gpu.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{gpu.major}{gpu.minor}",
            "processors": gpu.multi_processor_count,
            "memory_bytes": gpu.total_memory,
            "uuid": f"GPU-{str(getattr(gpu, 'uuid', '')).removeprefix('GPU-')}",
        }

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def has_room_for(self, size: int) -> bool:
        return bool(size <= MAX_SHARE * self._properties.total_memory)

    def release_memory(self) -> None:
        torch.cuda.empty_cache()

    def prepare(self) -> None:
        torch.cuda.set_stream(self._stream)
        torch.cuda.synchronize()
        driver.unpin_l2()
        self._flush.zero_()
        torch.cuda.synchronize()

    def keep_busy(self) -> None:
        torch.cuda._sleep(LEAD_CYCLES)

    def wait_for_value(self, word: torch.Tensor, value: int) -> bool:
        return driver.wait_for_value(self._stream, word, value)

    def time(self, call: Callable[[], Any]) -> Timed:
        began, returned, settled = self._events
        began.record(self._stream)
        result = call()
        returned.record(self._stream)
        if driver.record_every_stream(self._all_done):
            self._stream.wait_event(self._all_done)
        else:
            torch.cuda.synchronize()  # the host's wait blurs the time by some microseconds
        settled.record(self._stream)
        torch.cuda.synchronize()
        return Timed(result, began.elapsed_time(settled) * 1e6, began.elapsed_time(returned) * 1e6)

    def own_work(self, call: Callable[[], Any]) -> dict[str, Any]:
        """Reports the share of GPU time in kernels that neither a PyTorch operator nor a vendor library launched."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # `torch.profiler` would import the compiler, which takes seconds.
            with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True) as profile:
                call()
                torch.cuda.synchronize()
        events = profile.function_events
        borrowed = {kernel.name for event in events if event.name.startswith("aten::") for kernel in event.kernels}
        work = [
            (event.name, event.time_range.elapsed_us())
            for event in events
            if event.device_type == torch.autograd.DeviceType.CUDA and not getattr(event, "is_user_annotation", False)
        ]
        own = [us for name, us in work if not (name in borrowed or LIBRARY_KERNEL.search(name) or TRANSFER.match(name))]
        total = sum(us for _, us in work)
        return {"ran": bool(own), "share": sum(own) / total} if total else {}


def open_device(kind: str | None) -> Cpu:
    return Cuda() if choose_device(kind) == "cuda" else Cpu()

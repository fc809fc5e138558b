"""Names steps and modules, in PyTorch's trace and in NVTX (ROCTx on AMD)."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from kernelscope.collection.recording.device import TorchDevice


@contextmanager
def nvtx_range(device: TorchDevice, name: str) -> Iterator[None]:
    push, pop = _nvtx(device.is_gpu)
    push(name)
    try:
        yield
    finally:
        pop()


@cache
def _nvtx(on_gpu: bool) -> tuple[Any, Any]:
    with suppress(Exception):  # PyTorch may be built without it, and the package is optional
        if not on_gpu:
            import nvtx

            return nvtx.push_range, nvtx.pop_range
        from torch.cuda import nvtx as built_in

        built_in.range_push("kernelscope")
        built_in.range_pop()
        return built_in.range_push, built_in.range_pop
    return lambda name: None, lambda: None


def compilations() -> int:
    """Returns a count that rises whenever torch.compile compiles."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return sum(sum(counters.get(kind, {}).values()) for kind in ("frames", "stats"))


def can_mark_modules() -> bool:
    """Returns False once torch.compile is in use: it would compile the hooks, or the model again."""
    return not compilations()


@contextmanager
def marked_modules(device: TorchDevice, *, for_pytorch: bool) -> Iterator[None]:
    """Marks each module's forward pass. The hooks are global, so the model can still be copied or pickled."""
    torch = device.torch
    open_ranges: dict[int, list[tuple[int, ExitStack]]] = {}  # by thread

    def enter(module: object, inputs: object) -> None:
        if torch.compiler.is_compiling():
            return
        name, ranges = f"nn.Module: {type(module).__name__}", ExitStack()
        open_ranges.setdefault(threading.get_ident(), []).append((id(module), ranges))
        with suppress(Exception):
            ranges.enter_context(nvtx_range(device, name))
            if for_pytorch:
                ranges.enter_context(torch.profiler.record_function(name))

    def leave(module: object, inputs: object, output: object) -> None:
        if torch.compiler.is_compiling():
            return
        stack = open_ranges.get(threading.get_ident())
        if stack and stack[-1][0] == id(module):
            with suppress(Exception):
                stack.pop()[1].close()

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave, always_call=True):
        yield

"""Finds the program's models and optimizers, to name what a memory snapshot knows only by address and line."""

import gc
import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

MODULE_LEVELS = 3
_DTYPES = {"torch.float32": "fp32", "torch.bfloat16": "bf16", "torch.float16": "fp16"}


class Labels:
    def __init__(self, torch: Any) -> None:
        # Lists and not tuples, since the reader takes no tuple of text.
        self.by_address: dict[int, list[str]] = {}  # the category, the type, the parameter and its modules
        self._forwards: dict[tuple[str, int], str] = {}  # by file and line: the class whose `forward` holds it
        self._places: dict[int, list[str]] = {}  # by the parameter's id
        # `isinstance` would wake lazy proxies.
        found = [each for each in gc.get_objects() if issubclass(type(each), (torch.nn.Module, torch.optim.Optimizer))]
        modules = [each for each in found if isinstance(each, torch.nn.Module) and "_modules" in vars(each)]
        children = {id(child) for module in modules for child in module._modules.values()}
        for root in (module for module in modules if id(module) not in children):
            with suppress(Exception):  # a module may be half built
                self._add_module(root, "", [])
        for optimizer in (each for each in found if isinstance(each, torch.optim.Optimizer)):
            with suppress(Exception):
                for parameter, state in optimizer.state.items():
                    self._add(parameter, "parameters", place := self._places.get(id(parameter), ["", ""]))
                    for tensor in state.values():
                        self._add(tensor, "optimizer_state", place)
        for owner in {owner for kind in {type(module) for module in modules} for owner in kind.__mro__}:
            with suppress(AttributeError, KeyError):
                code = inspect.unwrap(vars(owner)["forward"]).__code__
                self._forwards |= {(code.co_filename, line): owner.__name__ for *_, line in code.co_lines()}

    def name_frames(self, events: Iterable[dict[str, Any]]) -> None:
        """Renames each frame of a module's `forward` after its class, as in `Attention.forward`."""
        for frame in {id(frame): frame for event in events for frame in event.get("frames", ())}.values():
            if frame["name"] == "forward" and (owner := self._forwards.get((frame["filename"], frame["line"]))):
                frame["name"] = f"{owner}.forward"

    def _add_module(self, module: Any, prefix: str, outer: list[str]) -> None:
        classes = outer if type(module).__name__ in ("ModuleList", "ModuleDict") else [*outer, type(module).__name__]
        path = " › ".join(classes[-MODULE_LEVELS:])
        for name, parameter in module.named_parameters(recurse=False):
            place = self._places.setdefault(id(parameter), [prefix + name, path])
            self._add(parameter, "parameters", place)
            self._add(parameter.grad if parameter.is_leaf else None, "gradients", place)
        for name, buffer in module.named_buffers(recurse=False):
            self._add(buffer, "other", [prefix + name, path])
        for name, child in module.named_children():
            self._add_module(child, f"{prefix}{name}.", classes)

    def _add(self, tensor: Any, category: str, place: list[str]) -> None:
        tensor = getattr(tensor, "_local_tensor", tensor)  # of a DTensor
        if getattr(tensor, "is_cuda", False):
            with suppress(RuntimeError):  # a sparse tensor has no one storage
                label = [category, _DTYPES.get(str(tensor.dtype), str(tensor.dtype)), *place]
                self.by_address.setdefault(tensor.untyped_storage().data_ptr(), label)

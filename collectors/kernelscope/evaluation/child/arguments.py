"""A call's arguments as a pickle and a list of tensors. The task's side writes it, and the judge never opens it."""

import io
import pickle
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from kernelscope.evaluation.child.tensors import from_bytes
from kernelscope.harness.child.pytorch import span_of, to_bytes


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int  # in bytes, gaps included

    def over(self, storage: Any) -> torch.Tensor:
        return torch.empty(0, dtype=self.dtype, device=storage.device).set_(storage, 0, self.shape, self.strides)


def layout_of(tensor: torch.Tensor) -> Layout:
    return Layout(tensor.dtype, tuple(tensor.shape), tensor.stride(), len(span_of(tensor)))


def take_apart(arguments: list[Any], task_module: str) -> tuple[bytes, list[torch.Tensor]]:
    """Returns a pickle of the structure, and each distinct tensor in it."""
    found: dict[int, tuple[int, torch.Tensor]] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
                return None
            return found.setdefault(id(value), (len(found), value))[0]

        def reducer_override(self, value: Any) -> Any:
            # The submission's process lacks the task's classes, so a configuration object goes as its attributes.
            if type(value).__module__ != task_module or not hasattr(value, "__dict__"):
                return NotImplemented
            return SimpleNamespace, (), {name: getattr(value, name) for name in dir(value) if _is_data(value, name)}

    file = io.BytesIO()
    Packer(file).dump(arguments)
    tensors = [tensor.detach().resolve_conj().resolve_neg() for _, tensor in found.values()]
    found.clear()  # a class is freed only by the garbage collector, and this one would hold gigabytes until then
    return file.getvalue(), tensors


class _Unpacker(pickle.Unpickler):
    tensors: Sequence[torch.Tensor]

    def persistent_load(self, slot: int) -> torch.Tensor:
        return self.tensors[slot]


def put_together(structure: bytes, tensors: Sequence[torch.Tensor]) -> list[Any]:
    unpacker = _Unpacker(io.BytesIO(structure))
    unpacker.tensors = tensors
    return list(unpacker.load())


def describe(structure: bytes, tensors: Sequence[torch.Tensor]) -> bytes:
    """Returns all that another process needs to rebuild the arguments, except for the tensors' values."""
    return pickle.dumps((structure, [layout_of(tensor) for tensor in tensors]))


def read_description(description: bytes) -> tuple[bytes, list[Layout]]:
    structure, layouts = pickle.loads(description)
    return structure, layouts


def pack(arguments: list[Any], task_module: str) -> list[bytes]:
    """Returns small arguments, such as a constructor's, wholly as bytes."""
    structure, tensors = take_apart(arguments, task_module)
    return [describe(structure, tensors), *(bytes(to_bytes(tensor)) for tensor in tensors)]


def unpack(packed: Sequence[Any], device: str) -> list[Any]:
    structure, layouts = read_description(packed[0])
    storages = [from_bytes(blob).to(device, copy=True).untyped_storage() for blob in packed[1:]]
    return put_together(structure, [layout.over(storage) for layout, storage in zip(layouts, storages, strict=True)])


def _is_data(value: Any, name: str) -> bool:
    return not name.startswith("_") and not callable(getattr(value, name))

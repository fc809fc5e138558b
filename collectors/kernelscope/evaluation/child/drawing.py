"""Draws a task's inputs on the device, at any size."""

import ast
import random
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kernelscope.evaluation.child import patterns
from kernelscope.evaluation.child.arguments import pack, take_apart
from kernelscope.evaluation.child.numbers import adjustable_numbers
from kernelscope.evaluation.child.tensors import tensors_in
from kernelscope.gpus.memory import suppress_unless_retryable
from kernelscope.harness.task import TaskError, explained, load_task


class Drawn(NamedTuple):
    structure: bytes
    tensors: list[torch.Tensor]  # no model is ever given these, only copies
    continuous: list[bool]  # for each tensor, as the task drew it


class ResizableTask:
    def __init__(self, path: Path, device: str) -> None:
        self._path, self._device = path, device
        self._task = self._as_written = load_task(path)
        self._tree = ast.parse(path.read_bytes(), str(path))
        self._numbers = adjustable_numbers(self._tree, vars(self._task.module))
        self._values: list[Any] = [group[0].value for group in self._numbers]

    @property
    def model_class(self) -> Any:
        return self._task.module.Model

    def resize(self, sizes: dict[int, int]) -> None:
        for index, group in enumerate(self._numbers):
            for literal in group:
                literal.value = sizes.get(index, self._values[index])
        self._task = load_task(self._path, lambda _: self._tree) if sizes else self._as_written

    def dimensions(self) -> list[dict[str, Any]]:
        """Finds the numbers that set an input's shape, by changing each in turn."""
        found = []
        shapes, constructor = self._signature({})
        for index, value in enumerate(self._values):
            with suppress_unless_retryable(TaskError):
                new_shapes, new_constructor = self._signature({index: value // 2})
                if new_shapes != shapes and len(new_shapes) == len(shapes):
                    leading = any(old[:1] != new[:1] for old, new in zip(shapes, new_shapes, strict=True))
                    tied = new_constructor != constructor
                    found.append({"index": index, "value": value, "leading": leading, "tied": tied})
        return found

    def constructor_arguments(self, seed: int, varied_floats: bool = False) -> tuple[list[Any], list[bytes]]:
        """Returns them as they are, and packed for the submission."""
        arguments = self._task.init_inputs(seed)
        if varied_floats:
            random.seed(seed)  # whatever the task has seeded
            arguments = patterns.with_other_floats(arguments)
        with explained("Passing on the values of get_init_inputs()", self._path):
            return arguments, pack(arguments, self._task.module.__name__)

    def draw(self, seed: int, pattern: str | None, dtype: str | None) -> Drawn:
        arguments = self._inputs(seed)
        random.seed(seed)  # for the patterns, whatever the task has seeded
        if pattern == "scalars":
            sizes = _sizes_of(tensors_in(arguments))
            arguments = tree_map_only(int, lambda each: _one_less(each, sizes), patterns.with_other_floats(arguments))
        with explained("Passing on the values of get_inputs()", self._path):
            structure, tensors = take_apart(arguments, self._task.module.__name__)
        del arguments  # so that each tensor is freed as it is replaced
        continuous = [patterns.is_continuous(tensor) for tensor in tensors]
        for index, tensor in enumerate(tensors):
            tensor = tensor.to(self._device, getattr(torch, dtype) if dtype and tensor.is_floating_point() else None)
            tensors[index] = patterns.apply_pattern(pattern, tensor) if pattern else tensor
        return Drawn(structure, tensors, continuous)

    def _signature(self, sizes: dict[int, int]) -> tuple[list[Any], bytes]:
        self.resize(sizes)
        return [tuple(tensor.shape) for tensor in tensors_in(self._inputs(0))], self.constructor_arguments(0)[1][0]

    def _inputs(self, seed: int) -> list[Any]:
        if self._device != "cpu":
            # Drawing gigabytes on the host takes seconds. A task that needs the host raises here.
            with suppress(TaskError), torch.device(self._device):
                return self._task.inputs(seed, self._device)
        return self._task.inputs(seed, self._device)


def has_scalars(arguments: list[Any]) -> bool:
    sizes = _sizes_of(tensors_in(arguments))
    return any(patterns.is_scalar(value, sizes) for value in tree_leaves(arguments))


def has_floats(arguments: list[Any]) -> bool:
    return any(type(value) is float and value for value in tree_leaves(arguments))


def _one_less(value: int, sizes: set[int]) -> int:
    return value - 1 if patterns.is_scalar(value, sizes) else value


def _sizes_of(tensors: Iterable[torch.Tensor]) -> set[int]:
    return {size for tensor in tensors for size in (*tensor.shape, tensor.numel())}

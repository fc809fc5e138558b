"""Each fix is a module, whose functions say what to change. A trial runs the very lines that its result shows.

    for_model(model, context)         lines of Python, which name the model `model`
    for_optimizer(optimizer)          keyword arguments for its constructor
    for_loader(loader, min_workers)   likewise
    for_task(step, inputs)            lines for a task's `step`, in place of the three above
    confirm(models)                   called after the first steps, by a fix that knows only then whether it applied

A fix has those that it needs. Each raises `NotApplicable` if there is nothing to change.
"""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple


class NotApplicable(Exception):
    """The fix has nothing to change. The message says why."""


class Context(NamedTuple):
    device: str
    fixes: tuple[str, ...]  # all that are applied together
    is_task: bool = False


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def confirm(name: str, models: list[Any]) -> None:
    if check := getattr(load(name), "confirm", None):
        check(models)


def helper(module: str, name: str) -> str:
    """Returns the line that imports a function of a fix's module."""
    return f"from {module} import {name}"


def run(lines: Iterable[str], **names: Any) -> None:
    import torch

    with torch.inference_mode(False):  # a model's first call may be a validation, and it is to be trained later
        exec("\n".join(lines), {"torch": torch, **names})

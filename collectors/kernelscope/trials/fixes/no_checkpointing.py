"""Keeps the activations that checkpointing would compute again."""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch.utils.checkpoint

from kernelscope.trials.fixes import Context, NotApplicable, helper
from kernelscope.trials.fixes.step import is_users_file

CHECKPOINT = torch.utils.checkpoint.checkpoint
OWN_OPTIONS = {"use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop"}
SKIP_CALLS = [helper(__name__, "skip_checkpoints"), "skip_checkpoints()"]  # a patch edits those calls instead


def for_model(model: torch.nn.Module, context: Context) -> list[str]:
    if getattr(model, "is_gradient_checkpointing", False):  # of Hugging Face
        return ["model.gradient_checkpointing_disable()"]
    if hasattr(model, "set_grad_checkpointing") and any(
        vars(each).get("grad_checkpointing") for each in model.modules()
    ):
        return ["model.set_grad_checkpointing(False)"]  # of timm
    if any(calls_in_script()):
        return SKIP_CALLS
    raise NotApplicable("The script uses no activation checkpointing.")


def calls_in_script() -> Iterator[tuple[Path, ast.Call, str]]:
    """Yields each call of `checkpoint` in the user's own modules, and the plain call that can replace it."""
    for module in _users_modules():
        with suppress(OSError, SyntaxError):
            for node in ast.walk(ast.parse((path := Path(str(module.__file__))).read_bytes())):
                if isinstance(node, ast.Call) and node.args and _resolve(node.func, module) is CHECKPOINT:
                    keywords = [each for each in node.keywords if each.arg not in OWN_OPTIONS]
                    yield path, node, ast.unparse(ast.Call(node.args[0], node.args[1:], keywords))


def skip_checkpoints() -> None:
    for module in (*_users_modules(), torch.utils.checkpoint):
        vars(module).update({name: _call for name, value in vars(module).items() if value is CHECKPOINT})


def _call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **{name: value for name, value in kwargs.items() if name not in OWN_OPTIONS})


def _users_modules() -> set[ModuleType]:
    modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    return {each for each in modules if is_users_file(vars(each).get("__file__") or "")}


def _resolve(name: ast.expr, module: ModuleType) -> Any:
    if isinstance(name, ast.Attribute) and isinstance(owner := _resolve(name.value, module), ModuleType):
        return vars(owner).get(name.attr)
    return vars(module).get(name.id) if isinstance(name, ast.Name) else None

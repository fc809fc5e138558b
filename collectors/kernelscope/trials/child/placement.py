"""Finds where in a running script's source each change belongs, and writes the changes as a patch."""

import ast
import difflib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import torch

from kernelscope.trials.fixes import no_checkpointing
from kernelscope.trials.fixes.step import is_users_file

MAX_POSITIONAL = 3  # beyond these, an argument that is to be set could already be given by position
_NO_PLACE = (OSError, SyntaxError, LookupError)


class CallSite(NamedTuple):
    path: Path
    line: int


class Edit(NamedTuple):
    start: tuple[int, int]  # the line, from 1, and the byte in it
    end: tuple[int, int]
    text: str


def call_site(made: Any) -> CallSite | None:
    """Returns the line that is constructing this object, if that is in the user's own code."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    ours = str(Path(__file__).parents[2])
    for frame in frames:
        code = frame.f_code
        is_constructor = code.co_name in ("__init__", "wrapper") and not (
            is_users_file(code.co_filename) and frame.f_locals.get("self") is not made
        )
        if not (is_constructor or code.co_filename.startswith(ours)):
            return (
                CallSite(Path(code.co_filename).absolute(), frame.f_lineno) if is_users_file(code.co_filename) else None
            )
    return None


class Patch:
    def __init__(self, folder: Path) -> None:
        self._folder, self._is_complete = folder, True
        self._edits: dict[Path, list[Edit]] = {}
        self.lines: list[str] = []  # the changes without their places

    def add_lines(self, model: Any, lines: list[str]) -> None:
        """Puts the lines ahead of the loop, or the call, in which the script first runs the model."""
        self.lines += [line for line in lines if line not in self.lines]
        if no_checkpointing.SKIP_CALLS[-1] in lines:
            lines = [line for line in lines if line not in no_checkpointing.SKIP_CALLS]
            for path, call, plain in no_checkpointing.calls_in_script():
                self._add(path, _replacement(call, plain))
        if "model.gradient_checkpointing_disable()" in lines:
            self._configure_trainer({"gradient_checkpointing": False})
        self._is_complete &= not lines or self._insert(lambda value: value is model, lines, "model")

    def add_keywords(self, part: Any, site: CallSite | None, keywords: dict[str, Any]) -> None:
        """Puts the keywords in the call that made an optimizer or a loader, or in the Trainer's arguments."""
        is_loader, arguments = isinstance(part, torch.utils.data.DataLoader), _arguments(keywords)
        self.lines.append(
            f"{'loader = DataLoader' if is_loader else f'optimizer = {type(part).__name__}'}(..., {arguments})"
        )
        if site:
            self._is_complete &= self._extend_call(site, keywords)
        elif is_loader:
            self._is_complete &= self._configure_trainer({f"dataloader_{name}": keywords[name] for name in keywords})
        else:
            is_adamw = type(part) is torch.optim.AdamW
            self._is_complete &= is_adamw and self._configure_trainer({"optim": "adamw_torch_fused"})

    def text(self) -> str:
        """Returns a unified diff, or nothing if a change has no place in the user's code."""
        with suppress(*_NO_PLACE):
            return "".join(map(self._diff, sorted(self._edits))) if self._is_complete else ""
        return ""

    def _add(self, path: Path, edit: Edit) -> None:
        if edit not in (edits := self._edits.setdefault(path.absolute(), [])):
            edits.append(edit)

    def _configure_trainer(self, settings: dict[str, Any]) -> bool:
        def is_trainer(value: Any) -> bool:
            return any(kind.__module__ == "transformers.trainer" for kind in type(value).__mro__)

        return self._insert(is_trainer, [f"trainer.args.{name} = {settings[name]!r}" for name in settings], "trainer")

    def _insert(self, is_wanted: Any, lines: list[str], placeholder: str) -> bool:
        """Inserts the lines in the outermost of the user's functions that has a name for the object."""
        frames = [
            frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_users_file(frame.f_code.co_filename)
        ]
        for frame in reversed(frames):
            if name := min((name for name, value in _named(frame) if is_wanted(value)), key=_indirection, default=None):
                with suppress(*_NO_PLACE):
                    path = Path(frame.f_code.co_filename)
                    number, indent = _statement(path.read_bytes(), frame.f_lineno, re.split(r"\W", name)[0])
                    lacks_torch = "torch" not in (*frame.f_globals, *frame.f_locals)
                    imports = ["import torch"] * (lacks_torch and any(re.search(r"\btorch\.", each) for each in lines))
                    for line in (*imports, *lines):
                        text = re.sub(rf"(?<![\w.]){placeholder}\b", lambda match: name, line)  # noqa: B023
                        self._add(path, Edit((number, 0), (number, 0), f"{indent}{text}\n"))
                    return True
        return False

    def _extend_call(self, site: CallSite, keywords: dict[str, Any]) -> bool:
        with suppress(*_NO_PLACE):
            calls = [each for each in ast.walk(ast.parse(site.path.read_bytes())) if isinstance(each, ast.Call)]
            here = [each for each in calls if each.lineno <= site.line <= (each.func.end_lineno or 0)]
            named = [each for each in here if re.search(r"(Loader|Adam|AdamW|SGD|Adagrad)$", ast.unparse(each.func))]
            call, given = named[0], {each.arg: each.value for each in named[0].keywords}
            if len(named) > 1 or None in given or len(call.args) > MAX_POSITIONAL:
                return False
            for name in keywords.keys() & given.keys():
                self._add(site.path, _replacement(given[name], repr(keywords[name])))
            if added := _arguments({name: value for name, value in keywords.items() if name not in given}):
                self._add(site.path, _appendix(call, site.path.read_bytes(), added))
            return True
        return False

    def _diff(self, path: Path) -> str:
        before = path.read_bytes().splitlines(keepends=True)
        newline = b"\r\n" if before[0].endswith(b"\r\n") else b"\n"
        starts, source = [sum(map(len, before[:number])) for number in range(len(before) + 1)], b"".join(before)
        for edit in sorted(self._edits[path], key=lambda edit: (edit.start, edit.end))[::-1]:
            start, end = (starts[line - 1] + column for line, column in edit[:2])
            source = source[:start] + edit.text.encode().replace(b"\n", newline) + source[end:]
        ast.parse(source)
        name = os.fsencode(os.path.relpath(path, self._folder))
        lines = difflib.diff_bytes(
            difflib.unified_diff, before, source.splitlines(True), b"a/" + name, b"b/" + name, n=1
        )
        ending = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + ending for line in lines).decode(errors="replace")


def _named(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """Yields the function's variables, their attributes, and their submodules, each with its expression."""
    for name, value in list(frame.f_locals.items()):
        kind = type(value)  # `isinstance` would wake lazy proxies
        if issubclass(kind, torch.nn.Module):
            for path, module in value.named_modules() if name != "self" else ():  # its methods run in every step
                is_plain = all(map(str.isidentifier, path.split(".")))
                yield name + (f".{path}" if is_plain else f".get_submodule({path!r})" if path else ""), module
        elif name.isidentifier() and not issubclass(kind, (type, ModuleType)):
            yield name, value
            with suppress(TypeError):
                yield from ((f"{name}.{attribute}", part) for attribute, part in list(vars(value).items()))


def _indirection(expression: str) -> int:
    return expression.count(".")


def _statement(source: bytes, line: int, variable: str) -> tuple[int, str]:
    """Returns the line and indent of the outermost loop around the line, or else of the line's own statement.

    A loop that assigns the variable does not count, since the lines must follow that.
    """
    lines, around = source.splitlines(), list[ast.stmt]()
    for node in ast.walk(ast.parse(source)):  # from the outside in
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
            starts_line = not lines[node.lineno - 1][: node.col_offset].strip()
            around = [] if isinstance(node, ast.FunctionDef) else around + [node] * starts_line

    def assigns(loop: ast.stmt) -> bool:
        names = (each for each in ast.walk(loop) if isinstance(each, ast.Name))
        return any(each.id == variable and isinstance(each.ctx, ast.Store) for each in names)

    loops = [each for each in around if isinstance(each, ast.For | ast.While) and not assigns(each)]
    chosen = loops[0] if loops else around[-1]
    return chosen.lineno, lines[chosen.lineno - 1][: chosen.col_offset].decode()


def _arguments(keywords: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in keywords.items())


def _replacement(node: Any, text: str) -> Edit:
    return Edit((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset), text)


def _appendix(call: Any, source: bytes, text: str) -> Edit:
    """Returns the edit that adds arguments to a call, after its last."""
    last: Any = max([*call.args, *call.keywords], key=lambda each: (each.end_lineno, each.end_col_offset))
    if source.splitlines()[last.end_lineno - 1][last.end_col_offset :].lstrip().startswith(b","):
        place = (last.end_lineno, last.end_col_offset)
        return Edit(place, place, f", {text}")
    place = (call.end_lineno, call.end_col_offset - 1)  # the last argument may be in brackets of its own
    return Edit(place, place, f", {text}")

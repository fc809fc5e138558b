"""Finds the tasks and the candidates, and which task each candidate is for."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelscope.evaluation.source import read_source
from kernelscope_analysis import InputError

KERNELBENCH_NAME = re.compile(r"level_(\d+)_problem_(\d+)_")  # as its runs name what they generate
SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp", ".hip")


class Pair(NamedTuple):
    task: Path
    candidate: Path
    digest: str  # of both files, and of the other source files beside them, which they may import


class Pairing(NamedTuple):
    tasks: list[Path]
    pairs: list[Pair]  # each task's together
    unmatched: list[Path]  # candidates whose task cannot be told


def find_pairs(tasks_path: Path, candidates_path: Path) -> Pairing:
    """Each path is a file, or a folder that is searched with those in it."""
    tasks = [path for path in _python_files(tasks_path) if path == tasks_path or _is_task(read_source(path))]
    if not tasks:
        raise InputError(f"{tasks_path} holds no task: no file in it defines `get_inputs` without `ModelNew`.")
    candidates = [path for path in _python_files(candidates_path) if path == candidates_path or _is_candidate(path)]
    if not candidates:
        raise InputError(f"{candidates_path} holds no candidate: no file in it defines `ModelNew`.")
    matched = {candidate: _task_of(candidate, tasks, tasks_path.is_file()) for candidate in candidates}
    if not any(matched.values()):
        raise InputError(
            f"No candidate's task can be told, as for {candidates[0]}. Begin its name with the task's, or put it in a "
            "folder of that name."
        )
    judged = {path.resolve() for path in (*tasks, *candidates)}

    @cache
    def helpers(folder: Path) -> bytes:
        files = [path for path in sorted(folder.iterdir()) if path.suffix in SOURCE_SUFFIXES and path.is_file()]
        return _digest([path for path in files if path.resolve() not in judged])

    pairs = [
        Pair(
            task, each, hashlib.sha256(_digest([task, each]) + helpers(task.parent) + helpers(each.parent)).hexdigest()
        )
        for each, task in matched.items()
        if task
    ]
    pairs.sort(key=lambda pair: tasks.index(pair.task))
    return Pairing(tasks, pairs, [candidate for candidate, task in matched.items() if not task])


def _python_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = [each for each in path.rglob("*.py") if not any(part[0] == "." for part in each.relative_to(path).parts)]
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(20), str(each)))


def _is_task(source: str) -> bool:
    return bool(re.search(r"(?m)^def get_inputs\b", source)) and "ModelNew" not in source


def _is_candidate(path: Path) -> bool:
    """A generated file counts even if it is empty, since that is a failure too."""
    return bool(KERNELBENCH_NAME.match(path.name)) or "ModelNew" in read_source(path)


def _task_of(candidate: Path, tasks: Sequence[Path], is_only_task: bool) -> Path | None:
    if name := KERNELBENCH_NAME.match(candidate.name):
        fitting = [task for task in tasks if task.name.startswith(f"{name[2]}_") and _may_be_of_level(task, name[1])]
    elif is_only_task:
        fitting = list(tasks)
    else:
        named = [task for task in tasks if task.stem in candidate.parent.parts or _begins(candidate.stem, task.stem)]
        longest = max((len(task.stem) for task in named), default=0)
        fitting = [task for task in named if len(task.stem) == longest]
        fitting = fitting or [task for task in tasks if task.parent == candidate.parent]
    if len(fitting) > 1:  # tasks of one name, in several folders
        fitting = [task for task in fitting if task.parent.name in candidate.parent.parts]
    return fitting[0] if len(fitting) == 1 else None


def _may_be_of_level(task: Path, level: str) -> bool:
    folder = re.fullmatch(r"level_?(\d+)", task.resolve().parent.name)
    return not folder or folder[1] == level


def _begins(name: str, start: str) -> bool:
    return name.startswith(start) and not (start[-1].isalnum() and name[len(start) :][:1].isalnum())


def _digest(paths: Sequence[Path]) -> bytes:
    return b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)

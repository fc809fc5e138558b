"""Finds the tasks and the candidates, and which task each candidate is for."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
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
    digest: str  # of both files, and of the other source files in their folders, which they may import


class Pairing(NamedTuple):
    tasks: list[Path]
    pairs: list[Pair]  # each task's together
    unmatched: list[Path]  # candidates that cannot be read, or whose task cannot be told


def find_pairs(tasks_path: Path, candidates_path: Path) -> Pairing:
    """Each path is a file, or a folder that is searched with those in it."""
    tasks = [path for path in _python_files(tasks_path) if path == tasks_path or _is_task(read_source(path))]
    if not tasks:
        raise InputError(f"{tasks_path} holds no task: no file in it defines `get_inputs` without `ModelNew`.")
    candidates = [path for path in _python_files(candidates_path) if path == candidates_path or _is_candidate(path)]
    if not candidates:
        raise InputError(f"{candidates_path} holds no candidate: no file in it defines `ModelNew`.")
    root = candidates_path.resolve() if candidates_path.is_dir() else candidates_path.parent.resolve()
    matched = {
        each: _task_of(each, _folders_of(each, candidates_path, root), tasks, tasks_path.is_file())
        if os.access(each, os.R_OK) and each.is_file()
        else None
        for each in candidates
    }
    if not any(matched.values()):
        raise InputError(
            f"No candidate's task can be told, as for {candidates[0]}. Begin its name with the task's, or put it in a "
            "folder of that name."
        )
    judged = {path.resolve() for path in (*tasks, *candidates)}

    @cache
    def helpers(folder: Path) -> bytes:
        return _digest(
            path for path in _files(folder) if path.suffix in SOURCE_SUFFIXES and path.resolve() not in judged
        )

    @cache
    def digest(path: Path) -> bytes:
        """Other tasks and candidates count only if it names them, so that a new one leaves its verdict standing."""
        named = [path.with_name(f"{word}.py") for word in sorted(set(re.findall(r"\b\w{1,99}\b", read_source(path))))]
        return _digest([path, *named]) + helpers(path.parent)

    pairs = [
        Pair(task, each, hashlib.sha256(digest(task) + digest(each)).hexdigest())
        for each, task in matched.items()
        if task
    ]
    pairs.sort(key=lambda pair: tasks.index(pair.task))
    return Pairing(tasks, pairs, [candidate for candidate, task in matched.items() if not task])


def _python_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return [each for each in _files(path) if each.suffix == ".py"]


def _files(folder: Path) -> list[Path]:
    """Lists those in the folder and below it that are not hidden, with numbers in their order."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "."]
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(20), str(each)))


def _folders_of(candidate: Path, given: Path, root: Path) -> list[str]:
    """Names the folder that was given, and those below it that hold the candidate. Folders above it say nothing."""
    return [root.name, *candidate.relative_to(given).parent.parts]


def _is_task(source: str) -> bool:
    return bool(re.search(r"(?m)^def get_inputs\b", source)) and "ModelNew" not in source


def _is_candidate(path: Path) -> bool:
    """A generated file counts even if it is empty, since that is a failure too."""
    return bool(KERNELBENCH_NAME.match(path.name)) or "ModelNew" in read_source(path)


def _task_of(candidate: Path, folders: Sequence[str], tasks: Sequence[Path], is_only_task: bool) -> Path | None:
    if name := KERNELBENCH_NAME.match(candidate.name):
        fitting = [task for task in tasks if task.name.startswith(f"{name[2]}_") and _may_be_of_level(task, name[1])]
    elif is_only_task:
        fitting = list(tasks)
    else:
        named = [task for task in tasks if task.stem in folders or _begins(candidate.stem, task.stem)]
        longest = max((len(task.stem) for task in named), default=0)
        fitting = [task for task in named if len(task.stem) == longest]
        fitting = fitting or [task for task in tasks if task.parent.samefile(candidate.parent)]
    if len(fitting) > 1:  # tasks of one name, in several folders
        fitting = [task for task in fitting if task.parent.resolve().name in folders]
    return fitting[0] if len(fitting) == 1 else None


def _may_be_of_level(task: Path, level: str) -> bool:
    folder = re.fullmatch(r"level_?(\d+)", task.resolve().parent.name)
    return not folder or folder[1] == level


def _begins(name: str, start: str) -> bool:
    return name.startswith(start) and not (start[-1].isalnum() and name[len(start) :][:1].isalnum())


def _digest(paths: Iterable[Path]) -> bytes:
    readable = [path for path in paths if os.access(path, os.R_OK) and path.is_file()]
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in readable)).digest()

"""A row for each pair, kept as a line of JSON as soon as it is known, so that an interruption loses nothing."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from kernelscope.evaluation.result import Evaluation, fast_p
from kernelscope_analysis import InputError

SCHEMA_VERSION = 1
THRESHOLDS = (0, 1, 2)  # of fast_p: correct, faster than PyTorch, and twice as fast


class Row(msgspec.Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    task: str
    candidate: str
    key: str  # it changes with the files, the options and the GPUs
    seconds: float
    evaluation: Evaluation | None = None
    error: str | None = None  # why there is no verdict


class BatchResult(msgspec.Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    tasks: int
    fast_p: dict[int, float]  # over all tasks, each with its best candidate
    rows: list[Row]
    unmatched: list[str]


def label(path: Path) -> str:
    """Returns the path as text that JSON can hold, whatever its bytes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def summarize(tasks: Sequence[Path], rows: list[Row], unmatched: Sequence[Path]) -> BatchResult:
    best: dict[str, Evaluation | None] = dict.fromkeys(map(label, tasks))
    for row in sorted(rows, key=lambda row: (row.evaluation and row.evaluation.speedup) or 0):
        best[row.task] = row.evaluation
    shares = {p: fast_p(best.values(), p) for p in THRESHOLDS}
    return BatchResult(tasks=len(tasks), fast_p=shares, rows=rows, unmatched=[*map(label, unmatched)])


class ResultsFile:
    def __init__(self, path: Path) -> None:
        self._path, self.verdicts = path, dict[str, Row]()  # by key
        with path.open("a+b") as file:
            file.seek(0)
            lines = file.readlines()
            start = b'{"schema_version":'
            if lines and not (lines[0].startswith(start) or start.startswith(lines[0].strip())):
                raise InputError(f"{path} is not a file of results. Name another with --results.")
            if lines and not lines[-1].endswith(b"\n"):
                file.write(b"\n")
        for line in lines:
            with suppress(msgspec.DecodeError):  # an interruption cut it short, so its pair is judged again
                if (row := msgspec.json.decode(line, type=Row)).evaluation:
                    self.verdicts[row.key] = row

    def add(self, row: Row) -> None:
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(row) + b"\n")

"""These find a submission's entry file and task file. The code is only read here, never run."""

import hashlib
import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import PurePosixPath

from django.core.exceptions import ValidationError

from kernelscope.evaluation.task_source import task_source
from kernelscope_web.runs.models import MAX_NAME_LENGTH
from kernelscope_web.submissions.models import COMPILERS, Kind, SubmissionFile

Files = Mapping[str, SubmissionFile]

_PYTHON = (".py",)
_RUNS_BY_ITSELF = (
    r"""^(if __name__ *==|for .*:|while .*:|with torch\.|main\(|[\w.= ]{1,80}\.(train|fit)\(\)|\w+\.fit\()"""
)
# What the entry of each kind ends in, what it holds, and that in words.
_ENTRIES = {
    Kind.KERNEL: (_PYTHON, r"^(class|def) ModelNew\b|^ModelNew *=", "`ModelNew`"),
    Kind.MODEL: (_PYTHON, r"^def get_inputs\b|^get_inputs *=", "`Model`, `get_init_inputs()` and `get_inputs()`"),
    Kind.PROGRAM: (tuple(COMPILERS), r"\b(int|auto)\s{1,20}main\s{0,20}\(", "`main`"),
    Kind.SCRIPT: (_PYTHON, _RUNS_BY_ITSELF, "a loop, a trainer or `__main__`"),
}
_HEADING = re.compile(r"""\s*(?:"{3}|'{3}|//|#(?=\s))\s*(\w[^\n"]{2,200}?)(?:[.:] |\.?(?:"{3}|'{3}|\n))""")
_PLAIN_STEMS = {"task", "reference", "model", "submission", "kernel", "main"}


def kinds_in(files: Files) -> list[Kind]:
    """A kernel comes first, since its task would pass for a model. A script comes last, since any file may run."""
    return [kind for kind in _ENTRIES if candidates(files, kind)]


def kind_of(files: Files, entry: str) -> Kind:
    kinds = kinds_in({entry: files[entry]} if entry in files else files)
    if kinds and not (kinds[0] == Kind.SCRIPT and candidates(files, Kind.MODEL)):
        return kinds[0]
    if entry:  # which may import what it needs
        return Kind.PROGRAM if entry.endswith(tuple(COMPILERS)) else Kind.MODEL
    raise ValidationError(
        "Nothing here can be run. A script has a loop, a trainer or `__main__`. A model defines `Model` and "
        "`get_inputs()`, a kernel `ModelNew`, and a .cu or .hip program `main`."
    )


def required_of(kind: Kind) -> str:
    return _ENTRIES[kind][2]


def task_text(file: SubmissionFile) -> str:
    """Return the task's source, without the kernel if the file holds one too."""
    return (task_source(file.text) if file.is_editable else None) or file.text


def task_digest(files: Files, reference: str, paths: set[str]) -> str:
    """Return a hash of the task that depends neither on its file's name nor on its line endings."""
    task = files[reference]
    others = sorted((path, files[path].sha256) for path in paths - {reference})
    return hashlib.sha256(
        json.dumps([task_text(task).strip() if task.is_editable else task.sha256, others]).encode()
    ).hexdigest()


def title_of(file: SubmissionFile) -> str:
    """Return the file's name, or its first line if the name is a generic one."""
    stem = PurePosixPath(file.path).stem
    heading = _HEADING.match(file.text[:500])
    if heading and heading[1].isprintable() and stem in _PLAIN_STEMS:
        return textwrap.shorten(heading[1], 60, placeholder="…")
    return stem[:MAX_NAME_LENGTH]


def candidates(files: Files, kind: Kind) -> list[str]:
    endings, pattern, _ = _ENTRIES[kind]
    return sorted(
        path for path in files if path.endswith(endings) and re.search(pattern, files[path].text, re.MULTILINE)
    )


def choose(files: Files, kind: Kind, found: list[str], named: str, option: str) -> str:
    endings, _, holds = _ENTRIES[kind]
    if named and not (named in files and named.endswith(endings)):
        raise ValidationError(f"The {option} `{named}` is not one of the {' or '.join(endings)} files.")
    if not named and not found:
        raise ValidationError(f"No {' or '.join(endings)} file defines {holds}.")
    if not named and len(found) > 1:
        raise ValidationError(f"Both `{found[0]}` and `{found[1]}` define {holds}. Name one as the {option}.")
    return named or found[0]

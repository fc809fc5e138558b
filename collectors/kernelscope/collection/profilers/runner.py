"""How a profiler is run, and what it gives back."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kernelscope.harness.sandbox import CommandResult

KEPT_OUTPUT_BYTES = 256 << 10


class Runner(Protocol):
    def __call__(self, command: Sequence[str], variables: Mapping[str, str], /) -> CommandResult:
        """Runs a command with these variables added. It must see the capture's folder under the same path."""


@dataclass
class Capture:
    files: list[Path] = field(default_factory=list)  # for the analysis; they hold no environment variable
    warnings: list[str] = field(default_factory=list)  # each with its remedy
    outcome: CommandResult | None = None  # of the program under the profiler; None where it was not started


def run_here(
    command: Sequence[str], variables: Mapping[str, str], on_output: Callable[[bytes], None] | None = None
) -> CommandResult:
    """Runs a command here. By default its output goes to stderr as it comes, which leaves stdout to the report."""
    try:
        process = subprocess.Popen(
            command, env={**os.environ, **variables}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return CommandResult(127, f"{command[0]} cannot be run: {error.strerror}.")
    kept = b""
    with process:
        while process.stdout and (chunk := os.read(process.stdout.fileno(), 1 << 16)):
            (on_output or show)(chunk)
            kept = (kept + chunk)[-KEPT_OUTPUT_BYTES:]
    return CommandResult(process.returncode, kept.decode(errors="replace"))


def show(output: bytes) -> None:
    sys.stderr.buffer.write(output)
    sys.stderr.buffer.flush()


def written(folder: Path, pattern: str) -> list[Path]:
    """Lists the plain files that match. The program can write there too, and a link could lead out of its sandbox."""
    inside = folder.parent.resolve() / folder.name
    return [
        path
        for path in sorted(folder.glob(pattern))
        if path.resolve() == inside / path.relative_to(folder) and path.is_file() and path.stat().st_size
    ]

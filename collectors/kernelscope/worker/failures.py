"""Why submitted code failed, in words."""

import re

from kernelscope.harness.crash_reports import split_crash_report
from kernelscope.harness.sandbox import CommandResult
from kernelscope.worker import REASON_MARK

LINES_QUOTED, SEARCHED_CHARACTERS = 6, 50_000

_HINTS = {
    r"illegal (memory )?access|Memory access fault|misaligned address": (
        "A kernel read or wrote outside its memory. Check its indices and masks; `compute-sanitizer` names the line."
    ),
    r"(CUDA|HIP)( error:)? out of memory": "The GPU ran out of memory. Free it, or make the model or inputs smaller.",
    r"can't allocate memory|MemoryError|bad_alloc": "The host ran out of memory. Make the inputs or the model smaller.",
    r"No module named": "Add the module to the submission, or choose an environment that has it.",
    r"Read-only file system": "A submission can make new files, but cannot change those that it came with.",
    r"in name resolution|Network is unreachable|OfflineModeIsEnabled|HF_HUB_OFFLINE|couldn't connect to": (
        "Submitted code has no network. Put the weights into the submission, or use a worker's model folder."
    ),
}


class Failure(Exception):
    """Ends the submission. Its message is shown to the user."""


def check(outcome: CommandResult, action: str) -> None:
    if not outcome.failure:
        return
    output = "\n" + outcome.output[-SEARCHED_CHARACTERS:]
    _, mark, reason = output.rpartition(REASON_MARK)
    is_explained = mark and outcome.returncode == 1
    printed, place = split_crash_report(output)
    failure = f"{action} failed. {outcome.failure} {place}".strip()
    parts = [reason.strip()[:2000]] if is_explained else [failure, *_quoted(printed)]
    hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, "\n".join(parts))), "")
    raise Failure("\n".join([*parts, hint]).strip())


def _quoted(output: str) -> list[str]:
    """Picks the lines to quote: from a compiler's first error, or else the last ones."""
    lines = [line.rstrip()[:300] for line in output.splitlines() if line.strip()]
    starts = (n for n, line in enumerate(lines) if re.search(r"\berror:|undefined reference", line))
    return lines[next(starts, -LINES_QUOTED) :][:LINES_QUOTED]

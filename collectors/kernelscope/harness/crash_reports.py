"""Finds the user's line in what Python's fault handler prints when a process crashes."""

import re
from pathlib import PurePosixPath

_START = "Fatal Python error: "
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)
_NOT_THE_USERS = re.compile(r"^<|/(site-packages|dist-packages|lib(64)?/python3[.\dt]*|kernelscope|\.?cache)/")


def split_crash_report(output: str) -> tuple[str, str]:
    """Returns the output before the fault handler's report, and a sentence that names the user's line, if any."""
    before, _, report = output.partition(_START)
    others, _, crashed = report.partition("Current thread ")
    # A thread of the autograd engine has no Python frames. The thread that waits for it has the user's.
    for file, line, function in _FRAME.findall(crashed + others):
        if not _NOT_THE_USERS.search(file):
            inside = "" if function == "<module>" else f", in `{function}`"
            return before, f"It was at line {line} of {PurePosixPath(file).name}{inside}."
    return before, ""

"""A submission's text, which the judge searches for hints, and never parses or runs."""

import re
from pathlib import Path

SOURCE_BYTES = 1 << 20


def read_source(path: Path) -> str:
    """Returns the source without comments, or nothing where there is no such file."""
    if not path.is_file():
        return ""
    with path.open(errors="replace") as file:
        return re.sub(r"(?m)^[ \t]*#.*", "", file.read(SOURCE_BYTES))

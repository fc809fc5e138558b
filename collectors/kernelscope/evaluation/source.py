"""A submission's text, which the judge searches for hints, and never parses or runs."""

import os
import re
from pathlib import Path

SOURCE_BYTES = 1 << 20


def read_source(path: Path) -> str:
    """Returns the source without comments, or nothing where the file cannot be read."""
    if not (os.access(path, os.R_OK) and path.is_file()):
        return ""
    with path.open(errors="replace") as file:
        return re.sub(r"(?m)^[ \t]*#.*", "", file.read(SOURCE_BYTES))

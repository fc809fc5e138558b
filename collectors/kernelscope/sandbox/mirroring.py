"""Shows read-only files in a sandbox's own folder, under their relative paths."""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path


def mirror(entries: Iterable[Path], folder: Path, most_nested: int = sys.maxsize - 1) -> None:
    """Files are linked and folders made anew, so they take new files. One beyond `most_nested` entries is linked whole.

    What is there already is left alone, and never entered: an earlier process could have made it a link.
    """
    pending = deque((entry, folder / entry.name) for entry in entries)
    while pending:
        entry, place = pending.popleft()
        with suppress(FileExistsError, PermissionError):
            is_folder = entry.is_dir() and not entry.is_symlink()
            if is_folder and len(inside := list(islice(entry.iterdir(), most_nested + 1))) <= most_nested:
                place.mkdir()
                most_nested -= len(inside)
                pending += ((each, place / each.name) for each in inside)
            else:
                place.symlink_to(entry)

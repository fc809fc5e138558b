"""These divide an upload into runs, and leave out what is no profile."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os.path import commonpath
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from django.core.files import File
from django.core.files.uploadedfile import TemporaryUploadedFile

from kernelscope_analysis import InputError
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.readers import refusals
from kernelscope_analysis.readers.files.source import CHUNK_BYTES, Source
from kernelscope_analysis.readers.files.unpacker import is_archive
from kernelscope_analysis.readers.parsing.database import is_database
from kernelscope_analysis.readers.registry import is_profile
from kernelscope_web.runs.lifecycle import Upload

MAX_NAMED = 5
# A PyTorch checkpoint and an Office document are zip files, which their first member gives away.
_ZIPPED_DOCUMENT = re.compile(rb"PK\x03\x04.{26}([^/]{0,255}/data\.pkl|\[Content_Types\]\.xml)", re.DOTALL)


class Grouping(NamedTuple):
    batches: list[list[Upload]]  # the files of each run
    left_out: list[str]  # their paths
    reasons: list[str]  # for those that the user may take for a profile

    @property
    def refusal(self) -> str:
        """Say why there is no run."""
        return self.reasons[0] if self.reasons else refusals.unknown(self.left_out)

    @property
    def warning(self) -> str:
        if not self.left_out:
            return ""
        files = plural(len(self.left_out), "file that is not a profile", "files that are not profiles")
        names = ", ".join(self.left_out[:MAX_NAMED]) + (", …" if len(self.left_out) > MAX_NAMED else ".")
        return " ".join([f"Left out {files}: {names}", *self.reasons[:MAX_NAMED]])


def together(uploads: Sequence[Upload]) -> Grouping:
    return _screened([list(uploads)])


def by_entry(uploads: Sequence[Upload]) -> Grouping:
    """Make a batch of each top-level folder, and one of each loose file, even where two have the same name."""
    batches: dict[str | int, list[Upload]] = {}
    for index, upload in enumerate(uploads):
        batches.setdefault(upload.entry if "/" in upload.path else index, []).append(upload)
    return _screened(list(batches.values()))


def by_inner_entry(uploads: Sequence[Upload]) -> Grouping:
    """Make a batch of each file and folder in the innermost folder that holds all the profiles."""
    parents = [upload.path.rpartition("/")[0] for upload in uploads if _refusal(upload) is None]
    folder = f"{commonpath(parents or [''])}/".lstrip("/")
    inside = by_entry(
        [each._replace(path=each.path[len(folder) :]) for each in uploads if each.path.startswith(folder)]
    )
    outside = [each.path for each in uploads if not each.path.startswith(folder)]
    return inside._replace(left_out=inside.left_out + outside)


def _screened(batches: list[list[Upload]]) -> Grouping:
    """Keep each batch whole if any of its files may be a profile."""
    grouping = Grouping([], [], [])
    for batch in batches:
        reasons = []
        for upload in batch:
            if (reason := _refusal(upload)) is None:
                grouping.batches.append(batch)
                break
            reasons.append(reason)
        else:
            grouping.left_out.extend(upload.path for upload in batch)
            grouping.reasons.extend(filter(None, reasons))
    return grouping


def _refusal(upload: Upload) -> str | None:
    """Return None if the file may be a profile. Otherwise return why it is none, or "" for an unrelated file.

    This runs in the request, so it reads only the file's start. What that cannot settle is left to the analysis.
    """
    with _start_on_disk(upload.content) as path:
        source = Source(path, upload.path, on_read=_stop_reading)
        try:
            if _ZIPPED_DOCUMENT.match(source.raw_head):
                return ""
            if is_archive(source) or is_database(source) or is_profile(source):
                return None
            return refusals.unsupported_reason(source) or ""
        except InputError:
            return None


@contextmanager
def _start_on_disk(content: File) -> Iterator[Path]:
    if isinstance(content, TemporaryUploadedFile):
        yield Path(content.temporary_file_path())
        return
    with NamedTemporaryFile() as start:
        content.seek(0)
        start.write(content.read(2 * CHUNK_BYTES))
        start.flush()
        yield Path(start.name)


def _stop_reading(share: float) -> None:
    raise InputError("The file's start does not tell its format.")

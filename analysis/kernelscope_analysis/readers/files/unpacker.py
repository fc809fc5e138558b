"""Find the files of a run in folders and archives.

A member is copied to a scratch file under a name of our own, so its path cannot lead anywhere. Links are skipped.
"""

import os
import stat
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import accumulate, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.options import Progress
from kernelscope_analysis.readers.files import limits
from kernelscope_analysis.readers.files.source import DAMAGED_STREAM, Source

# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_DAMAGED_ARCHIVE = (*DAMAGED_STREAM, zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any]


class Unpacker:
    """Iterating yields the files of a run. Each stays on disk until the next is asked for."""

    def __init__(self, paths: Sequence[Path], progress: Progress) -> None:
        self.warnings: list[str] = []
        self.failures: list[str] = []  # why a file or an archive could not be opened
        self.clutter: list[str] = []  # the members of archives that were passed over
        self._progress = progress
        self._files = list_files(paths)
        self._sizes = [path.stat().st_size for path in self._files]
        self._count, self._budget = len(self._files), limits.SizeBudget(sum(self._sizes))
        self._names = Counter[str]()

    def __iter__(self) -> Iterator[Source]:
        for (path, name), share in zip(self._files.items(), _divide((0.0, 1.0), self._sizes), strict=True):
            yield from self._expand(self._source(path, name, path.absolute().parts, share), share, depth=1)

    def _source(self, path: Path, name: str, place: tuple[str, ...], share: tuple[float, float]) -> Source:
        start, end = share
        name = "".join(letter if letter.isprintable() else "?" for letter in name)[-200:]
        self._names[name] += 1
        name += f" ({self._names[name]})" if self._names[name] > 1 else ""  # merging knows a file by its name
        self._progress(f"Reading {name}", start)

        def on_read(done: float) -> None:
            self._progress(f"Reading {name}", start + (end - start) * done)

        return Source(path, name, on_read, place, self._budget)

    def _expand(self, source: Source, share: tuple[float, float], depth: int) -> Iterator[Source]:
        try:
            yield from self._files_in(source, share, depth)
        except limits.LimitError:
            raise
        except InputError as error:
            self.failures.append(str(error))

    def _files_in(self, source: Source, share: tuple[float, float], depth: int) -> Iterator[Source]:
        if not (open_archive := _archive_kind(source)):
            yield source
            return
        limits.check_nesting(source.name, depth)
        with source.on_disk("archive") as path, open_archive(source, path) as members:
            self._count += len(members)
            limits.check_count(source.name, self._count)
            self._budget.charge(source.name, sum(member.size for member in members), source.path.stat().st_size)
            wanted = sorted((member for member in members if not _is_clutter(member.name)), key=lambda m: m.name)
            self.clutter += [f"{source.name}/{member.name}" for member in members if _is_clutter(member.name)]
            for member, part in zip(wanted, _divide(share, [member.size for member in wanted]), strict=True):
                place = source.place + PurePosixPath(member.name).parts
                inner = self._source(path.with_name("member"), f"{source.name}/{member.name}", place, part)
                inner.cut_off = not _copy(member, inner.path)
                yield from self._expand(inner, part, depth + 1)
        if source.cut_off:
            self.warnings.append(f"{source.name} is cut off or damaged, so some of its files may be missing.")


def list_files(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each file, with the name that messages call it by."""
    files: dict[Path, str] = {}
    repeated = Counter(path.name for path in paths)
    for path in paths:
        name = str(Path(*path.parts[-3:])) if repeated[path.name] > 1 else path.name
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where it may not look)
            for file in sorted(islice(_walk(path), limits.MAX_FILES + 1)):
                files[file] = (name / file.relative_to(path)).as_posix()
        elif os.path.isfile(path):  # noqa: PTH113
            files[path] = name
        else:
            raise InputError(f"{path} cannot be opened: there is no such file or folder.")
        limits.check_count(name, len(files))
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_clutter(name)]
        files = (Path(parent, name) for name in names if not _is_clutter(name))
        yield from filter(os.path.isfile, files)


def _is_clutter(name: str) -> bool:
    """Return whether a file manager or version control left this file behind."""
    parts = PurePosixPath(name).parts
    return any(part.startswith("._") or part in (".git", ".DS_Store", "__MACOSX", "Thumbs.db") for part in parts)


def _divide(share: tuple[float, float], sizes: list[int]) -> list[tuple[float, float]]:
    start, end = share
    total = max(sum(sizes), 1)
    edges = [start + (end - start) * done / total for done in accumulate(sizes, initial=0)]
    return [(edges[index], edges[index + 1]) for index in range(len(sizes))]


def is_archive(source: Source) -> bool:
    return _archive_kind(source) is not None


def _archive_kind(source: Source) -> Callable[[Source, Path], AbstractContextManager[list[_Member]]] | None:
    if source.raw_head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None if b"xl/workbook" in source.raw_head else _open_zip
    return _open_tar if source.raw_head[257:263] in (b"ustar\0", b"ustar ") else None


@contextmanager
def _open_zip(source: Source, path: Path) -> Iterator[list[_Member]]:
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGED_ARCHIVE as error:
        raise InputError(f"{source.name} is a cut-off or damaged zip archive. Copy or pack it again.") from error
    with archive:
        files = [info for info in archive.infolist() if not (info.is_dir() or stat.S_ISLNK(info.external_attr >> 16))]
        if any(info.flag_bits & 1 for info in files):
            raise InputError(f"{source.name} is protected by a password. Unpack it first.")
        yield [_Member(info.filename, info.file_size, partial(archive.open, info)) for info in files]


@contextmanager
def _open_tar(source: Source, path: Path) -> Iterator[list[_Member]]:
    members = []
    with path.open("rb") as file:
        try:
            archive = tarfile.TarFile(fileobj=file)
            for entries, info in enumerate(archive, 1):
                limits.check_count(source.name, entries)
                if info.isfile():
                    members.append(_Member(info.name, info.size, partial(archive.extractfile, info)))
            source.cut_off |= archive.offset + tarfile.BLOCKSIZE > path.stat().st_size  # no end marker
        except _DAMAGED_ARCHIVE:
            source.cut_off = True
        yield members


def _copy(member: _Member, path: Path) -> bool:
    """Copy a member to the path, and return whether all of it could be copied."""
    with path.open("wb") as file:
        for chunk in _chunks(member):
            file.write(chunk)
        return file.tell() == member.size


def _chunks(member: _Member) -> Iterator[bytes]:
    stream: IO[bytes]
    with suppress(*_DAMAGED_ARCHIVE), member.open() as stream:
        yield from iter(partial(stream.read, 1 << 14), b"")

"""A run's files are kept in Django's storage.

runs/ID/upload/...              the upload, under its own relative paths
runs/ID/results/JOB-ATTEMPT/... what one attempt's `Analysis.save` wrote; never changed afterwards
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage
from msgspec import structs

from kernelscope_analysis.readers import without_unused_files
from kernelscope_analysis.report import Report
from kernelscope_analysis.scenarios import replay_name
from kernelscope_web.jobs.models import Job
from kernelscope_web.runs.models import Run


def local_upload(run: Run, scratch: Path) -> list[Path]:
    """Return the upload's top-level files and folders on this machine's disk, under their own names."""
    files = list(run.files.all())
    if isinstance(default_storage, FileSystemStorage):
        root = Path(default_storage.path(run.upload_folder))
    else:
        root = scratch
        for file in files:
            (root / file.path).parent.mkdir(parents=True, exist_ok=True)
            with default_storage.open(file.storage_name) as source, (root / file.path).open("wb") as copy:
                shutil.copyfileobj(source, copy)
    return sorted({root / file.entry for file in files})


def results_folder(run: Run, job: Job, attempt: int | None = None) -> str:
    """Return the attempt's own folder, so that a stale worker overwrites nothing. The names sort by age."""
    return f"{run.folder}/results/{job.pk:012}-{attempt or job.attempt:02}"


def save_results(folder: str, root: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as content:
            default_storage.save(f"{folder}/{path.relative_to(root).as_posix()}", File(content))


def delete_results_before(folder: str) -> None:
    parent, _, name = folder.rpartition("/")
    with suppress(FileNotFoundError):
        for sibling in default_storage.listdir(parent)[0]:
            if sibling < name:
                delete_folder(f"{parent}/{sibling}")


def delete_results_of(run: Run, job: Job) -> None:
    for attempt in range(1, job.attempt + 1):
        delete_folder(results_folder(run, job, attempt))


def files_under(folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        yield from (f"{folder}/{name}" for name in files)
        for name in folders:
            yield from files_under(f"{folder}/{name}")


def delete_folder(folder: str) -> None:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        for name in folders:
            delete_folder(f"{folder}/{name}")
        for name in files:
            default_storage.delete(f"{folder}/{name}")
        default_storage.delete(folder)


def delete_entry(run: Run, entry: str) -> None:
    """Delete a top-level file or folder of the upload."""
    name = f"{run.upload_folder}/{entry}"
    if entry in default_storage.listdir(run.upload_folder)[0]:
        delete_folder(name)
    else:
        default_storage.delete(name)


def open_report(run: Run) -> File:
    if run.shared_as:
        return ContentFile(read_report(run).to_json())
    return default_storage.open(f"{run.results_folder}/report.json")


def read_report(run: Run) -> Report:
    """Return the report. It is cached and shared between requests, so do not change it."""
    report = _read_report(run.results_folder)
    return structs.replace(report, warnings=without_unused_files(report.warnings)) if run.shared_as else report


@lru_cache(maxsize=32)
def _read_report(folder: str) -> Report:
    with default_storage.open(f"{folder}/report.json") as file:
        return Report.from_json(file.read())


def read_replay(run: Run) -> bytes | None:
    """Return the stored replay, or None for a run with no timeline."""
    name = f"{run.results_folder}/{replay_name(run.step_kind)}"
    with suppress(FileNotFoundError), default_storage.open(name) as file:
        return file.read()
    return None


def read_part(name: str, offset: int, size: int) -> bytes:
    """Return some bytes of a file, without fetching the rest."""
    with default_storage.open(name) as file:
        if remote := getattr(file, "obj", None):  # any other read of a file on S3 downloads all of it
            return remote.get(Range=f"bytes={offset}-{offset + size - 1}")["Body"].read()
        file.seek(offset)
        return file.read(size)

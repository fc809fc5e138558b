"""A bundle: one zip file with a recording's files, and `bundle.json` for what they do not say themselves."""

import json
import os
import shutil
import time
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

VERSION = 1  # rises only when an older reader would misread a bundle; a new field keeps it
MANIFEST = "bundle.json"


@dataclass
class CpuUse:
    cores: float  # that the process may use
    loop_threads: int  # that compute a step
    loop_utilization: float  # of the thread that runs the loop, from 0 to 1
    worker_utilization: float  # of its worker processes together, in cores


@dataclass
class Manifest:
    device: Literal["gpu", "cpu"] = "gpu"
    rank: int | None = None
    world_size: int | None = None
    step_ms: float | None = None  # without any profiler
    environment: dict[str, str] = field(default_factory=dict)
    health: dict[str, Any] | None = None  # from gpus.watch
    calibration: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    host_ms: float | None = None  # to issue one step to an idle GPU, without any profiler
    batch_wait_ms: float | None = None  # for a DataLoader, in the timed steps
    loader_workers: int | None = None  # likewise
    cpu: CpuUse | None = None  # likewise


def write(path: Path, manifest: Manifest, files: Mapping[str, Path]) -> Path:
    """Writes the bundle atomically. `files` maps each name in the bundle to its file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            archive.writestr(MANIFEST, json.dumps({"kernelscope_bundle": VERSION, **asdict(manifest)}, indent=1))
            for name, file in files.items():
                with file.open("rb") as content, archive.open(name, "w", force_zip64=True) as member:
                    shutil.copyfileobj(content, member)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def named(files: Iterable[Path], folder: Path) -> dict[str, Path]:
    """Names a folder's files for `write`. A bundle may hold other bundles, such as one for each rank."""
    return {file.relative_to(folder).as_posix(): file for file in files}


def dated_name() -> str:
    return time.strftime("kernelscope-%Y%m%d-%H%M%S")


def unused(folder: Path, stem: str, suffix: str = ".zip") -> Path:
    path, count = folder / f"{stem}{suffix}", 1
    while path.exists():
        path = folder / f"{stem}-{(count := count + 1)}{suffix}"
    return path

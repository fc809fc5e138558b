"""A sandbox for the user's own files, on the user's own machine."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import psutil

from kernelscope import gpus
from kernelscope.harness.sandbox import Limits, Sandbox, compiler_caches, private_copies, python_folders
from kernelscope.harness.sandbox.bubblewrap import IN_MEMORY, ROOT
from kernelscope.harness.sandbox.mirror import mirror

MAX_NESTED = 500  # a user's folder may hold a dataset, and the disk limit's watcher reads every link
MAX_LINKED = 8  # each costs a probe, and without overlays hundreds of mounts
GPU_DEVICES = ("nvidia*", "kfd", "dri", "dxg")
VIRTUAL_FOLDERS = r"/(proc|sys|dev(?!/shm/.))/"
CACHE_SETTINGS = ("XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE", "TORCH_HOME")  # libraries put locks there
SETTINGS = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    *("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH", "CC", "CXX"),
)


def local_sandbox(
    folder: Path, files: Sequence[Path], python: str, isolated: bool, gpu: gpus.Gpu | None = None
) -> Sandbox:
    """Makes a sandbox that sees `python`, the folders of `files`, and one GPU or all. It has no time limit."""
    limits, devices = _limits(), _devices()
    visible = [gpu] if gpu else gpus.visible()
    defaults = visible[0].compiler_variables if len({gpu.architecture for gpu in visible}) == 1 else {}
    folder.mkdir(exist_ok=True)
    for file in files:
        _link_siblings(file, folder)
    environment = defaults | {name: value for name, value in os.environ.items() if name in SETTINGS or not isolated}
    if gpu:
        environment = {name: value for name, value in environment.items() if not name.endswith("_VISIBLE_DEVICES")}
        environment |= gpu.variables
    environment["PATH"] = os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", os.defpath)])
    if not isolated:
        return Sandbox(folder, environment=environment, limits=limits, isolated=False)
    environment |= {"HOME": str(folder), **compiler_caches(folder)}
    read_only = [*python_folders(python), *(path for file in files for path in _with_siblings(file))]
    return Sandbox(folder, read_only, devices, environment, limits)


def script_sandbox(folder: Path, command: Sequence[str], working_folder: Path) -> Sandbox:
    """Makes a sandbox that has the user's variables and reads all their files, but changes only private copies.

    It can write in the working folder, the folders linked in it, the home folder, /tmp, and wherever the command's
    words point.
    """
    folder.mkdir(exist_ok=True)
    named = [working_folder / os.path.expanduser(word.rpartition("=")[2]) for word in command[1:]]  # noqa: PTH111
    places = [next(each for each in (path, *path.parents) if os.path.isdir(each)) for path in named]  # noqa: PTH112
    places += [working_folder, Path.home(), Path("/tmp"), Path(tempfile.gettempdir())]
    links = [each for each in (Path.home() / ".cache", *sorted(working_folder.glob("*"))) if os.path.islink(each)]  # noqa: PTH114
    places += [each for each in links if os.path.isdir(each)][:MAX_LINKED]  # noqa: PTH112
    places += [Path(os.environ[name]) for name in CACHE_SETTINGS if name in os.environ]
    copies = private_copies.mounts(each for each in places if not re.match(VIRTUAL_FOLDERS, f"{each.resolve()}/"))
    caches = {name: path for name, path in compiler_caches(folder).items() if name != "XDG_CACHE_HOME"}
    return Sandbox(folder, [ROOT], _devices(), {**os.environ, **caches}, _limits(), copies=copies)


def _limits() -> Limits:
    return Limits(seconds=float("inf"), memory_bytes=psutil.virtual_memory().total)


def _devices() -> list[Path]:
    gpus.nvidia.make_device_nodes()
    return [path for pattern in GPU_DEVICES for path in Path("/dev").glob(pattern)]


def _link_siblings(file: Path, folder: Path) -> None:
    """Links the files beside this one, so that relative paths work. A compiler's folder must stay writable."""
    entries = file.parent.glob("[!.]*") if _has_own_folder(file) else ()
    mirror((entry for entry in entries if not os.path.lexists(entry / "build.ninja")), folder, MAX_NESTED)


def _has_own_folder(file: Path) -> bool:
    """Returns False for a file directly in /, /tmp or /dev/shm, which a sandbox cannot share."""
    return str(file.parent) not in ("/", *IN_MEMORY)


def _with_siblings(file: Path) -> list[Path]:
    return [file.parent] if _has_own_folder(file) else [file, *file.parent.glob("*.py")]

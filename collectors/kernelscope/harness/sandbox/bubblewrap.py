"""What a sandbox can see: the system's programs, what its caller names, and nothing else."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

PACKAGE_FOLDER = Path(__file__).parents[2]
ROOT = Path("/")
ISOLATION = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--new-session"]
# Of /etc and /opt, only what linkers, compilers and GPU toolkits need.
SYSTEM = [
    *("usr", "bin", "sbin", "lib*", "sys"),
    *("etc/alternatives", "etc/ld.so.*", "etc/passwd", "etc/group", "etc/localtime", "etc/os-release"),
    *("opt/cuda*", "opt/nvidia", "opt/rocm*", "opt/amdgpu"),
]
IN_MEMORY = ("/tmp", "/dev/shm")
APPARMOR_SETTING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

# Linux lets a sandbox mount its own /proc only where some mount of /proc has no part covered, and NVIDIA's container
# runtime covers /proc/driver/nvidia. With CAP_SYS_ADMIN, this makes such a mount in a private mount namespace.
_FRESH_PROC = ("unshare", "--mount-proc")
_COVERED_PROC = (
    "bubblewrap cannot mount /proc, since this container covers a part of it. Start the container with "
    "`--security-opt systempaths=unconfined --volume /proc:/root/proc`, and run as a user other than root"
)
_APPARMOR = (
    "AppArmor keeps bubblewrap from making user namespaces, as on Ubuntu 24.04. Load its profile on the host: "
    "`sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
)


def wrapper(
    folder: Path,
    read_only: Iterable[Path],
    devices: Iterable[Path],
    memory_bytes: int,
    copies: Mapping[Path, list[str]] | None = None,
    working_folder: Path | None = None,
) -> list[str]:
    """Returns the start of a sandboxed command line. Every path is the same inside as outside."""
    arguments = _bwrap(folder, read_only, devices, memory_bytes, copies or {})
    return [*_prefix(), *arguments, "--chdir", str((working_folder or folder).absolute()), "--"]


def _bwrap(
    folder: Path,
    read_only: Iterable[Path],
    devices: Iterable[Path],
    memory_bytes: int,
    copies: Mapping[Path, list[str]],
) -> list[str]:
    command, shown = [shutil.which("bwrap") or "bwrap", *ISOLATION, "--die-with-parent"], set(read_only)
    if ROOT in shown:  # /run holds the sockets of the machine's services
        command += ["--ro-bind", "/", "/", *["--tmpfs", "/run"] * Path("/run").is_dir()]
    else:
        shown |= {path for pattern in SYSTEM for path in ROOT.glob(pattern)}
    command += ["--proc", "/proc", "--dev", "/dev"]
    for name in IN_MEMORY:
        command += ["--size", str(memory_bytes), "--tmpfs", name]
    kinds = {path.absolute(): "--ro-bind-try" for path in shown - {ROOT}}
    kinds |= dict.fromkeys(devices, "--dev-bind-try") | {folder.absolute(): "--bind"}
    mounts = {
        path: [kind, str(path), str(path)]
        for path, kind in kinds.items()
        if not any(kinds.get(parent) == kind for parent in path.parents)
    }
    mounts = {**mounts, **copies, folder.absolute(): mounts[folder.absolute()]}
    for path in sorted(mounts):  # a folder before what lies in it
        command += mounts[path]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/"]


def why_unavailable() -> str | None:
    """Returns the reason, or None where this machine can make a sandbox."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed (on Debian and Ubuntu: `apt install bubblewrap`)"
    if not (error := _probe(_prefix())):
        return None
    if "mount proc" in error:
        return f"{_COVERED_PROC} ({error})"
    is_denied = "Permission denied" in error or "Operation not permitted" in error
    if is_denied and APPARMOR_SETTING.exists() and APPARMOR_SETTING.read_text().strip() == "1":
        return f"{_APPARMOR} ({error})"
    return f"bubblewrap cannot start. It needs version 0.8 or later, and user namespaces ({error})"


def _prefix() -> tuple[str, ...]:
    return _FRESH_PROC if "mount proc" in _probe(()) and not _probe(_FRESH_PROC) else ()


@cache
def _probe(prefix: tuple[str, ...]) -> str:
    """Returns the error of an empty sandbox that is started behind this prefix, or "" if it runs."""
    try:
        done = subprocess.run(
            [*prefix, *_bwrap(Path("/usr"), [], [], 4096, {}), "true"], capture_output=True, check=False
        )
    except OSError as error:
        return str(error)
    return (done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}") if done.returncode else ""


@cache
def python_folders(python: str) -> tuple[Path, ...]:
    """Lists what this interpreter needs to run and to import `kernelscope`, for `read_only`."""
    question = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix, *sys.path]))"
    answer = subprocess.run([python, "-I", "-c", question], capture_output=True, check=True).stdout
    folders = [*map(Path, json.loads(answer)), PACKAGE_FOLDER, *_links_to(Path(python))]
    return tuple({path for folder in folders if folder.exists() for path in (folder, folder.resolve())})


def _links_to(program: Path) -> list[Path]:
    """Lists the folders along a chain of links, such as a virtual environment's interpreter."""
    if not program.is_symlink():
        return [program]
    return [program.parent, *_links_to(program.parent / program.readlink())]

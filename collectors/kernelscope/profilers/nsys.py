"""A timeline from Nsight Systems."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from kernelscope.profilers.running import Capture, Runner, written
from kernelscope.recording.tracing import OUTER_PROFILER

FLAGS = ("--trace=cuda,nvtx", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none", "--force-overwrite=true")

_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
# What the analysis reads, with the columns that refer to texts. The other tables hold the environment.
_KEPT = {
    _ACTIVITY + "KERNEL": ("demangledName", "shortName"),
    _ACTIVITY + "RUNTIME": ("nameId",),
    "NVTX_EVENTS": ("textId",),
    **dict.fromkeys((_ACTIVITY + kind for kind in ("MEMCPY", "MEMSET", "GRAPH_TRACE")), ()),
    **dict.fromkeys(("TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE", "TARGET_INFO_SESSION_START_TIME", "MPI_RANKS"), ()),
}
NO_KERNELS = "Nsight Systems traced no kernel: the program launched none, or this release is too old for the driver."
NO_REPORT = (
    "Nsight Systems made no report, so there is no timeline. Its importer needs libdw (`apt install libdw1`). "
    "Install that, or the whole of Nsight Systems, or call `kernelscope.profile` in the program."
)


def timeline(nsys: str, command: Sequence[str], folder: Path, runner: Runner) -> Capture:
    report, export = folder / "report.nsys-rep", folder / "export.sqlite"
    outcome = runner([nsys, "profile", *FLAGS, f"--output={report}", *command], {OUTER_PROFILER: "nsys"})
    if written(folder, report.name):
        runner([nsys, "export", "--type=sqlite", "--quiet=true", f"--output={export}", str(report)], {})
    with suppress(sqlite3.Error):
        if written(folder, export.name):
            tables = copy_without_environment(export, copy := folder / "nsys.sqlite")
            has_kernels = _ACTIVITY + "KERNEL" in tables
            return Capture([copy], [], outcome) if has_kernels else Capture([], [NO_KERNELS], outcome)
    return Capture(warnings=[NO_REPORT], outcome=outcome)


def copy_without_environment(export: Path, copy: Path) -> set[str]:
    """Returns the tables that were kept."""
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(copy.absolute().as_uri(), uri=True)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        database.execute("ATTACH ? AS export", (f"{export.absolute().as_uri()}?immutable=1",))
        tables = {name for (name,) in database.execute("SELECT name FROM export.sqlite_master WHERE type = 'table'")}
        used = ["SELECT NULL"]
        for table in sorted(tables & _KEPT.keys()):
            database.execute(f"CREATE TABLE main.{table} AS SELECT * FROM export.{table}")
            columns = {row[1] for row in database.execute(f"PRAGMA main.table_info({table})")}
            used += [f"SELECT {column} FROM main.{table}" for column in _KEPT[table] if column in columns]
        texts = f"SELECT * FROM export.StringIds WHERE id IN ({' UNION '.join(used)})"
        database.execute(f"CREATE TABLE main.StringIds AS {texts if 'StringIds' in tables else 'SELECT 0 AS id'}")
        database.commit()
    return tables & _KEPT.keys()

"""Read `kernel_details.csv` of `torch_npu` and `op_summary` of msprof, which differ in little but their titles."""

import re
from collections.abc import Sequence

import numpy as np

from kernelscope_analysis.profile import ABSENT, Device, GpuWork, Ints, Operators, Profile, Work
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.ascend import tasks, trace_view
from kernelscope_analysis.readers.parsing.columns import MAX_DURATION_NS, Memo, TableBuilder, finish_timeline
from kernelscope_analysis.readers.parsing.csv_table import CsvTable, has_table
from kernelscope_analysis.readers.parsing.operators import OperatorRows

FORMAT = "Ascend kernel table"

_SIGNATURES = ("acceleratorcore", "name", "starttime", "duration"), ("taskstarttime", "opname", "taskduration")
_SHAPES = ("inputshapes", "inputdatatypes", "outputshapes", "outputdatatypes")
_SAME_START_NS = 500  # the table's times went through a float, which holds them to a quarter of a microsecond


def recognises(source: Source) -> bool:
    return has_table(source, *_SIGNATURES)


def read(source: Source) -> list[Profile]:
    profile, table, work = Profile(FORMAT, source.name), CsvTable(source, *_SIGNATURES), TableBuilder(GpuWork)
    operators, strings = OperatorRows(), profile.strings
    operator = Memo(lambda row: operators.row(tasks.describe(row[0], tasks.shapes(*row[1:3]), tasks.shapes(*row[3:]))))
    for rows in table:
        names, types = rows.texts("name", "opname"), rows.texts("type", "optype")
        duration = rows.durations("duration", "taskduration")
        work.add(
            start_ns=rows.timestamps("starttime", "taskstarttime"),
            duration_ns=np.where(duration < MAX_DURATION_NS, duration, ABSENT),
            name=strings.codes(map(_kernel_name, names, types)),
            work=Work.KERNEL,
            device=rows.integers("deviceid").clip(min=0),
            stream=rows.integers("streamid"),
            collective=[strings.code(kind) if kind else ABSENT for kind in map(tasks.collective_of, names)],
            operator=[operator[row] for row in zip(types, *map(rows.texts, _SHAPES), strict=True)],
            step=rows.integers("stepid"),
        )
    profile.gpu, profile.operators = work.build(), operators.build(strings)
    trace_view.count_collectives_once(profile)
    profile.devices = {device: Device(vendor="huawei") for device in np.unique(profile.gpu.device).tolist()}
    profile.warnings += table.warnings
    return [finish_timeline(profile)]


def joined(profiles: Sequence[Profile]) -> list[Profile]:
    """Give each trace the shapes and costs of its table, and leave that table out."""
    traces, used = [each for each in profiles if each.format == trace_view.FORMAT], set[int]()
    for table in (each for each in profiles if each.format == FORMAT and len(each.gpu)):
        for trace in traces:
            rows = _same_kernels(trace, table)
            if (rows != ABSENT).sum() > len(table.gpu) / 2:
                _take_operators(trace, table, rows)
                trace.warnings += table.warnings
                used.add(id(table))
    return [each for each in profiles if id(each) not in used]


def _kernel_name(name: str, op_type: str) -> str:
    """Return a name that all calls share. Collectives, and operators that are compiled on the spot, are numbered."""
    if collective := tasks.collective_of(name):
        return f"hcom_{collective}"
    is_numbered = re.search(r"\d$|\d/", name) and not name.startswith("aclnn") and op_type not in ("", "N/A")
    return op_type if is_numbered else name or "unnamed kernel"


def _same_kernels(trace: Profile, table: Profile) -> Ints:
    """Return the table's row for each of the trace's, by start and duration, or ABSENT."""
    order = np.argsort(table.gpu.start_ns, kind="stable")
    starts, wanted = table.gpu.start_ns[order], trace.gpu.start_ns + (trace.origin_ns - table.origin_ns)
    rows = np.full(len(wanted), ABSENT)
    for later in (2, 1, 0):  # kernels of several streams may start together
        at = (np.searchsorted(starts, wanted - _SAME_START_NS) + later).clip(max=len(order) - 1)
        is_as_long = abs(table.gpu.duration_ns[order[at]] - trace.gpu.duration_ns) <= 20
        rows = np.where((abs(starts[at] - wanted) <= _SAME_START_NS) & is_as_long, order[at], rows)
    return rows


def _take_operators(trace: Profile, table: Profile, rows: Ints) -> None:
    codes = np.array([*trace.strings.codes(table.strings.texts), ABSENT])
    texts = {name: codes[getattr(table.operators, name)] for name in Operators.TEXT}
    operators = table.operators.replace(**texts)
    if len(trace.ranges):  # PyTorch's operators are the ones that users know
        operators = operators.replace(name=ABSENT)
    found = np.append(table.gpu.operator, ABSENT)[rows]
    trace.gpu.operator = np.where(found == ABSENT, trace.gpu.operator, found + len(trace.operators))
    trace.operators = Operators.concatenate([trace.operators, operators])

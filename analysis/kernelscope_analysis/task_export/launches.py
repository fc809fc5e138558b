"""Find the operator call that launched a kernel."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kernelscope_analysis.metrics.attribution import place_of_calls
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.operators.inputs import parse_inputs
from kernelscope_analysis.profile import ABSENT, Calls, GpuWork, Profile, RangeKind, Ranges, Table, mapped
from kernelscope_analysis.storage import read_table

MAX_LEVELS = 6  # the deepest of PyTorch's own dispatches, from attention to a vendor's kernel, takes four

AnyTable = TypeVar("AnyTable", bound=Table)


class OperatorCall(NamedTuple):
    operator: str
    inputs: str  # as Ranges.inputs


def enclosing_calls(profile: Profile, kernel_name: str) -> list[OperatorCall]:
    """Return the operator calls around the kernel's costliest kind of launch, innermost first."""
    gpu = profile.gpu.take(where_text(profile.strings, profile.gpu.name, kernel_name.__eq__))
    return _around(profile, _operators(profile), gpu, kernel_name)


def calls_by_kernel(profile: Profile) -> Iterator[tuple[str, list[OperatorCall]]]:
    """Yield the enclosing calls of every kernel."""
    operators = _operators(profile)
    for rows in groups(np.arange(len(profile.gpu) if len(operators.rows) else 0), profile.gpu.name):
        name = profile.strings[profile.gpu.name[rows[0]]]
        yield name, _around(profile, operators, profile.gpu.take(rows), name)


def _operators(profile: Profile) -> Nest:
    return Nest(profile.ranges, profile.ranges.kind == RangeKind.OPERATOR)


def _around(profile: Profile, operators: Nest, gpu: GpuWork, kernel_name: str) -> list[OperatorCall]:
    strings = profile.strings
    nodes = operators.innermost(*place_of_calls(profile, gpu.call))
    # On the CPU, an operator stands in for the kernel, and its first child may begin at the same moment.
    if kernel_name.startswith("aten::"):
        itself = operators.nearest(nodes, operators.named(strings, kernel_name.__eq__))
        nodes = np.where(itself == ABSENT, nodes, itself)
    first: dict[str, int] = {}
    shapes = mapped(
        operators.column("inputs", nodes), lambda code: first.setdefault(str(parse_inputs(strings[code])), code)
    )
    alike = groups(np.flatnonzero(nodes != ABSENT), operators.column("name", nodes), shapes)
    heaviest = max(alike, key=lambda rows: gpu.duration_ns[rows].sum(), default=None)
    calls: list[OperatorCall] = []
    node = ABSENT if heaviest is None else nodes[heaviest].max()
    while node != ABSENT and len(calls) < MAX_LEVELS:
        row = operators.rows[node]
        calls.append(OperatorCall(strings[profile.ranges.name[row]], strings[profile.ranges.inputs[row]]))
        node = operators.parent[node]
    return calls


def stored_launches(open_file: Callable[[str], AbstractContextManager[Any]], process: int) -> Profile:
    """Read the parts of one process that `enclosing_calls` needs from its Parquet tables."""
    import pandas as pd

    profile = Profile("Stored tables")

    def read(name: str, kind: type[AnyTable], *columns: str) -> AnyTable:
        try:
            with open_file(f"{process}.{name}.parquet") as file:
                frame = read_table(file, columns)
        except FileNotFoundError:  # a table without rows is not stored
            return kind()
        arrays = {}
        for column in columns:
            if column in kind.TEXT:
                indexes, texts = pd.factorize(frame[column])
                arrays[column] = np.array([*profile.strings.codes(texts), ABSENT])[indexes]
            else:
                arrays[column] = frame[column].to_numpy(np.int64, na_value=ABSENT)
        return kind(**arrays)

    profile.gpu = read("gpu", GpuWork, "name", "call", "duration_ns")
    profile.calls = read("calls", Calls, "thread", "start_ns", "duration_ns")
    profile.ranges = read("ranges", Ranges, "name", "inputs", "kind", "thread", "start_ns", "duration_ns")
    return profile

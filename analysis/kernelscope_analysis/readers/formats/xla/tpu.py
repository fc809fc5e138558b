"""Interpret a TPU's plane. Its work is on one line, and its other lines are views of the same time."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kernelscope_analysis.profile import ABSENT, Direction, Profile, Strings, Work
from kernelscope_analysis.readers.formats.xla.events import Event, Stats
from kernelscope_analysis.readers.formats.xla.operators import of_tpu_op
from kernelscope_analysis.readers.parsing.operators import OperatorRows

OPS, PROGRAMS = "XLA Ops", "XLA Modules"
COLUMNS = ("name", "work", "direction", "collective", "operator")

_CONTROL_FLOW = re.compile(r"(while|conditional|call)(\.\d+)*")
_COLLECTIVE = re.compile(r"all-(reduce|gather|to-all)|reduce-scatter|collective-permute")
_TRANSFER = re.compile(r"^(copy|(dynamic-)?(update-)?slice)-(start|done)|^(in|out)feed|^host ")
_ON_HOST = "S(5)"  # the memory space, in a shape's layout


def holds_others(op: Event) -> bool:
    return bool(_CONTROL_FLOW.fullmatch(str(op.stats.hlo_category or op.name)))


def columns(name: str, stats: Stats, strings: Strings, operators: OperatorRows) -> tuple[int, ...]:
    """Return an op's `COLUMNS`. An asynchronous copy's ops start it and wait for it, and so have no bytes."""
    labels, code = (str(stats.hlo_category), name), strings.code(name or "unnamed op")
    if any(map(_TRANSFER.search, labels)):
        return code, Work.COPY, _direction(str(stats.long_name)), ABSENT, ABSENT
    collective = next(filter(None, map(_COLLECTIVE.search, labels)), None)
    kind = strings.code(collective[0].replace("-", "_")) if collective else ABSENT
    return code, Work.KERNEL, ABSENT, kind, operators.row(of_tpu_op(name, stats))


def mark_programs(profile: Profile, runs: Sequence[Event]) -> None:
    """Take each run of the costliest program as a step, and tell apart the ops that share a name across programs."""
    if not (runs := sorted((run for run in runs if run.duration_ns >= 0), key=lambda run: run.start_ns)):
        return
    gpu, strings, time = profile.gpu, profile.strings, Counter[str]()
    for run in runs:
        time[run.name] += run.duration_ns
    [(main, _)] = time.most_common(1)
    starts = [run.start_ns for run in runs if run.name == main]
    gpu.step = np.searchsorted(starts, gpu.start_ns, side="right") - 1

    programs = np.array(strings.codes(run.name.rpartition("(")[0] or run.name for run in runs))
    program = programs[(np.searchsorted([run.start_ns for run in runs], gpu.start_ns, side="right") - 1).clip(min=0)]
    own = strings.code(main.rpartition("(")[0] or main)
    pairs, each = np.unique(np.c_[gpu.name, program], axis=0, return_inverse=True)
    names = [op if of == own else strings.code(f"{strings[op]} in {strings[of]}") for op, of in pairs.tolist()]
    gpu.name = np.array(names)[each.ravel()]


def _direction(instruction: str) -> int:
    result, found, operands = instruction.partition(" copy-done(")
    if not found:
        return ABSENT
    if _ON_HOST in result:
        return Direction.TO_HOST
    return Direction.TO_DEVICE if _ON_HOST in operands else Direction.ON_DEVICE

"""Fill a Profile for each device from XLA's events. One program runs on all of them, as on the ranks of a job."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import (
    ABSENT,
    Calls,
    Device,
    Direction,
    GpuWork,
    Ints,
    Profile,
    RangeKind,
    Ranges,
    Work,
)
from kernelscope_analysis.readers.formats.xla import operators, tpu
from kernelscope_analysis.readers.formats.xla.events import Event, Line, Value, detail, device_of
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.columns import Memo, TableBuilder, api_name, finish_timeline
from kernelscope_analysis.readers.parsing.markers import copy_direction, in_operators, transfer_columns
from kernelscope_analysis.readers.parsing.operators import OperatorRows

_LAUNCH = [*(f"{part}_{axis}" for part in ("grid", "block") for axis in "xyz"), "registers", "shared_bytes"]
_API_CALL = re.compile(r"((?:cu|cuda|hip)[A-Z]\w+)(?: \(.*\))?")
_NATIVE = re.compile(r"::|^PJRT_|^(cu|hip)[A-Z]|jax\.Array|^(Batched)?(DevicePut|CopyToDevice)|^shard_arg")
_COPY_CALLS: dict[int, str] = {Direction.TO_DEVICE: "cuMemcpyHtoDAsync", Direction.TO_HOST: "cuMemcpyDtoHAsync"}


class Assembly:
    def __init__(self, profile: Profile, programs: operators.Programs = lambda number: None) -> None:
        self.profile, self._strings = profile, profile.strings
        self._gpu, self._calls, self._ranges = TableBuilder(GpuWork), TableBuilder(Calls), TableBuilder(Ranges)
        self._call_ids: list[int] = []
        self._operators = OperatorRows()
        self._operator = Memo(lambda key: self._operators.row(operators.of_kernel(key[0], key[1], programs)))
        self._tpu_op = Memo(lambda key: tpu.columns(key[0], key[1], self._strings, self._operators))
        self._launch = Memo(_launch_config)
        self._threads: dict[Line, int] = {}
        self._runs: dict[int, list[Event]] = defaultdict(list)  # of programs, by TPU

    def add(self, line: Line, events: Sequence[Event]) -> None:
        kind, device = device_of(line.plane)
        if kind == "GPU":
            # Other lines repeat these events' time under other names, and have no details.
            self._add_kernels(line, device, [event for event in events if event.stats.kernel_details])
            self._add_transfers(line, device, [e for e in events if e.stats.memcpy_details or e.stats.memset_details])
        elif kind == "TPU" and line.name == tpu.OPS:
            self._add_ops(device, [event for event in events if not tpu.holds_others(event)])
        elif kind == "TPU" and line.name == tpu.PROGRAMS:
            self._runs[device] += events
        elif "/device:" not in line.plane:
            thread = self._threads.setdefault(line, len(self._threads))
            self._add_calls(thread, [event for event in events if event.stats.correlation_id])
            self._add_ranges(thread, [e for e in events if e.duration_ns > 0 and not e.stats.correlation_id])

    def finish(self) -> list[Profile]:
        whole, ids = self.profile, np.array(self._call_ids, np.int64)
        gpu, calls = self._gpu.build(), self._calls.build()
        whole.ranges, whole.operators = self._ranges.build(), self._operators.build(self._strings)
        whole.ranges.kind = _with_internals(whole)
        is_jax = "JAX" in whole.environment or any(text.startswith(("Pjit", "jit(")) for text in self._strings.texts)
        whole.framework = "JAX" if is_jax else "TensorFlow"
        # A launch into a graph under construction runs nothing, and no call marks the capture.
        names = {self._strings[code]: code for code in np.unique(calls.name).tolist()}
        is_captured = (calls.name == names.get("cuLaunchKernel")) & any("Graph" in name for name in names)
        is_shared = ~np.isin(ids, gpu.call) & ~is_captured
        profiles = []
        for device in np.unique(gpu.device[gpu.work == Work.KERNEL]).tolist():
            own = gpu.take(gpu.device == device)
            own = own.take(np.lexsort((own.duration_ns, own.start_ns)))  # an op of no length may share a start
            kept = is_shared | np.isin(ids, own.call)
            profile = replace(whole, gpu=own, calls=calls.take(kept), warnings=list(whole.warnings))
            profile.devices = {device: whole.devices[device]} if device in whole.devices else {}
            tpu.mark_programs(profile, self._runs[device])
            profiles.append(finish_timeline(profile, ids[kept]))
        return profiles or [whole]

    def _add_kernels(self, line: Line, device: int, events: list[Event]) -> None:
        configs = np.array([self._launch[e.stats.kernel_details] for e in events], np.int64).reshape(-1, len(_LAUNCH))
        self._gpu.add(
            **_on_gpu(line, device, events),
            **dict(zip(_LAUNCH, configs.T, strict=True)),
            name=self._strings.codes(event.name.removesuffix(".kd") or "unnamed kernel" for event in events),
            work=Work.KERNEL,
            operator=[self._operator[e.name, structs.replace(e.stats, correlation_id="")] for e in events],
        )

    def _add_transfers(self, line: Line, device: int, events: list[Event]) -> None:
        details = [str(event.stats.memcpy_details or event.stats.memset_details) for event in events]
        self._gpu.add(
            **_on_gpu(line, device, events),
            **transfer_columns((event.name for event in events), self._strings),
            bytes=[detail(text, "size|num_bytes") for text in details],
            pageable=[1 if ":pageable" in text else 0 if ":pinned" in text else ABSENT for text in details],
        )

    def _add_ops(self, device: int, events: list[Event]) -> None:
        self.profile.devices.setdefault(device, Device(vendor="google"))
        rows = np.array([self._tpu_op[e.name, e.stats] for e in events], np.int64).reshape(-1, len(tpu.COLUMNS))
        self._gpu.add(**_spans(events), **dict(zip(tpu.COLUMNS, rows.T, strict=True)), device=device, stream=0)

    def _add_calls(self, thread: int, events: list[Event]) -> None:
        self._call_ids += [whole_number(event.stats.correlation_id) for event in events]
        self._calls.add(**_spans(events), name=self._strings.codes(_call_name(e.name) for e in events), thread=thread)

    def _add_ranges(self, thread: int, events: list[Event]) -> None:
        names, kinds = self._strings.codes(map(_range_name, events)), [*map(_range_kind, events)]
        self._ranges.add(**_spans(events), name=names, thread=thread, kind=kinds)


def _with_internals(profile: Profile) -> Ints:
    """Return the ranges' kinds. XLA marks its own work as a program marks its ranges, but in calls or other threads."""
    ranges = profile.ranges
    is_named = ranges.kind == RangeKind.ANNOTATION
    is_native = where_text(profile.strings, ranges.name, _NATIVE.search)
    is_own = is_native | in_operators(ranges) | ~np.isin(ranges.thread, ranges.thread[~is_named])
    return np.where(is_named & is_own, RangeKind.INTERNAL, ranges.kind)


def _spans(events: Sequence[Event]) -> dict[str, Ints]:
    start, duration = np.array([event[1:3] for event in events], np.int64).reshape(-1, 2).T
    return {"start_ns": start, "duration_ns": duration}


def _on_gpu(line: Line, device: int, events: Sequence[Event]) -> dict[str, Ints]:
    call = np.array([whole_number(event.stats.correlation_id) for event in events], np.int64)
    return _spans(events) | {"device": np.array(device), "stream": np.array(line.id % 2**31), "call": call}


def _launch_config(details: Value) -> list[int]:
    """Parse details such as `regs:168 static_shared:0 dynamic_shared:200924 grid:2,66,1 block:384,1,1`."""
    shape = re.search(r"grid:(\d+),(\d+),(\d+)\sblock:(\d+),(\d+),(\d+)", str(details))
    parts = [detail(details, name) for name in ("static_shared|shm|group_mem", "dynamic_shared")]
    return [
        *(map(whole_number, shape.groups()) if shape else [ABSENT] * 6),
        detail(details, "regs"),
        parts[0] + max(parts[1], 0),
    ]


def _call_name(name: str) -> str:
    """Return the API call's name. XLA names most calls after the work that they launch."""
    if call := _API_CALL.fullmatch(name):
        return api_name(call[1])
    if name.startswith("Memcpy"):
        return _COPY_CALLS.get(copy_direction(name), "cuMemcpyDtoDAsync")
    return "cuMemsetD32Async" if name.startswith("Memset") else "cuLaunchKernel"


def _range_name(event: Event) -> str:
    """Return a range's name as PyTorch would spell it. XLA spells a Python frame `$model.py:12 step`."""
    if event.stats.step_num is not None:
        return f"{event.name}#{event.stats.step_num}"
    frame = re.fullmatch(r"\$(\S+):(\d+) (.*)", event.name)
    return f"{frame[1]}({frame[2]}): {frame[3]}" if frame else event.name.removeprefix("$")


def _range_kind(event: Event) -> RangeKind:
    if event.stats.step_num is not None:
        return RangeKind.STEP
    if event.name.startswith("$"):
        return RangeKind.FRAME
    return RangeKind.OPERATOR if event.name.startswith("PjitFunction(") else RangeKind.ANNOTATION

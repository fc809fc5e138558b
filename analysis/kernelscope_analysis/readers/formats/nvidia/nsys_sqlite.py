"""Read Nsight Systems' SQLite export, of any schema. The tables of the process's environment are never read."""

import numpy as np

from kernelscope_analysis.calls import WHOLE_GRAPH
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.profile import ABSENT, Calls, Device, Direction, GpuWork, Ints, Profile, Ranges, Work, mapped
from kernelscope_analysis.readers.parsing.columns import (
    TableBuilder,
    api_name,
    finish_timeline,
    graph_nodes,
    spans,
    taken,
)
from kernelscope_analysis.readers.parsing.database import Database
from kernelscope_analysis.readers.parsing.markers import COPY_NAMES, marker_columns

FORMAT = "Nsight Systems export"

_ACTIVITY = "CUPTI_ACTIVITY_KIND_"
_WORK_COLUMNS = ("start", "end", "deviceId", "streamId", "correlationId", "globalPid")
_SHAPE = {f"{part}_{axis}": f"{part}{axis.upper()}" for part in ("grid", "block") for axis in "xyz"}
_KERNEL_COLUMNS = (
    "graphNodeId",
    "demangledName",
    "shortName",
    "registersPerThread",
    "staticSharedMemory",
    "dynamicSharedMemory",
)
_DIRECTIONS = {
    **dict.fromkeys((1, 3, 11), Direction.TO_DEVICE),
    **dict.fromkeys((2, 4, 12), Direction.TO_HOST),
    **dict.fromkeys((5, 6, 7, 8, 13), Direction.ON_DEVICE),
    10: Direction.PEER,
}
_PAGEABLE, _PINNED = 0, 1
_NVTX_RANGES = (59, 60)  # push and pop, start and end
_THREAD_BITS = 24  # of a global id, below the process
_LOW_BITS = (1 << _THREAD_BITS) - 1

_Columns = dict[str, Ints]


def recognises(database: Database) -> bool:
    return "StringIds" in database.tables


def read(database: Database) -> list[Profile]:
    export = _Export(database)
    processes = np.unique(np.r_[export.kernels["globalPid"], export.graphs["globalPid"]] >> _THREAD_BITS).tolist()
    profiles = [export.profile(process) for process in processes] or [Profile(FORMAT, database.name)]
    if graphs := len(export.graphs["start"]):
        profiles[0].warnings.append(
            f"{database.name} holds {plural(graphs, 'CUDA graph launch', 'CUDA graph launches')} without their "
            "kernels, so each counts as one kernel. To see inside them, record with `--cuda-graph-trace=node`."
        )
    profiles[0].warnings += database.warnings
    return profiles


class _Export:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.texts = database.texts("StringIds", "id", "value")
        self.kernels = database.integers(_ACTIVITY + "KERNEL", *_WORK_COLUMNS, *_KERNEL_COLUMNS, *_SHAPE.values())
        self.copies = database.integers(_ACTIVITY + "MEMCPY", *_WORK_COLUMNS, "bytes", "copyKind", "srcKind", "dstKind")
        self.memsets = database.integers(_ACTIVITY + "MEMSET", *_WORK_COLUMNS, "bytes")
        self.graphs = database.integers(_ACTIVITY + "GRAPH_TRACE", *_WORK_COLUMNS, "graphId")
        self.calls = database.integers(_ACTIVITY + "RUNTIME", "start", "end", "globalTid", "correlationId", "nameId")
        self.ranges = database.integers("NVTX_EVENTS", "start", "end", "globalTid", "eventType", "textId")
        self.range_texts = [text for (text,) in database.rows("NVTX_EVENTS", "text")]
        self.ranks = database.integers("MPI_RANKS", "globalTid", "rank")

    def profile(self, process: int) -> Profile:
        profile = Profile(FORMAT, self.database.name)
        profile.gpu = self._work(profile, process)
        profile.calls, call_ids = self._calls(profile, process)
        profile.ranges = self._ranges(profile, process)
        profile.devices = self._devices(np.unique(profile.gpu.device).tolist(), process)
        profile.rank = next(iter(_of(self.ranks, "globalTid", process)["rank"].tolist()), None)
        profile.origin_ns = int(
            self.database.integers("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")["utcEpochNs"].max(initial=0)
        )
        return finish_timeline(profile, call_ids)

    def _work(self, profile: Profile, process: int) -> GpuWork:
        kernels, graphs, copies, memsets = (
            _of(rows, "globalPid", process) for rows in (self.kernels, self.graphs, self.copies, self.memsets)
        )
        code, work = profile.strings.code, TableBuilder(GpuWork)
        names = np.where(kernels["demangledName"] == ABSENT, kernels["shortName"], kernels["demangledName"])
        work.add(
            **_common(kernels, Work.KERNEL),
            **{column: kernels[stored] for column, stored in _SHAPE.items()},
            name=mapped(names, lambda key: code(self.texts.get(key) or f"kernel {key}")),
            graph_node=graph_nodes(kernels["graphNodeId"]),
            registers=kernels["registersPerThread"],
            shared_bytes=np.maximum(kernels["staticSharedMemory"] + kernels["dynamicSharedMemory"], ABSENT),
        )
        work.add(
            **_common(graphs, Work.KERNEL), name=mapped(graphs["graphId"], lambda key: code(f"{WHOLE_GRAPH}{key}"))
        )
        direction = mapped(copies["copyKind"], lambda kind: _DIRECTIONS.get(kind, ABSENT))
        host_side = np.where(direction == Direction.TO_DEVICE, copies["srcKind"], copies["dstKind"])
        work.add(
            **_common(copies, Work.COPY),
            name=mapped(direction, lambda way: code(COPY_NAMES[way])),
            bytes=copies["bytes"],
            direction=direction,
            pageable=np.select([host_side == _PAGEABLE, host_side == _PINNED], [1, 0], ABSENT),
        )
        work.add(**_common(memsets, Work.MEMSET), name=code("Memset"), bytes=memsets["bytes"])
        return work.build()

    def _calls(self, profile: Profile, process: int) -> tuple[Calls, Ints]:
        calls = _of(self.calls, "globalTid", process)
        # Some versions record a call twice, one row inside the other, under the same id.
        order = np.argsort(calls["start"], kind="stable")
        ids = calls["correlationId"][order]
        is_first = ids <= 0
        is_first[np.unique(ids, return_index=True)[1]] = True
        keep = order[is_first]
        table = Calls(
            **spans(calls["start"][keep], calls["end"][keep]),
            name=mapped(calls["nameId"][keep], lambda key: profile.strings.code(api_name(self.texts.get(key, "")))),
            thread=calls["globalTid"][keep] & _LOW_BITS,
        )
        return table, calls["correlationId"][keep]

    def _ranges(self, profile: Profile, process: int) -> Ranges:
        events = self.ranges
        is_range = np.isin(events["eventType"], _NVTX_RANGES) & (events["end"] != ABSENT)
        rows = np.flatnonzero((is_range & (events["globalTid"] >> _THREAD_BITS == process))[: len(self.range_texts)])
        labels = [
            str(self.range_texts[row] or self.texts.get(key, "NVTX range"))
            for row, key in zip(rows.tolist(), events["textId"][rows].tolist(), strict=True)
        ]
        return Ranges(
            **spans(events["start"][rows], events["end"][rows]),
            **marker_columns(labels, profile.strings),
            thread=events["globalTid"][rows] & _LOW_BITS,
        )

    def _devices(self, used: list[int], process: int) -> dict[int, Device]:
        numbers = ("id", "smCount", "totalMemory", "clockRate", "memoryBandwidth", "computeMajor", "computeMinor")
        gpus = self.database.integers("TARGET_INFO_GPU", *numbers)
        names = self.database.texts("TARGET_INFO_GPU", "id", "name")
        described = {
            gpu: Device(
                name=names.get(gpu, ""),
                architecture=f"sm_{major}{minor}" if major > 0 else None,
                processors=max(processors, 0) or None,
                memory_bytes=max(memory, 0) or None,
                clock_mhz=max(clock, 0) / 1e6 or None,
                bandwidth_gb_s=max(bandwidth, 0) / 1e9 or None,
            )
            for gpu, processors, memory, clock, bandwidth, major, minor in np.array(list(gpus.values())).T.tolist()
        }
        # A process numbers the GPUs that it may see in its own way.
        visible = self.database.rows("TARGET_INFO_CUDA_DEVICE", "cudaId", "gpuId", "pid")
        gpu_of = dict(self.database.rows("TARGET_INFO_GPU", "cuDevice", "id"))
        gpu_of |= {own: gpu for own, gpu, pid in visible if pid == process & _LOW_BITS}
        return {device: described[gpu] for device in used if (gpu := gpu_of.get(device, device)) in described}


def _of(rows: _Columns, id_column: str, process: int) -> _Columns:
    return taken(rows, rows[id_column] >> _THREAD_BITS == process)


def _common(rows: _Columns, work: Work) -> _Columns:
    return spans(rows["start"], rows["end"]) | {
        "work": np.array(work),
        "device": np.maximum(rows["deviceId"], 0),
        "stream": rows["streamId"],
        "call": rows["correlationId"],
    }

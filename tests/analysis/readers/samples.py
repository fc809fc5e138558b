"""A small file of every format, each describing the same run, and the recordings that tests share."""

import csv
import io
import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kernelscope_analysis.profile import ABSENT, Work
from kernelscope_analysis.readers import read
from tests.analysis.readers import accelerator_samples as others

ROOT = Path(__file__).parents[3]
RECORDINGS = ROOT / "tests/recordings"
SECRET = "hf_sEcReT0123456789"

SCALE, REDUCE = "scale(float const*, float*)", "void reduce<float, 4>(float*)"
# Name, start and duration. Each is launched 5 µs before it starts, with 8 blocks of 256 threads.
KERNELS = [(SCALE if i % 2 else REDUCE, 1_000_000 + 100_000 * i, 12_000 + 1_000 * i) for i in range(40)]
COUNT, TOTAL_NS = len(KERNELS), sum(duration for _, _, duration in KERNELS)
NUMBERED = [(number, *kernel) for number, kernel in enumerate(KERNELS, 1)]
AGENT = {"name": "gfx942", "product_name": "AMD Radeon Graphics", "device_id": 0x74A1, "cu_count": 304, "num_xcc": 8}


def needs(tool):
    if not shutil.which(tool):
        pytest.skip(f"needs `{tool}`: add what .ci/install-nsight prints to PATH")


def recorded(path):
    return lzma.decompress((RECORDINGS / path).read_bytes())


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


def read_one(folder, content, name="upload"):
    [profile] = read(write(folder, {name: content}))
    return profile


def totals(*profiles):
    """Kernels and their nanoseconds, which are None where unknown."""
    count = nanoseconds = 0
    for profile in profiles:
        durations = profile.gpu.duration_ns[profile.gpu.work == Work.KERNEL]
        count += len(durations) + int(profile.sums.calls.sum())
        nanoseconds += int(durations.sum() + profile.sums.total_ns.sum())
    return count, None if any((profile.sums.total_ns == ABSENT).any() for profile in profiles) else nanoseconds


def table(header, rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows([header.split(","), *rows])
    return text.getvalue().encode()


def database(tables, script=""):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA page_size = 512")
        for name, (columns, rows) in tables.items():
            quoted = [f'"{column}"' for column in columns.split()]
            connection.execute(f"CREATE TABLE {name} ({', '.join(quoted)})")
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(quoted))})", rows)
        connection.executescript(script)
        return connection.serialize()


def by_name():
    durations = {name: [ns for kernel, _, ns in KERNELS if kernel == name] for name in (SCALE, REDUCE)}
    return [(name, len(values), sum(values)) for name, values in durations.items()]


def kineto_events(shift_ns=0):
    for number, name, start, ns in NUMBERED:
        ts, args = (start + shift_ns) / 1000, {"correlation": number}
        yield {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": ts - 5, "dur": 3, "args": args}
        args = args | {"device": 0, "stream": 7, "grid": [8, 1, 1], "block": [256, 1, 1]}
        yield {"ph": "X", "cat": "kernel", "name": name, "ts": ts, "dur": ns / 1000, "args": args}


def kineto(events=None, **header):
    header = {"schemaVersion": 1, "metadata": {"env": f"HF_TOKEN={SECRET}"}} | header
    return json.dumps(header | {"traceEvents": list(kineto_events() if events is None else events)}).encode()


def autograd():
    events = [
        {"name": label, "ph": "X", "ts": start / 1000 - lead, "dur": ns / 1000 + lead, "tid": 0, "pid": pid}
        for name, start, ns in KERNELS
        for label, lead, pid in (
            (name, 5, "CPU functions"),
            ("outer", 1, "CUDA functions"),
            (name, 0, "CUDA functions"),
        )
    ]
    return json.dumps(events).encode()


def jax():
    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:GPU:0"}}]
    details = "regs:32 static_shared:0 dynamic_shared:0 grid:8,1,1 block:256,1,1 occ_pct:100"
    for number, name, start, ns in NUMBERED:
        call = {"ph": "X", "name": name, "tid": 14, "args": {"correlation_id": str(number)}}
        events.append(call | {"pid": 701, "ts": start / 1000 - 5, "dur": 3})
        args = call["args"] | {"kernel_details": details}
        events.append(call | {"pid": 1, "ts": start / 1000, "dur": ns / 1000, "args": args})
    return json.dumps({"metadata": {"highres-ticks": True}, "traceEvents": [*events, {}]}).encode()


def nsys_tables(pids=(7,)):
    codes = {SCALE: 1, REDUCE: 2, "cudaLaunchKernel_v7000": 3, f"HF_TOKEN={SECRET}": 4}
    return {
        "StringIds": ("id value", [(code, text) for text, code in codes.items()]),
        "TARGET_INFO_SYSTEM_ENV": ("name value", [("DeviceEnvironment", f"HF_TOKEN={SECRET}")]),
        "TARGET_INFO_GPU": ("id name smCount computeMajor computeMinor", [(0, "NVIDIA L4", 58, 8, 9)]),
        "CUPTI_ACTIVITY_KIND_RUNTIME": (
            "start end globalTid correlationId nameId",
            [(start - 5000, start - 2000, pid << 24 | pid, n, 3) for pid in pids for n, _, start, _ in NUMBERED],
        ),
        "CUPTI_ACTIVITY_KIND_KERNEL": (
            "start end deviceId streamId correlationId globalPid demangledName gridX gridY gridZ blockX blockY blockZ",
            [
                (start, start + ns, 0, 7, n, pid << 24, codes[name], 8, 1, 1, 256, 1, 1)
                for pid in pids
                for n, name, start, ns in NUMBERED
            ],
        ),
    }


def nsys_trace():
    header = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),SrcMemKd,DstMemKd,Device,Name"
    copy = (900_000, 5000, 99, *["None"] * 6, "0.262", "Pageable", "Device", "NVIDIA L4 (0)", "[CUDA memcpy HtoD]")
    rows = [(start, ns, n, 8, 1, 1, 256, 1, 1, "", "", "", "NVIDIA L4 (0)", name) for n, name, start, ns in NUMBERED]
    return b"\nProcessing [report.sqlite] with [cuda_gpu_trace.py]...\n" + table(header, [copy, *rows])


def nsys_summary():
    return table("Time (%),Total Time (ns),Instances,Name", [("50.0", ns, n, name) for name, n, ns in by_name()])


def nvprof_trace():
    header = "Start,Duration,Grid X,Grid Y,Grid Z,Block X,Block Y,Block Z,Device,Name"
    rows = [
        (f"{start / 1e6:.6f}", f"{ns / 1e3:.6f}", 8, 1, 1, 256, 1, 1, "Tesla K80 (0)", f"{name} [{n}]")
        for n, name, start, ns in NUMBERED
    ]
    return f"==12== Profiling application: app --token {SECRET}\n".encode() + table(header, [("ms", "us"), *rows])


def nvprof_summary():
    rows = [("GPU activities", "40.0", f"{ns / 1e6:.6f}", n, name) for name, n, ns in by_name()]
    others = [
        ("GPU activities", "20.0", "1.5", 2, "[CUDA memcpy HtoD]"),
        ("API calls", "99.0", "80.5", 3, "cudaMalloc"),
    ]
    return table("Type,Time(%),Time,Calls,Name", [("", "%", "ms", "", ""), *others, *rows])


def ncu_raw():
    header = "ID,Kernel Name,Block Size,Grid Size,CC,gpu__time_duration.sum"
    rows = [(n, name, "(256, 1, 1)", "(8, 1, 1)", "8.9", f"{ns / 1e3:.6f}") for n, name, _, ns in NUMBERED]
    return table(header, [("", "", "", "", "", "us"), *rows], quoting=csv.QUOTE_ALL)


def ncu_details():
    header = "ID,Kernel Name,Block Size,Grid Size,Section Name,Metric Name,Metric Unit,Metric Value"
    rows = [(n, name, "(256, 1, 1)", "(8, 1, 1)", "SOL", "Duration", "ns", f"{ns:,}") for n, name, _, ns in NUMBERED]
    return f'==PROF== Connected\nloaded "{SECRET}", 3\n'.encode() + table(header, rows, quoting=csv.QUOTE_ALL)


def ncu_text():
    launch = "  {} (8, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.9\n    Duration   usecond  {:.2f}\n"
    return "".join(launch.format(name, ns / 1e3) for name, _, ns in KERNELS).encode()


def rocprof_kernels(shift_ns=0):
    header = "Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,"
    header += ",".join(f"{part}_Size_{axis}" for part in ("Workgroup", "Grid") for axis in "XYZ")
    rows = [
        ("KERNEL_DISPATCH", "Agent 2", name, n, start + shift_ns, start + shift_ns + ns, 256, 1, 1, 2048, 1, 1)
        for n, name, start, ns in NUMBERED
    ]
    return table(header, rows)


def rocprof_calls(function="hipLaunchKernel"):
    rows = [("HIP_RUNTIME_API_EXT", function, 7, n, start - 5000, start - 2000) for n, _, start, _ in NUMBERED]
    return table("Domain,Function,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp", rows)


def rocprof_counters(counters=(("FETCH_SIZE", 4),), shift_ns=0):
    header = "Dispatch_Id,Agent_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value"
    rows = [
        (n, 2, 2048, name, 256, counter, value, start + shift_ns, start + shift_ns + ns)
        for n, name, start, ns in NUMBERED
        for counter, value in counters
    ]
    return table(header + ",Start_Timestamp,End_Timestamp", rows)


def rocprof_v1_csv():
    rows = [(n, f"{name} [clone .kd]", 2, 2048, 256, start, start + ns) for n, name, start, ns in NUMBERED]
    return table("Index,KernelName,gpu-id,grd,wgr,BeginNs,EndNs", rows)


def rocprof_stats():
    return table("Name,Calls,TotalDurationNs,Percentage", [(f"{name}.kd", n, ns, "50.0") for name, n, ns in by_name()])


def rocprof_json():
    def record(number, start, end, **more):
        return {
            "size": 1,
            "correlation_id": {"internal": number},
            "start_timestamp": start,
            "end_timestamp": end,
        } | more

    def dispatch(number, name, start, ns):
        sizes = {"workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 2048, "y": 1, "z": 1}}
        info = {"agent_id": {"handle": 2**63 + 5}, "kernel_id": int(name == SCALE), "dispatch_id": number} | sizes
        return record(number, start, start + ns, dispatch_info=info)

    halves = [{"counter_id": {"handle": 9}, "value": 2.0}] * 2
    process = {
        "metadata": {"command": ["app", SECRET]},
        "agents": [AGENT | {"id": {"handle": 2**63 + 5}, "type": 2}],
        "counters": [{"id": {"handle": 9}, "name": "FETCH_SIZE"}],
        "strings": {"buffer_records": [{"kind": "HIP_RUNTIME_API", "operations": ["hipLaunchKernel"]}]},
        "kernel_symbols": [{"kernel_id": i, "formatted_kernel_name": name} for i, name in enumerate((REDUCE, SCALE))],
        "callback_records": {"counter_collection": [{"dispatch_data": dispatch(*NUMBERED[0]), "records": halves}]},
        "buffer_records": {
            "kernel_dispatch": [dispatch(*kernel) for kernel in NUMBERED],
            "hip_api": [record(n, start - 5000, start - 2000, kind=0, operation=0) for n, _, start, _ in NUMBERED],
        },
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]}).encode()


def rocprof_v1_json():
    def span(name, pid, start, ns):
        args = {"BeginNs": str(start), "EndNs": str(start + ns), "args": SECRET}
        return {"ph": "X", "name": name, "pid": str(pid), "tid": "1", "ts": str(start // 1000), "args": args}

    lanes = {2: "CPU HIP API", 8: "GPU2"}
    events = [{}, *({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": n}} for pid, n in lanes.items())]
    for number, name, start, ns in NUMBERED:
        events += [span("hipLaunchKernel", 2, start - 5000, 3000), span(name, 8, start, ns)]
        events.append({"ph": "s", "id": number, "pid": 2, "tid": 1, "ts": start // 1000 - 4})
        events.append({"ph": "t", "id": number, "pid": 8, "tid": 1, "ts": start // 1000})
    return json.dumps({"traceEvents": events}).encode()


def rocprof_v1_database():
    calls = [(start - 5000, start - 2000, "hipLaunchKernel", n) for n, _, start, _ in NUMBERED]
    kernels = [(start, start + ns, name, n) for n, name, start, ns in NUMBERED]
    return database({"HIP": ("BeginNs EndNs Name Index", calls), "OPS": ("BeginNs EndNs Name Index", kernels)})


def rocpd_tables(guid="00001234_abcd"):
    sizes = " ".join(f"{part}_size_{axis}" for part in ("workgroup", "grid") for axis in "xyz")
    texts = ["HIP_RUNTIME_API_EXT", "KERNEL_DISPATCH", "hipLaunchKernel", "MEMORY_COPY_HOST_TO_DEVICE"]
    tables = {
        "string": ("id string", list(enumerate(texts, 1))),
        "info_process": ("id command environment", [(7, f"app {SECRET}", json.dumps({"HF_TOKEN": SECRET}))]),
        "info_agent": ("id type name product_name extdata", [(2, "GPU", "gfx942", "", json.dumps(AGENT))]),
        "info_kernel_symbol": ("id display_name", [(1, REDUCE), (2, SCALE)]),
        "info_pmc": ("id name", [(1, "FETCH_SIZE")]),
        "pmc_event": ("event_id pmc_id value", [(101, 1, 2.0), (101, 1, 2.0)]),
        "event": ("id category_id stack_id", [(n + 100 * k, 1 + k, n) for n, *_ in NUMBERED for k in (0, 1)]),
        "region": ("start end tid name_id event_id", [(t - 5000, t - 2000, 7, 3, n) for n, _, t, _ in NUMBERED]),
        "memory_copy": ("start end name_id src_agent_id dst_agent_id size", [(900_000, 905_000, 4, 0, 2, 4096)]),
        "kernel_dispatch": (
            f"agent_id kernel_id dispatch_id start end event_id {sizes}",
            [(2, 1 + (name == SCALE), n, t, t + ns, n + 100, 256, 1, 1, 2048, 1, 1) for n, name, t, ns in NUMBERED],
        ),
    }
    return {f"rocpd_{name}_{guid}": content for name, content in tables.items()}


def rpd():
    texts = [REDUCE, SCALE, "KernelExecution", "hipLaunchKernel"]
    ops = [(n, 2, start, start + ns, 1 + (name == SCALE), 3) for n, name, start, ns in NUMBERED]
    return database(
        {
            "rocpd_string": ("id string", list(enumerate(texts, 1))),
            "rocpd_api": ("id start end apiName_id", [(n + 50, t - 5000, t - 2000, 4) for n, _, t, _ in NUMBERED]),
            "rocpd_api_ops": ("api_id op_id", [(n + 50, n) for n, *_ in NUMBERED]),
            "rocpd_op": ("id gpuId start end description_id opType_id", ops),
        }
    )


CSV_SAMPLES = {
    make.__name__: make()
    for make in (
        *(nsys_trace, nsys_summary, nvprof_trace, nvprof_summary, ncu_raw, ncu_details),
        *(rocprof_kernels, rocprof_counters, rocprof_v1_csv, rocprof_stats),
    )
}
CSV_SAMPLES["ascend_details"] = table(others.ASCEND_TITLES, others.ascend_rows(NUMBERED))
CSV_SAMPLES["ascend_op_summary"] = table(others.OP_SUMMARY_TITLES, others.ascend_rows(NUMBERED))
PROTOBUF_SAMPLES = {"xplane": others.xplane(NUMBERED, SECRET), "rocprof_sys": others.rocprof_sys(NUMBERED, SECRET)}
# Those that record the call behind each kernel.
LINKED_SAMPLES = {
    make.__name__: make() for make in (kineto, jax, rocprof_json, rocprof_v1_json, rocprof_v1_database, rpd)
}
LINKED_SAMPLES |= {"nsys_sqlite": database(nsys_tables()), "rocpd": database(rocpd_tables())}
LINKED_SAMPLES |= PROTOBUF_SAMPLES | {"ascend_trace": others.ascend_trace(NUMBERED)}
SAMPLES = CSV_SAMPLES | LINKED_SAMPLES | {"autograd": autograd(), "ncu_text": ncu_text()}
SAMPLES |= {make.__name__: make(NUMBERED) for make in (others.proton_tree, others.proton_trace)}

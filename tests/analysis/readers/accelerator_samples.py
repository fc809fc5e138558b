"""Small files of XLA, Ascend, Perfetto and Proton. Each takes kernels as (number, name, start, duration)."""

import json

from kernelscope_analysis.readers.formats.amd import perfetto
from kernelscope_analysis.readers.formats.xla import xplane as xplane_reader

SYNC_MARKER = b"\n\x13\xa2\x02\x10" + bytes.fromhex("82477a76b28d42ba81dc33326d57a079")


def plane(name, lines, described=None, **stats):
    """Lines map names to events of (name, start, duration, stats). `described` gives each name its stats."""
    stat_ids, event_ids = {}, {}

    def encoded(values):
        kinds = {str: "string", int: "signed", float: "real", bytes: "blob"}
        return [
            {"metadata": stat_ids.setdefault(key, len(stat_ids) + 1), kinds[type(value)]: as_bytes(value)}
            for key, value in values.items()
        ]

    def event(name, start, ns, values=None):
        key = event_ids.setdefault(name, len(event_ids) + 1)
        return {"metadata": key, "offset_ps": start * 1000, "duration_ps": ns * 1000, "stats": encoded(values or {})}

    def metadata(name):
        values = dict((described or {}).get(name, {}))
        return {"name": values.pop("text", name).encode(), "display_name": name.encode(), "stats": encoded(values)}

    content = {
        "lines": [
            {"id": number, "name": title.encode(), "events": [event(*each) for each in events]}
            for number, (title, events) in enumerate(lines.items(), 1)
        ],
        "stats": encoded(stats),
        "event_metadata": [{"key": key, "value": metadata(name)} for name, key in event_ids.items()],
    }
    names = [{"key": key, "value": {"name": name.encode()}} for name, key in stat_ids.items()]
    return {"name": name.encode(), "stat_metadata": names, **content}


def as_bytes(value):
    return value.encode() if isinstance(value, str) else value


def space(*planes):
    return xplane_reader.SCHEMA["Space"](planes=planes).SerializeToString()


def xplane(kernels, secret=""):
    details = "regs:32 static_shared:0 dynamic_shared:0 grid:8,1,1 block:256,1,1 occ_pct:100"
    work = [(name, start, ns, {"correlation_id": n, "kernel_details": details}) for n, name, start, ns in kernels]
    calls = [(name, start - 5000, 3000, {"correlation_id": n}) for n, name, start, _ in kernels]
    derived = [("dense", start, ns) for _, _, start, ns in kernels]
    return space(
        plane("/device:GPU:0", {"Stream #1(Compute)": work, "TensorFlow Ops": derived}, core_count=58),
        plane("/host:CPU", {"python3": calls}, command_line=secret),
    )


def packets(*each):
    return SYNC_MARKER + perfetto.SCHEMA["Trace"](packets=each).SerializeToString()


def perfetto_slice(category, name, track, start, end, sequence=1, **annotations):
    values = [
        {"name": key.encode(), "string" if isinstance(value, str) else "unsigned": as_bytes(value)}
        for key, value in annotations.items()
    ]
    begin = {"type": 1, "track": track, "categories": [category.encode()], "name": name.encode(), "annotations": values}
    return [
        {"timestamp": start, "sequence": sequence, "event": begin},
        {"timestamp": end, "sequence": sequence, "event": {"type": 2, "track": track}},
    ]


def rocprof_sys(kernels, secret=""):
    found = [{"track": {"id": 2, "name": b"GPU Kernel Dispatch [3] Queue 1"}}]
    sizes = {"grid_size": "(2048,1,1)", "workgroup_size": "(256,1,1)"}
    for n, name, start, ns in kernels:
        found += perfetto_slice("rocm_hip_api", "hipLaunchKernel", 1, start - 5000, start - 2000, corr_id=n, arg=secret)
        found += perfetto_slice("rocm_kernel_dispatch", f"{name} [clone .kd]", 2, start, start + ns, corr_id=n, **sizes)
    return packets(*found)


def node(name, *children, **metrics):
    return {"children": children, "frame": {"name": name}, "metrics": metrics}


def proton_tree(kernels):
    scopes = [node(f"call {n}", node(name, count=1, **{"time (ns)": ns})) for n, name, _, ns in kernels]
    return json.dumps([node("ROOT", *scopes), {"HIP": {"0": {"arch": "gfx942", "num_sms": 304}}}]).encode()


def proton_trace(kernels):
    events = [
        {
            "args": {"call_stack": ["ROOT", name]},
            "cat": "kernel",
            "ph": "X",
            "name": name,
            "ts": t / 1e3,
            "dur": ns / 1e3,
        }
        for _, name, t, ns in kernels
    ]
    return json.dumps({"traceEvents": events}).encode()


def ascend_event(ph, name, ns, pid=1, tid=1, **fields):
    return {"ph": ph, "name": name, "pid": pid, "tid": tid, "ts": f"{ns // 1000}.{ns % 1000:03}", **fields}


def ascend_launch(number, name, start, ns, args=None, pid=800):
    flow = {"cat": "async_npu", "id": number}
    return [
        ascend_event("X", "Enqueue", start - 5000, dur=3, cat="enqueue"),
        ascend_event("s", "torch_to_npu", start - 6000, **flow),
        ascend_event("X", name, start, pid, 3, dur=ns / 1000, args=args or {"Task Type": "AI_CORE"}),
        ascend_event("f", "torch_to_npu", start, pid, 3, **flow),
        ascend_event("X", "Computing", start, 900, 0, dur=ns / 1000),
    ]


def ascend_trace(kernels):
    return json.dumps([event for kernel in kernels for event in ascend_launch(*kernel)]).encode()


ASCEND_TITLES = "Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us)"
OP_SUMMARY_TITLES = "Stream ID,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)"


def ascend_rows(kernels):
    return [(3, name, name, "AI_CORE", f"{start / 1000:.3f}", f"{ns / 1000:.3f}") for _, name, start, ns in kernels]

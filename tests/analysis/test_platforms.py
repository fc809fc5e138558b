"""Each platform gets its own words, rules and remedies, whichever exporter wrote the trace."""

import gzip
import json
import re

import pytest

from kernelscope_analysis import analyze
from kernelscope_analysis.findings import FINDINGS
from kernelscope_analysis.findings.translation import BORROWED_RATES
from kernelscope_analysis.findings.xla_remedies import REMEDIES
from kernelscope_analysis.platforms import PLATFORMS
from kernelscope_analysis.profile import Direction, Work
from tests.analysis.readers.samples import read_one, write
from tests.analysis.recorded import finding, report_of, trace


def recorded(name):
    return json.loads(gzip.decompress(trace(name).read_bytes()))


def report_for(folder, content):
    return analyze(write(folder, {"upload": json.dumps(content)})).report


def as_device(content, category, names, properties):
    for event in content["traceEvents"]:
        if event.get("cat") in ("cuda_runtime", "cuda_driver"):
            event["cat"], event["name"] = category, names(event["name"])
        elif event.get("cat") == "kernel":
            event["args"] = {key: event["args"][key] for key in ("correlation", "device")}
    return {"traceEvents": content["traceEvents"], "deviceProperties": [properties]}


def advice(report):
    parts = [report.headline, report.hardware.note, *(each.how for each in report.missing)]
    for each in report.findings + report.minor_findings + report.options:
        parts += [each.title, each.fix, each.advice, each.code, *each.evidence]
    return " ".join(parts)


def test_every_cause_that_is_listed_has_a_rule():
    listed = {cause for each in PLATFORMS.values() for cause in each.causes or ()}.union(*REMEDIES.values())
    assert listed <= {rule.__module__.rpartition(".")[2] for rule in FINDINGS}


def test_names_from_the_profile_are_not_translated():
    text = "The GPU waits in `GPU_loop` and `the GPU`, as a GPU does; GPUs too, and myGPU."
    assert PLATFORMS["huawei"].translate(text) == (
        "The NPU waits in `GPU_loop` and `the GPU`, as an NPU does; NPUs too, and myGPU."
    )


@pytest.mark.parametrize(
    ("category", "launch", "sync", "name", "vendor", "causes"),
    [
        ("xpu_runtime", "urEnqueueKernelLaunch", "urEventWait", "Intel(R) Arc(TM) B580", "intel", {"host_sync"}),
        ("privateuse1_runtime", "musaLaunchKernel", "musaStreamSynchronize", "MTT S4000", "other", set()),
    ],
)
def test_another_device_keeps_its_launches_and_gets_no_advice_for_cuda(
    tmp_path, category, launch, sync, name, vendor, causes
):
    def names(call):
        return launch if "Launch" in call else sync if "Synchronize" in call else "other"

    properties = {"id": 0, "name": name, "computeMajor": 9, "numSms": 132}
    report = report_for(tmp_path, as_device(recorded("cases/host_sync/before"), category, names, properties))
    original = report_of("cases/host_sync/before", timed=False)
    assert (report.device, report.hardware.vendor, report.hardware.tflops) == (name, vendor, {})
    assert report.step.real_ms == pytest.approx(original.step.real_ms, rel=0.02)
    assert {each.cause for each in report.findings} == causes
    assert not re.search("cuda|TF32|Nsight|rocprof", advice(report), re.IGNORECASE)


def test_a_gain_from_nvidias_rates_says_so_on_amd(tmp_path):
    content = recorded("cases/launch_bound/before")
    content |= {"roctracer_version": 4, "deviceProperties": [{"id": 0, "name": "AMD Instinct MI300X"}]}
    graphs = finding(report_for(tmp_path, content), "launch_overhead")
    assert (graphs.fix, graphs.evidence[-1]) == ("HIP graphs", BORROWED_RATES)
    assert BORROWED_RATES not in advice(report_of("cases/launch_bound/before"))


def test_the_newer_exporters_give_the_same_finding(tmp_path):
    content = recorded("cases/pageable_copy/before")
    for event in content["traceEvents"]:
        if kinds := re.fullmatch(r"Memcpy (\w+) \((\w+) -> (\w+)\)", event.get("name", "")):
            event["name"] = "Memcpy"
            event["args"] |= {"copy kind": kinds[1], "src kind": kinds[2].lower(), "dst kind": kinds[3].lower()}
    for device in content["deviceProperties"]:
        device |= {"name": "NVIDIA H999", "maxThreadsPerMultiprocessor": device.pop("numSms")}
    report, original = report_for(tmp_path, content), report_of("cases/pageable_copy/before", timed=False)
    assert report.findings[0].cause == "pageable_copy"
    assert report.findings[0].speedup == pytest.approx(original.findings[0].speedup)
    assert report.hardware.processors == 132
    assert report.hardware.tflops["bf16"].datasheet == original.hardware.tflops["bf16"].datasheet


def event(category, name, ts, tid=1, **args):
    return {"ph": "X", "cat": category, "name": name, "tid": tid, "ts": ts, "dur": 5, "args": args}


def test_an_mtia_has_kernels_and_copies_in_one_category(tmp_path):
    events = [
        event("mtia_runtime", "runFunction", 10, correlation=1),
        event("mtia_ccp_events", "add-dtype_Float", 20, correlation=1, stream=102),
        event("mtia_ccp_events", "dma_request", 30, direction="DEVICE_TO_HOST", size=16),
        event("mtia_ccp_events", "event_wait", 40),
    ]
    profile = read_one(tmp_path, json.dumps({"traceEvents": events}))
    gpu = profile.gpu
    assert sorted(zip(gpu.work, gpu.call, gpu.direction, gpu.bytes, strict=True)) == [
        (Work.KERNEL, 0, -1, -1),
        (Work.COPY, -1, Direction.TO_HOST, 16),
    ]
    assert profile.devices[0].vendor == "meta"


def test_an_xpu_has_queues_for_streams_and_its_own_names_for_copies(tmp_path):
    events = [event("kernel", "gemm_kernel", 20, tid=64), event("gpu_memcpy", "Memcpy M2D (MEMORY -> DEVICE)", 9, 65)]
    gpu = read_one(tmp_path, json.dumps({"traceEvents": [*events, event("xpu_runtime", "urEventWait", 1)]})).gpu
    assert sorted(zip(gpu.stream, gpu.direction, gpu.pageable, strict=True)) == [
        (64, -1, -1),
        (65, Direction.TO_DEVICE, 1),
    ]

"""Perfetto traces, Proton's profiles, and the profiles that are only named."""

import json

import pytest

from kernelscope_analysis import InputError, analyze
from kernelscope_analysis.profile import Direction, Work
from kernelscope_analysis.readers import read
from tests.analysis.readers import samples
from tests.analysis.readers.accelerator_samples import node, packets, perfetto_slice, rocprof_sys
from tests.analysis.readers.samples import RECORDINGS, read_one, recorded, totals, write
from tests.shared import shared


def test_a_public_rocprofv3_trace_has_its_launches_copies_and_grid():
    [profile] = read([shared("field/accelerators/rocprofv3_matmul.pftrace")])
    gpu = profile.gpu
    kernel, copies = gpu.take(gpu.work == Work.KERNEL), gpu.take(gpu.work == Work.COPY)
    assert totals(profile) == (1, 4_513_902)
    assert (kernel.grid_x[0], kernel.block_x[0]) == (536_640 // 64, 64)
    assert profile.strings[profile.calls.name[kernel.call[0]]] == "hipLaunchKernel"
    assert sorted(copies.direction) == [Direction.TO_DEVICE, Direction.TO_DEVICE, Direction.TO_HOST]
    assert 532_480 in copies.bytes
    with pytest.raises(InputError, match="rocprofv3 --kernel-trace"):
        read([shared("field/accelerators/rocprofv3_api_only.pftrace")])


def test_rocprof_sys_is_of_an_amd_gpu(tmp_path):
    analysis = analyze(write(tmp_path, {"upload": rocprof_sys(samples.NUMBERED)}))
    assert set(analysis.profiles[0].gpu.device) == {3}
    assert analysis.report.hardware.vendor == "amd"
    assert "Nsight" not in " ".join(each.how for each in analysis.report.missing)


def test_the_processes_of_a_merged_trace_keep_their_own_ids(tmp_path):
    found = []
    for process in (10, 20):
        found += [{"track": {"id": process, "process": {"pid": process}}}]
        found += [{"track": {"id": process + each, "parent": process}} for each in (1, 2)]
        found += perfetto_slice("rocm_hip_api", "hipLaunchKernel", process + 1, process, process + 1, corr_id=1)
        found += perfetto_slice("rocm_hip_stream", "gemm", process + 2, process + 5, 99, corr_id=1)
    profiles = read(write(tmp_path, {"upload": packets(*found)}))
    assert [(each.gpu.start_ns - each.calls.start_ns[each.gpu.call]).tolist() for each in profiles] == [[5], [5]]


def test_a_recorded_proton_profile_has_its_roofline_and_scopes():
    report = analyze(RECORDINGS / "formats/proton.hatchet.xz").report
    add, gemm, relu = report.hotspots
    assert (report.device, report.totals.kernels, report.totals.kernel_ns) == ("NVIDIA H100 SXM", 30, 4_530_128)
    assert (add.roof.gb_s, add.roof.limit) == (pytest.approx(10 * 12 * 2**26 / add.total_ns), "memory")
    assert (gemm.roof.tflops, gemm.roof.limit) == (pytest.approx(10 * 2 * 4096**3 / gemm.total_ns / 1e3), "compute")
    assert all(0.9 < spot.roof.of_roof < 1.1 for spot in (add, gemm))
    assert (gemm.callers[0].annotation, relu.roof) == ("step/matmul", None)
    assert report.modelled_share == pytest.approx(1 - relu.share)


def test_a_recorded_proton_trace_has_steps_and_scopes():
    report = analyze(RECORDINGS / "formats/proton.chrome_trace.xz").report
    assert (report.formats, report.totals.kernels, report.step.count) == (["Proton trace"], 30, 10)
    assert {spot.name for spot in report.groups["module"]} == {"step", "step › matmul"}


def test_a_scope_of_several_kernels_gives_its_flops_to_none(tmp_path):
    kernels = [node(name, Count=2, **{"Time (ns)": 1000}) for name in ("gemm", "split_k")]
    tree = [node("ROOT", node("matmul", *kernels, flops16=10**9, bytes=10**6))]
    report = analyze(write(tmp_path, {"upload": json.dumps(tree)})).report
    assert [(spot.calls, spot.roof) for spot in report.hotspots] == [(2, None)] * 2


@pytest.mark.parametrize(
    ("content", "name", "instead"),
    [
        (lambda: recorded("formats/onnx_runtime.json.xz"), "ONNX Runtime", "kernelscope record"),
        (lambda: recorded("formats/key_averages.txt.xz"), "key_averages", "export_chrome_trace"),
        (lambda: shared("field/accelerators/resnet_a100_fp16.profile.json").read_bytes(), "trtexec", "nsys"),
        (lambda: shared("field/accelerators/unitrace_torch_matmul_summary.txt").read_bytes(), "unitrace", "XPU"),
        (lambda: '{"traceEvents": [{"ph": "M", "args": {"name": "RANK 0 HOST<node>"}}]}', "unitrace", "XPU"),
        (lambda: '[{"startEnqMs": 0.1, "startComputeMs": 0.2}]', "trtexec", "nsys"),
        (lambda: '{"summary": [{"tensor_engine_active_time": 0.1}]}', "Neuron", "torch.profiler"),
        (lambda: packets(*perfetto_slice("gfx", "draw", 1, 0, 9)), "Perfetto", "rocprofv3"),
    ],
)
def test_another_tools_profile_is_named(tmp_path, content, name, instead):
    with pytest.raises(InputError, match=f"upload is .*{name}.*{instead}"):
        read_one(tmp_path, content())

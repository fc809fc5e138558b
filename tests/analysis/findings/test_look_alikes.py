"""Programs that resemble a cause without having it, or that hide one."""

import gzip
import itertools
import json

import pytest

from kernelscope_analysis import Options, analyze
from tests.analysis.machine import Machine
from tests.analysis.recorded import finding, trace


def causes(machine, folder):
    return [found.cause for found in machine.analyze(folder).report.findings]


def test_operators_on_the_cpu_are_not_launch_overhead(tmp_path):
    def step(machine):
        for _ in range(1000):
            with machine.range("aten::add", "cpu_op"):
                machine.work(30)
        machine.launch("gemm", 3000)

    assert causes(Machine().run(step), tmp_path) == ["host_work"]


def test_a_loader_in_the_background_is_no_stall(tmp_path):
    def step(machine):
        machine.event("user_annotation", "enumerate(DataLoader)", machine.now, machine.now + 3000, tid=2)
        for _ in range(200):
            machine.work(15)
            machine.launch("small", 2)

    assert causes(Machine().run(step), tmp_path) == ["launch_overhead"]


@pytest.mark.parametrize(("size", "cause"), [(8, "host_work"), (10**7, "input_stall")])
def test_only_work_that_ends_in_a_bulk_upload_is_loading(tmp_path, size, cause):
    def step(machine):
        machine.work(5000)
        machine.launch("Memcpy HtoD (Pinned -> Device)", 10, bytes=size)
        machine.events[-1]["cat"] = "gpu_memcpy"
        machine.launch("gemm", 2000)

    assert causes(Machine().run(step), tmp_path) == [cause]


def test_waiting_for_another_gpu_of_the_process_is_not_the_hosts_fault(tmp_path):
    def step(machine):
        for device in (0, 1):
            machine.wait_stream(device, 1 - device)
            machine.launch("layers", 5000, stream=device)
            machine.events[-1]["args"] |= {"device": device, "stream": 7}

    report = Machine().run(step).analyze(tmp_path).report
    assert (report.findings, report.step.real_ms) == ([], pytest.approx(10, rel=0.01))


def test_a_rare_optimizer_step_is_replayed_in_proportion(tmp_path):
    numbers = itertools.count()

    def step(machine):
        for _ in range(3500):
            machine.launch("layer", 10)
        if next(numbers) % 4 == 3:
            machine.launch("update", 40_000)

    step = Machine().run(step, count=9).analyze(tmp_path).report.step
    assert step.real_ms == pytest.approx(38.5 + 10, rel=0.01)


def test_a_recompilation_is_no_one_off_pause(tmp_path):
    numbers = itertools.count()

    def step(machine):
        if next(numbers) == 4:
            with machine.range("_compile.compile_inner", "cpu_op"):
                machine.work(3_000_000)
        machine.launch("gemm", 1000)
        machine.sync()

    assert causes(Machine().run(step, count=6), tmp_path)[0] == "recompilation"


@pytest.mark.parametrize(
    ("mask", "is_causal"), [([2, 1, 256, 256], True), ([1, 8, 256, 256], False), ([2, 1, 1, 256], False)]
)
def test_only_a_mask_that_can_be_causal_is_priced_as_one(tmp_path, mask, is_causal):
    scores = [2, 8, 256, 256]

    def step(machine):
        for operator, kernel, dims in (
            ("bmm", "gemm", [[16, 256, 64], [16, 64, 256]]),
            ("add", "at::native::elementwise_kernel", [scores, mask]),
            ("_softmax", "softmax", [scores]),
            ("bmm", "gemm", [[16, 256, 256], [16, 256, 64]]),
        ):
            with machine.range(f"aten::{operator}", "cpu_op", **{"Input Dims": dims, "Input type": ["c10::Half"] * 2}):
                machine.launch(kernel, 200)

    code = finding(Machine().run(step).analyze(tmp_path).report, "unfused_attention").code
    assert "attn_mask=mask" in code
    assert ("is_causal" in code) == is_causal


def rewritten(name, folder, change):
    content = json.loads(gzip.decompress(trace(name).read_bytes()))
    change(content)
    (folder / "trace.json").write_text(json.dumps(content))
    return folder / "trace.json"


def test_an_unknown_gpu_is_not_called_healthy_and_takes_its_peaks_from_the_user(tmp_path):
    path = rewritten("cases/fp32_matmul/before", tmp_path, lambda content: content.pop("deviceProperties"))
    assert "healthy" not in analyze(path).report.headline
    first = analyze(path, Options(peak_tflops=989, bandwidth_gb_s=4800)).report.findings[0]
    assert (first.cause, first.speedup) == ("no_tensor_cores", pytest.approx(5.7, rel=0.15))


@pytest.mark.parametrize("shift_us", [-2000, 300])
def test_a_shifted_gpu_clock_is_corrected_and_reported(tmp_path, shift_us):
    def shift(content):
        for event in content["traceEvents"]:
            event["ts"] += shift_us * (event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))

    report = analyze(rewritten("cases/host_sync/before", tmp_path, shift)).report
    assert report.findings[0].speedup == pytest.approx(
        analyze(trace("cases/host_sync/before")).report.findings[0].speedup, rel=0.02
    )
    assert any("clock" in warning for warning in report.warnings)


def test_a_peak_that_the_trace_exceeds_is_questioned():
    report = analyze(trace("cases/healthy/before"), Options(peak_tflops=1)).report
    assert "healthy" not in report.headline
    assert any("peak is wrong" in warning for warning in report.warnings)

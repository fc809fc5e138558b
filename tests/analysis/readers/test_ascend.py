"""The traces and tables of Ascend NPUs."""

import csv
import json

import pytest

from kernelscope_analysis import InputError, Options, analyze
from kernelscope_analysis.profile import Work
from tests.analysis.readers.accelerator_samples import ASCEND_TITLES, ascend_event, ascend_launch, ascend_trace
from tests.analysis.readers.samples import read_one, table, totals, write
from tests.shared import shared

EPOCH = 1_704_161_511_420_306_491
MATMUL = "aclnnMatmul_MatMulCommon_MatMulV2"
SHAPE_TITLES = ",Input Shapes,Input Data Types,Output Shapes,Output Data Types"
HCCL = {"count": 1000, "data_type": "BFP16", "rank_size": 8}


def trace():
    events = []
    for step in range(3):
        t = EPOCH + step * 1_000_000
        shapes = {"Input Dims": "512,256;\r\n256,128", "Input type": "c10::BFloat16;\r\nc10::BFloat16"}
        events += [
            ascend_event("X", f"ProfilerStep#{step}", t, dur=990, cat="cpu_op"),
            ascend_event("X", "aten::mm", t + 10_000, dur=30, cat="cpu_op", args=shapes),
            ascend_event("X", "aclnnMatmul", t + 12_000, dur=20, cat="cpu_op"),
            *ascend_launch(10 + step, MATMUL, t + 20_000, 100_000),
            *ascend_launch(20 + step, f"hcom_allReduce__4_{step}", t + 200_000, 500_000, HCCL, pid=700),
            ascend_event("X", "AivKernel", t + 201_000, 800, 5, dur=498, args={"Task Type": "AI_VECTOR_CORE"}),
            ascend_event("X", "EVENT_WAIT", t + 120_000, 800, 3, dur=600, args={"Task Type": "EVENT_WAIT"}),
            ascend_event("X", "hcom_allReduce_", t + 196_000, 2, 2, dur=9, args={"level": "communication"}),
        ]
    return json.dumps(events)


def details():
    def row(step):
        start = float(EPOCH + step * 1_000_000 + 20_000) / 1000  # rounded, and before a tab, as the tool writes it
        shapes = ('"256,512;128,256"', "DT_BF16;DT_BF16", '"512,128"', "DT_BF16")
        return 3, MATMUL, "MatMulV2", "AI_CORE", f"{start!r}\t", "100.0", *shapes

    return table(ASCEND_TITLES + SHAPE_TITLES, map(row, range(3)))


def test_a_trace_has_launches_operators_shapes_and_collectives(tmp_path):
    analysis = analyze(write(tmp_path, {"upload": trace()}))
    report, [profile] = analysis.report, analysis.profiles
    assert (report.device, report.step.count, report.warnings) == ("Ascend NPU", 3, [])
    assert totals(profile) == (6, 3 * 600_000)
    assert profile.gpu.start_ns[0] + profile.origin_ns == EPOCH + 20_000
    assert (profile.gpu.start_ns - profile.calls.start_ns[profile.gpu.call] == 5000).all()
    collective, matmul = report.hotspots
    assert (collective.name, collective.kind) == ("hcom_allReduce", "communication")
    assert (profile.gpu.bytes.max(), profile.gpu.group_size.max()) == (2000, 8)
    assert (matmul.operator, matmul.shapes) == ("aten::mm", "512×256, 256×128 bf16")
    assert matmul.roof.tflops == pytest.approx(2 * 512 * 256 * 128 / 100_000 / 1e3)


def test_a_table_adds_its_shapes_to_the_trace_and_counts_once(tmp_path):
    bare = trace().replace("Input Dims", "Other").replace("Input type", "Another")
    report = analyze(write(tmp_path, {"a": bare, "b": details()}), Options(peak_tflops=300, bandwidth_gb_s=1600)).report
    matmul = next(spot for spot in report.hotspots if spot.name == MATMUL)
    assert (report.totals.kernels, report.warnings, matmul.operator) == (6, [], "aten::mm")
    assert matmul.roof.tflops == pytest.approx(2 * 512 * 256 * 128 / 100_000 / 1e3)
    assert matmul.roof.of_roof > 0


def test_a_trace_of_the_host_alone_gets_advice_for_the_npu(tmp_path):
    events = [ascend_event("X", "aten::mm", EPOCH, dur=30, cat="cpu_op")]
    with pytest.raises(InputError, match=r"ProfilerActivity\.NPU") as refusal:
        read_one(tmp_path, json.dumps(events))
    assert "CUDA" not in str(refusal.value)


def test_a_program_without_pytorch_gets_no_cuda_code(tmp_path):
    kernels = [(number, f"Op{number % 20}", EPOCH + 50_000 * number, 1000) for number in range(60)]
    [finding] = analyze(write(tmp_path, {"upload": ascend_trace(kernels)})).report.findings
    assert finding.fix == "NPU graphs"
    assert "cuda" not in finding.code.lower()


def test_a_public_trace():
    analysis = analyze(shared("field/accelerators/ascend_trace_view.json.gz"))
    report, gpu = analysis.report, analysis.profiles[0].gpu
    assert (report.totals.kernels, report.totals.kernel_ns) == (276, pytest.approx(1_790_441, abs=276 / 2))
    assert (gpu.call[gpu.work == Work.KERNEL] >= 0).sum() == 274  # as many as the file has flows
    assert {each.key for each in report.phases} == {"forward", "backward", "optimizer", "other"}
    advice = json.dumps([[each.fix, each.advice, each.code, each.evidence] for each in report.findings])
    assert "torch.npu.NPUGraph" in advice
    assert "cuda" not in advice.lower()


def test_a_public_table_gives_the_flops_that_its_counters_measured():
    path = shared("field/accelerators/ascend_kernel_details.csv")
    report = analyze(path).report
    assert (report.totals.kernels, report.totals.kernel_ns) == (591, 396_807_040)
    assert sum(spot.total_ns for spot in report.hotspots if spot.kind == "communication") == 346_398_740
    counted = sum(
        float(row["aic_cube_fops"]) for row in csv.DictReader(path.read_text().splitlines()) if row["Type"] == "MatMul"
    )
    matmul = next(spot for spot in report.hotspots if spot.name == "MatMul")
    assert matmul.roof.tflops * matmul.total_ns * 1e3 == pytest.approx(counted, rel=0.03)

"""A finding in an engine names that engine's setting, and predicts what changing it gains on the toy engine."""

import re
from dataclasses import replace

import pytest

from kernelscope_analysis import Options
from kernelscope_analysis.serving.engines import ENGINES
from tests.analysis.recorded import finding
from tests.analysis.serving.server import Server, decodes


def analysed(server, steps, folder):
    machine = server.run(*steps)
    return machine.analyze(folder, Options(step_ms=server.period_ms)).report


@pytest.mark.parametrize(
    ("server", "steps", "fixed", "cause", "setting"),
    [
        (Server(captured=(), gemm_us=8), decodes(4), {"captured": (4,)}, "launch_overhead", "--enforce-eager"),
        (Server("SGLang", (), gemm_us=8), decodes(4), {"captured": (4,)}, "launch_overhead", "--disable-decode-cuda"),
        (Server("TensorRT-LLM", (), gemm_us=8), decodes(4), {"captured": (4,)}, "launch_overhead", "max_batch_size: 4"),
        (
            Server(captured=(8,), gemm_us=8, context=10),
            [*decodes(8, 2), *decodes(12)],
            {"captured": (12,)},
            "launch_overhead",
            "--max-cudagraph-capture-size 16",
        ),
        (Server(schedule_us=400), decodes(4), {"overlaps": True}, "host_sync", "--async-scheduling"),
        (Server("SGLang", schedule_us=400), decodes(4), {"overlaps": True}, "host_sync", "--disable-overlap-schedule"),
        (Server(sorts=True), decodes(4), {"sorts": False}, "slow_sampler", "VLLM_USE_FLASHINFER_SAMPLER=1"),
    ],
)
def test_a_setting_gains_what_was_predicted(tmp_path, server, steps, fixed, cause, setting):
    first, changed = analysed(server, steps, tmp_path).findings[0], replace(server, **fixed)
    assert (first.cause, setting in first.code) == (cause, True)
    assert finding(analysed(changed, steps, tmp_path), cause) is None
    assert first.speedup == pytest.approx(server.period_ms / changed.period_ms, rel=0.1)


def test_a_gain_for_one_kind_is_less_for_the_run(tmp_path):
    steps, server = [*decodes(4, 2), (0, 4000), *decodes(4, 12)], Server(sorts=True, overlaps=True)
    whole_us = [replace(server, sorts=sorts).run(*steps).free[7] for sorts in (True, False)]
    found = finding(server.run(*steps).analyze(tmp_path).report.of_kind("decode"), "slow_sampler")
    assert found.run_speedup == pytest.approx(whole_us[0] / whole_us[1], rel=0.04)
    assert found.speedup > found.run_speedup + 0.1


def test_all_reduces_are_fused_and_never_told_to_overlap(tmp_path):
    report = analysed(Server(all_reduce="ncclDevKernel_AllReduce_Sum_bf16_RING_LL"), decodes(4), tmp_path)
    assert "fuse_allreduce_rms" in finding(report, "exposed_communication").code


@pytest.mark.parametrize(("gemm", "causes"), [("gemm", {"weight", "kv_cache"}), ("marlin_gemm", {"kv_cache"})])
def test_only_what_is_16_bit_could_be_fp8(tmp_path, gemm, causes):
    report = analysed(Server(gemm=gemm, context=1000), decodes(4), tmp_path)
    assert {option.cause.removesuffix("_precision") for option in report.options} == causes


def test_flashinfer_is_not_offered_on_amd(tmp_path):
    machine = Server(sorts=True).run(*decodes(4))
    machine.header["deviceProperties"] = [{"id": 0, "name": "AMD Instinct MI300X"}]
    assert finding(machine.analyze(tmp_path).report, "slow_sampler") is None


@pytest.mark.parametrize("engine", [engine for engine in ENGINES if engine.is_server], ids=lambda engine: engine.name)
def test_no_server_is_given_pytorch_code_and_each_setting_says_when_it_holds(engine):
    for remedy in engine.remedies.values():
        assert "torch." not in remedy.code + remedy.advice
        assert re.search(r"\b[01]\.\d+|Current releases", remedy.advice), remedy.fix

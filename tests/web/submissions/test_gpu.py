"""The whole path on a real GPU: a server, its worker, the sandbox and Nsight Compute."""

import pytest

from kernelscope import gpus
from kernelscope.examples import EXAMPLES
from tests.web.submissions.team import Team

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not any(gpu.vendor == "nvidia" for gpu in gpus.find()), reason="needs an NVIDIA GPU"),
]


@pytest.mark.parametrize("example", ["triton_softmax", "cuda_transpose", "transformer_block", "cuda_bias_gelu"])
def test_an_example_ends_on_a_report_with_nsight_computes_counters(processes, example):
    team = Team(processes, "--gpu-worker")
    status, result, log = team.submit("--example", example, "--device", "gpu")
    assert status == 0, result["submission"]["error"] + log
    report = team.report(result["run"])
    assert report["step"] or example == "cuda_transpose"
    assert any(spot["counters"] for spot in report["hotspots"]), report["warnings"]


def test_an_illegal_access_that_a_program_ignores_fails_it_and_spares_the_next(processes, tmp_path):
    (tmp_path / "bad.cu").write_text("__global__ void bad(int* p) { *p = 1; }\nint main() { bad<<<1, 1>>>(nullptr); }")
    team = Team(processes, "--gpu-worker")
    assert "illegal memory access" in team.submit(tmp_path / "bad.cu")[1]["submission"]["error"]
    assert team.submit("--example", "cuda_transpose")[0] == 0


def test_a_models_finding_is_tried_and_the_model_swept_and_optimized(processes):
    team, model = Team(processes, "--gpu-worker"), ("--example", "transformer_block", "--device", "gpu")
    run = team.submit(*model)[1]["run"]
    tried = team.ended(team.client.json("POST", f"/runs/{run['id']}/trials", json={"fix": "tf32"})["id"])
    (trial,) = tried["result"]["trials"]
    assert (trial["state"], trial["correct"]) == ("measured", True)

    swept = team.submit(*model, "--action", "sweep", "--batch-sizes", "1,8,64")[1]["submission"]
    points = team.client.json("GET", f"/sweeps/{swept['sweep_id']}")["points"]
    assert [point["value"] for point in points] == [1, 8, 64]

    best = team.submit(*model, "--action", "optimize", "--allow-numerics")[1]["submission"]["result"]
    assert best["speedup"] >= max(best["compile_speedup"], best["compile_graphs_speedup"], 1.02)


def test_a_script_is_profiled_with_counters_and_its_finding_tried(processes):
    team = Team(processes, "--gpu-worker")
    status, result, log = team.submit("--example", "training_script", "--device", "gpu")
    assert status == 0, result["submission"]["error"] + log
    report = team.report(run := result["run"])
    assert report["step"]["real_is_measured"]
    assert any(spot["counters"] for spot in report["hotspots"]), report["warnings"]
    tried = team.ended(team.client.json("POST", f"/runs/{run['id']}/trials", json={"fix": "fused_optimizer"})["id"])
    (trial,) = tried["result"]["trials"]
    assert (trial["state"], trial["correct"]) == ("measured", True)


def test_a_kernel_is_tuned_on_the_worker(processes, tmp_path):
    task, kernel = EXAMPLES["triton_softmax"].paths
    tunable = kernel.read_text().replace("BLOCK=block)", "BLOCK=block, num_warps=WARPS)")
    (tmp_path / "kernel.py").write_text(tunable + "WARPS = 32\nTUNE = {'WARPS': [4, 32]}\n")
    status, result, log = Team(processes, "--gpu-worker").submit(task, tmp_path / "kernel.py", "--action", "tune")
    assert (status, result["submission"]["result"]["values"]) == (0, {"WARPS": 4}), log

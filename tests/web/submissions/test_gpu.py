"""The whole path on a real GPU: a server, its worker, the sandbox and Nsight Compute."""

import pytest

from kernelscope import gpus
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

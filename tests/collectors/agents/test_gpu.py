"""The kernel loop on a real GPU, from a profiled model to a judged Triton kernel."""

import json
import shlex

import pytest
from click.testing import CliRunner

import kernelscope
from kernelscope import cli

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

GELU = """
import torch, triton
import triton.language as tl

@triton.jit
def gelu(source, target, count):
    index = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(source + index, index < count).to(tl.float32)
    tl.store(target + index, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), index < count)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        gelu[(triton.cdiv(x.numel(), 1024),)](x, out := torch.empty_like(x), x.numel())
        return out
"""


def test_a_hotspot_becomes_a_task_whose_candidates_are_judged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = torch.randn(2048, 2048, device="cuda")
    kernelscope.profile(lambda: torch.nn.functional.gelu(x), output="run.zip")
    (tmp_path / "task.py").write_text(CliRunner().invoke(cli.kernelscope, ["export-task", "run.zip"]).stdout)
    (tmp_path / "1").write_text(GELU.replace("0.5 * x", "x"))
    (tmp_path / "2").write_text(GELU)
    proposer = shlex.join(["sh", "-c", "if [ -e asked ]; then cat 2; else touch asked; cat 1; fi"])

    CliRunner().invoke(cli.kernelscope, ["optimize", "task.py", "--proposer", proposer, "--attempts=2", "--out=out"])

    wrong, right = json.loads((tmp_path / "out/result.json").read_text())["candidates"]
    assert (wrong["speedup"], wrong["brief"]["cause"]) == (None, "smoke")
    assert right["speedup"] > 0

import json
import subprocess

import pytest
from click.testing import CliRunner

from kernelscope import gpus
from kernelscope.cli import kernelscope
from kernelscope.evaluation import timing
from kernelscope.examples import EXAMPLES
from tests.web.processes import KERNELSCOPE

pytestmark = pytest.mark.slow
pytest.importorskip("torch")

TASK = """\
import torch
size = 64
class Model(torch.nn.Module):
    def forward(self, x): return x * 2
def get_init_inputs(): return []
def get_inputs(): return [torch.randn(size, 8)]
"""
# On the simulated clock, each takes as long as it sleeps. The fastest is right only at the task's size.
KERNEL = """\
import os, time, torch
from beside import NAPS
WAY = "slow"
TUNE = {"WAY": ["slow", "crashes", "raises", "wrong", "one size", "good"]}
class ModelNew(torch.nn.Module):
    def forward(self, x):
        if WAY == "crashes": os.abort()
        time.sleep(NAPS[WAY])
        return x if WAY == "wrong" or (WAY == "one size" and len(x) != 64) else x + x
"""
STREAMS = """\
import torch
CYCLES = 0
TUNE = {"CYCLES": [0, 4_000_000]}
class ModelNew(torch.nn.Module):
    def forward(self, x):
        if CYCLES:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side): torch.cuda._sleep(CYCLES)
        return x + x
"""
needs_nvidia = pytest.mark.skipif(not any(gpu.vendor == "nvidia" for gpu in gpus.find()), reason="needs an NVIDIA GPU")


def tune(*arguments):
    return subprocess.run([KERNELSCOPE, "tune", *map(str, arguments)], capture_output=True, text=True, check=False)


def test_bad_candidates_fail_alone_and_the_winner_is_the_fastest_that_passes_at_other_sizes(
    tmp_path, monkeypatch, simulated_time
):
    monkeypatch.setattr(timing, "SECONDS", {"cpu": 0})
    monkeypatch.chdir(tmp_path)
    files = {
        "task.py": TASK,
        "kernel.py": KERNEL,
        "beside.py": "NAPS = {'slow': .06, 'good': .015, 'wrong': 0, 'one size': 0}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = CliRunner().invoke(kernelscope, "tune task.py kernel.py --device cpu --budget 3600 --json -o best.py")
    assert done.exit_code == 0, done.stderr
    tuning = json.loads(done.stdout)

    reasons = {point["values"]["WAY"]: point["reason"] for point in tuning["points"]}
    expected = {"crashes": "SIGABRT", "raises": "KeyError", "wrong": "Wrong results"}
    assert {way for way, reason in reasons.items() if reason} == expected.keys()
    assert all(words in reasons[way] for way, words in expected.items())
    assert "WAY='one size' failed the full evaluation" in tuning["notes"][0]
    assert tuning["gain"] == pytest.approx(4, rel=0.01)
    assert (tmp_path / "best.py").read_text() == KERNEL.replace('WAY = "slow"', "WAY = 'good'")


def test_a_kernel_without_parameters_is_bad_input():
    done = tune(*EXAMPLES["cpu_distances"].paths)
    assert (done.returncode, "declares no parameters" in done.stderr) == (2, True)


@pytest.mark.gpu
@needs_nvidia
def test_work_left_on_a_side_stream_fails_in_the_search(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "kernel.py").write_text(STREAMS)
    tuning = json.loads(tune(tmp_path / "task.py", tmp_path / "kernel.py", "--json").stdout)
    reasons = {point["values"]["CYCLES"]: point["reason"] for point in tuning["points"]}
    assert "does not wait for" in reasons[4_000_000]


@pytest.mark.gpu
@needs_nvidia
def test_tuning_brings_a_badly_configured_triton_matmul_to_80_percent_of_cublas():
    done = tune(*EXAMPLES["triton_matmul"].paths, "--budget", "200", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    tuning = json.loads(done.stdout)
    wanted = ("task", "back_to_back")
    timings = [one for one in tuning["evaluation"]["timings"] if (one["size"], one["mode"]) == wanted]
    ms = {timing["contender"]: timing["median_ms"] for timing in timings}
    assert tuning["start_evaluation"]["speedup"] < 0.4
    assert ms["eager"] / ms["submission"] >= 0.8

"""`kernelscope record` on scripts that know nothing of it."""

import json
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from kernelscope import gpus
from kernelscope.cli import kernelscope
from kernelscope.collection.profilers import output, scripts
from kernelscope.collection.recording.progress import Progress

pytestmark = pytest.mark.slow
TRAINING = """
import itertools, os, time, torch
print("site:", os.environ.get("SITE"))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
model = torch.nn.Sequential(torch.nn.Linear(8, 24), torch.nn.ReLU())
model = torch.nn.parallel.DistributedDataParallel(model) if "RANK" in os.environ else model
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.ones(40000, 8), 4, num_workers=int("RANK" not in os.environ))
try:
    for batch in itertools.cycle(loader):
        model(batch).sum().backward()
        optimizer.step()
        time.sleep(0.02)
finally:
    open("checkpoint", "w")
"""


@pytest.fixture(autouse=True)
def _on_the_cpu(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpus, "find", list)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name in ("KERNELSCOPE_URL", "KERNELSCOPE_PROJECT", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)


def record(source, *command, options=()):
    Path("train.py").write_text(source)
    arguments = [
        "record",
        "--json",
        "-o",
        "run.zip",
        *options,
        "--",
        *map(str, command or [sys.executable, "train.py"]),
    ]
    result = CliRunner().invoke(kernelscope, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def test_an_endless_script_in_another_environment_is_recorded_and_stopped_with_all_that_it_started(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "torch.pth").write_text(sysconfig.get_path("purelib"))
    (site / "sitecustomize.py").write_text("import os\nos.environ['SITE'] = 'theirs'")
    assert subprocess.run(["env/bin/python", "-c", "import kernelscope"], capture_output=True).returncode
    Path("run.sh").write_text("env/bin/python train.py\ntouch published")

    report, said = record(TRAINING, "sh", "run.sh")

    assert (report["step"]["count"], report["step"]["real_is_measured"]) == (5, True)
    assert report["step"]["real_ms"] >= 20
    assert any("24" in spot["shapes"] and spot["callers"][0]["module"] for spot in report["hotspots"] if spot["shapes"])
    assert "site: theirs" in said
    assert "each update of SGD" in said
    assert not Path("checkpoint").exists()
    assert not Path("published").exists()
    assert not [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(tmp_path)][1:]


def test_each_rank_under_torchrun_is_recorded():
    record(TRAINING, sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "train.py")

    assert {Path(name).name for name in zipfile.ZipFile("run.zip").namelist()} == {
        "bundle.json",
        "rank0.zip",
        "rank1.zip",
    }


def test_a_script_that_updates_its_weights_by_hand_has_whole_steps_with_their_forward_pass():
    source = """
import torch
model, x = torch.nn.LSTM(8, 8), torch.ones(4, 2, 8)
while True:
    model(x)[0].sum().backward()
    for weight in model.parameters():
        weight.data.add_(weight.grad, alpha=-1e-9)
    with torch.no_grad():
        model(x[:1])
"""
    report, _ = record(source)

    launches = {phase["label"]: phase["launches"] for phase in report["phases"]}
    assert launches["Other"] == 4  # the updates of its weights and biases
    assert launches["Forward"] > 0


def test_what_a_loader_computes_is_part_of_no_phase():
    source = """
import torch
model, weights = torch.nn.Linear(8, 8), torch.ones(8, 8)
optimizer = torch.optim.SGD(model.parameters())
for batch in torch.utils.data.DataLoader(range(10**6), collate_fn=lambda _: weights @ weights @ weights):
    model(batch).backward(batch)
    optimizer.step()
"""
    report, _ = record(source)

    launches = {phase["label"]: phase["launches"] for phase in report["phases"]}
    assert (launches["Forward"], "Other" in launches) == (1, False)


def test_a_script_that_has_an_optimizer_but_evaluates_without_end_is_recorded_by_its_calls():
    source = """
import torch
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters())
with torch.no_grad():
    while True:
        model(torch.ones(8))
"""
    report, said = record(source, options=["--wait=5"])

    assert "optimizer made no updates, so it runs again" in said
    assert (report["step"]["count"], "raise `--wait`" in json.dumps(report)) == (5, True)


def test_a_pause_between_two_evaluations_does_not_keep_the_training_from_being_recorded():
    source = """
import time, torch
model, clock = torch.nn.Linear(8, 8), time.monotonic
optimizer = torch.optim.SGD(model.parameters())
with torch.no_grad():
    for call in range(12):
        time.monotonic = lambda: clock() + 3600 * (call > 8)
        model(torch.ones(8))
while True:
    model(torch.ones(8)).sum().backward()
    optimizer.step()
"""

    assert "each update of SGD" in record(source)[1]


def test_short_inference_runs_again_with_a_plan_that_fits_and_what_follows_its_loop_is_no_step():
    source = """
import torch
small, large, x = torch.nn.LayerNorm(8), torch.nn.Linear(8, 64), torch.ones(4, 8)
for _ in range(14):
    large(small(torch.nn.ReLU()(x)))
x.cumsum(0)
open("ends", "a").write("x")
"""
    report, said = record(source, options=["--let-run"])

    assert "each call of Linear" in said
    assert "runs again" in said
    assert report["step"]["real_is_measured"]
    assert {spot["name"] for spot in report["hotspots"]} & {"aten::addmm", "aten::cumsum"} == {"aten::addmm"}
    assert Path("ends").read_text() == "x"


@pytest.mark.parametrize("loop", ["for _ in range(50)", "while True"])
def test_without_steps_a_window_of_time_is_recorded(loop):
    report, _ = record(f"import torch\nx = torch.ones(400, 400)\n{loop}:\n    x @ x", options=["--wait=1"])

    assert report["hotspots"][0]["name"] == "aten::mm"
    assert any("No steps were found" in warning for warning in report["warnings"])


@pytest.fixture
def steps(monkeypatch):
    """Lists what ended each step since the last change of source."""
    import torch

    from kernelscope.harness.child.steps import StepFinder

    for owner, name in [
        (torch.optim.Optimizer, "profile_hook_step"),
        (torch.optim.Optimizer, "__init__"),
        (torch.cuda.CUDAGraph, "capture_end"),
    ]:
        monkeypatch.setattr(owner, name, vars(owner)[name])
    finder, ended, call = StepFinder(), [], torch.nn.Module.__call__
    finder.on_step, finder.on_new_source = lambda: ended.append(finder.source), ended.clear
    finder.install()
    yield ended
    finder.close()
    assert torch.nn.Module.__call__ is call


def test_with_two_optimizers_a_step_holds_an_update_of_each_and_an_evaluation_before_is_dropped(steps):
    import torch

    class Inner(torch.optim.SGD):
        def step(self):
            super().step()

    class Outer(Inner):
        def step(self):
            super().step()

    model = torch.nn.Linear(2, 2)
    for _ in range(5):
        model(torch.ones(2))
    assert steps == [model] * 3
    critic, generator = Inner(model.parameters()), Outer(model.parameters())
    for _ in range(4):
        model(torch.ones(2))
        critic.step(), critic.step(), generator.step()

    assert steps == [generator] * 4


@pytest.mark.parametrize(
    ("command", "expected"),
    [(["uv", "run", "python3.12", "-m", "train"], True), (["./launch"], True), (["true", "--steps", "20"], False)],
)
def test_only_python_and_scripts_get_the_recorder(command, expected):
    Path("launch").write_text("#!/usr/bin/python3")
    Path("launch").chmod(0o755)
    assert scripts.may_be_python(command) == expected


@pytest.mark.parametrize("text", ["", "[]", '{"steps": "many"}', '{"steps": 1e999}', "[" * 5000])
def test_what_a_program_wrote_in_place_of_its_progress_is_ignored(text):
    Path("1.progress").write_text(text)
    Progress(steps=3, seconds=1.5).save(".")
    assert Progress.read_all(".") == [Progress(steps=3, seconds=1.5)]


@pytest.mark.parametrize("verbose", [False, True])
def test_a_profilers_own_output_is_for_verbose_and_for_errors(capfd, verbose):
    launches, command = [], """echo '==PROF== Profiling "gemm": 0%'; echo "run $0"; exit $0"""
    runner = output.QuietRunner(launches.append, verbose)
    for status in "001":
        runner(["sh", "-c", command, status], {})

    said = capfd.readouterr().err
    assert (said.count("==PROF=="), said.count("run 0"), said.count("run 1")) == ((3, 2, 1) if verbose else (1, 1, 1))
    assert launches == ([] if verbose else [1, 1, 1])

"""`kernelscope try` and `run` on scripts that know nothing of them."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kernelscope.cli import kernelscope
from kernelscope.cli.trials_terminal import print_result
from kernelscope.harness.sandbox import private_copies, why_unavailable
from kernelscope.harness.sandbox.local import script_sandbox
from kernelscope.trials import pool, predictions, scripts
from kernelscope.trials.result import Optimization, Trials
from kernelscope.trials.script_timing import Position
from tests.collectors.trials.models import give_times

pytestmark = [pytest.mark.slow, pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))]
TRAINING = """\
import os, socket, sys, torch
from torch import nn
from torch.utils.checkpoint import checkpoint

class Noisy(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, index): return torch.randn(8) + index

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))
        self.block.register_forward_pre_hook(lambda *_: passes.append(1))

    def forward(self, x):
        return checkpoint(self.block, x, use_reentrant=False).square().mean()

def main(net):
    loader = torch.utils.data.DataLoader(Noisy(), batch_size=4, shuffle=True)
    optimizer = torch.optim.Adam(net.parameters())
    for epoch in range(int(sys.argv[2])):
        for batch in loader:
            passes.clear()
            optimizer.zero_grad()
            net(batch).backward()
            optimizer.step()
        torch.save(net.state_dict(), "last.pt")
    print(loader.num_workers > 0, len(passes), optimizer.param_groups[0]["fused"])

passes = []
os.mkdir("logs")
with socket.socket() as tracker:
    tracker.connect_ex(("127.0.0.1", int(sys.argv[1])))
main(Net())
"""
INFERENCE = """\
import os, torch
class Items(torch.utils.data.Dataset):
    def __len__(self): return {steps}
    def __getitem__(self, index): return torch.ones(8) * ({item})
model = torch.nn.Linear(8, 5)
for batch in torch.utils.data.DataLoader(Items()):
    model(batch)
"""
TWO_PROCESSES = """\
import os, torch
model = torch.nn.Linear(8, 5)
os.fork()
while True:
    model(torch.ones(8))
"""


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def try_(source, *options, arguments=()):
    Path("train.py").write_text(source)
    return CliRunner().invoke(
        kernelscope, ["try", "--device=cpu", *options, "--", sys.executable, "train.py", *arguments]
    )


def test_optimize_leaves_the_users_files_and_tracker_alone_and_its_patch_and_switch_do_the_same(monkeypatch, capsys):
    give_times(monkeypatch, loader_workers=0.5, no_checkpointing=0.5, fused_optimizer=0.5)
    monkeypatch.setenv("TORCH_COMPILE_DISABLE", "1")
    Path("last.pt").write_text("a week of training")
    with socket.create_server(("127.0.0.1", 0)) as tracker:
        port = str(tracker.getsockname()[1])
        result = try_(TRAINING, "--optimize", "--json", "--patch=fixes.patch", arguments=[port, "100"])
        tracker.setblocking(False)
        with pytest.raises(BlockingIOError):
            tracker.accept()

        best = Optimization.from_json(result.stdout)
        assert (best.mode, best.fixes) == ("training", ["loader_workers", "no_checkpointing", "fused_optimizer"])
        assert "no 2-D or 3-D" in next(each.reason for each in best.attempts if each.fix == "channels_last")
        assert sorted(os.listdir()) == ["fixes.patch", "last.pt", "train.py"]  # noqa: PTH208
        assert Path("last.pt").read_text() == "a week of training"
        print_result(best)
        assert "+        return self.block(x).square().mean()" in capsys.readouterr().out

        switch = [sys.executable, "-m", *shlex.split(best.code.command)[:-1], "3"]
        assert subprocess.run(switch, capture_output=True, text=True, check=True).stdout == "True 1 True\n"
        Path("logs").rmdir()
        subprocess.run(["git", "apply", "fixes.patch"], check=True)
        assert subprocess.check_output([sys.executable, "train.py", port, "1"], text=True) == "True 1 True\n"


def test_a_short_script_is_started_again_until_it_has_been_timed():
    (trial,) = Trials.from_json(
        try_(INFERENCE.format(steps=26, item="index"), "--only=pad_linear", "--json").stdout
    ).trials

    assert (trial.state, trial.correct) == ("measured", True)
    assert trial.speedup_range[0] <= trial.measured_speedup <= trial.speedup_range[1]


GROWING = """\
import itertools, time, torch
clock = 0
time.perf_counter = lambda: clock
model = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 2), torch.nn.Linear(3, 3))
for step in itertools.count(1):
    clock += step * {seconds}
    model(torch.ones(1, 2, 4, 4))
"""


@pytest.mark.parametrize("seconds", [2**-14, 2**4], ids=["catches up", "starts again"])
def test_where_each_step_takes_longer_than_the_last_a_later_fix_gains_nothing_by_it(seconds):
    result = try_(GROWING.format(seconds=seconds), "--only=pad_linear", "--only=channels_last", "--json")

    assert [each.speedup_range for each in Trials.from_json(result.stdout).trials] == [(1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("    assert step < 25", "measured"),
        ("    assert step < 25 or not torch.utils.data.get_worker_info()", "failed"),
    ],
    ids=["in the original too", "only with the fix"],
)
def test_a_late_error_is_blamed_on_a_fix_only_if_the_original_gets_past_it(ending, state):
    source = f"import torch\ndef item(step):\n{ending}\n    return step\n" + INFERENCE.format(
        steps=99, item="item(index)"
    )
    fix = "pad_linear" if state == "measured" else "loader_workers"

    assert Trials.from_json(try_(source, f"--only={fix}", "--json").stdout).trials[0].state == state


def test_a_script_that_updates_its_weights_by_hand_is_training_and_has_its_gradients_checked():
    source = """\
import torch
model = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 2))
model[0].bias.register_hook(lambda gradient: gradient * (1 if model[0].weight.is_contiguous() else 2))
while True:
    model.zero_grad()
    model(torch.ones(1, 2, 3, 3)).sum().backward()
    model[0].weight.data -= 0.1 * model[0].weight.grad
"""
    result = Trials.from_json(try_(source, "--only=channels_last", "--json").stdout)

    assert (result.mode, result.trials[0].state) == ("training", "wrong")
    assert result.trials[0].reason.startswith("The gradient of 0.bias is off by 1 of its size")


@pytest.mark.parametrize("is_training", [True, False])
def test_dropout_is_said_to_be_timed_only_where_it_is_on(is_training):
    model = f"torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.Dropout()).train({is_training})"
    source = INFERENCE.format(steps=99, item="1").replace("torch.nn.Linear(8, 5)", model)

    assert ("Dropout was off" in try_(source, "--only=tf32").stdout) == is_training


@pytest.mark.parametrize(
    "step",
    [
        "head(frozen(x)).sum().backward()",
        "frozen(x) if step else backbone(x).sum().backward()",
    ],
    ids=["a frozen backbone", "one backward pass"],
)
def test_a_model_that_is_not_trained_ends_steps_without_gradients(step):
    source = f"""\
import torch
backbone, head, x = torch.nn.Linear(8, 63), torch.nn.Linear(63, 1), torch.ones(8)
frozen = torch.no_grad()(lambda x: backbone(x))
for step in range(10**5):
    {step}
"""

    assert Trials.from_json(try_(source, "--only=pad_linear", "--json").stdout).trials[0].state == "measured"


def test_the_workers_of_a_loader_without_a_name_are_known():
    source = INFERENCE.format(steps=99, item="1").replace("DataLoader(Items())", "DataLoader(Items(), num_workers=3)")
    Path("train.py").write_text(source)
    with scripts.open_pool(scripts.Script([sys.executable, "train.py"]), device="cpu") as variants:
        position = variants.running(()).ask("position", Position)

    assert (position.workers, position.prefetched) == (3, 6)


def test_no_variant_pays_for_memory_that_glibc_happens_to_give_back():
    source = """\
import itertools, resource, torch
model = torch.nn.Linear(8, 5)
for step in itertools.count():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    len([b"x" * 2**22 for _ in range(16)])
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
    assert step not in (4, 5) or faults < 2**12, f"{faults} page faults"
    model(torch.ones(8))
"""

    assert (result := try_(source, "--only=tf32")).exit_code == 0, result.output


EIGHT_WORKERS = """\
import torch
class Items(torch.utils.data.Dataset):
    def __len__(self): return 10**6
    def __getitem__(self, index): return torch.ones(8)
model = torch.nn.Linear(8, 8)
for batch in torch.utils.data.DataLoader(Items(), num_workers=8):
    model(batch)
"""


@pytest.mark.parametrize(("advised", "given", "predicted"), [(9, 9, 3), (11, 10, None), (None, None, None)])
def test_a_loader_gets_the_workers_that_the_prediction_assumes(monkeypatch, advised, given, predicted):
    def with_stall(*arguments):
        report, scenarios = analyze(*arguments)
        report.findings = [SimpleNamespace(cause="input_stall", loader_workers=advised, speedup=3)]
        return report, scenarios

    analyze = pool.report_and_scenarios
    monkeypatch.setattr(pool, "report_and_scenarios", with_stall)
    for module in (scripts, predictions):
        monkeypatch.setattr(module, "MAX_LOADER_WORKERS", 10)
    give_times(monkeypatch, loader_workers=0.5)
    (trial,) = Trials.from_json(try_(EIGHT_WORKERS, "--only=loader_workers", "--json").stdout).trials

    assert trial.predicted_speedup == predicted
    if given:
        assert f"num_workers={given}," in trial.code.patch
        counting = "    import multiprocessing\n    raise SystemExit(len(multiprocessing.active_children()))\n"
        Path("train.py").write_text(EIGHT_WORKERS + counting)
        assert subprocess.run([sys.executable, "-m", *shlex.split(trial.code.command)]).returncode == given
    else:
        assert "has 8 workers already" in trial.reason


@pytest.mark.parametrize("when", ["True", "index == 5"], ids=["always", "in one step"])
def test_a_fix_that_changes_the_data_is_wrong(when):
    source = INFERENCE.format(steps=99, item=f"1 + bool(torch.utils.data.get_worker_info() and {when})")
    result = try_(source, "--only=loader_workers")

    assert (result.exit_code, "Wrong results" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (INFERENCE.format(steps=99, item="int.from_bytes(os.urandom(2), 'big')"), "Give a fixed seed"),
        (INFERENCE.format(steps=4, item="1"), "the 20 steps that a trial needs"),
        ("import socket\nsocket.create_connection(('127.0.0.1', 9))", "A trial has no network"),
        (TWO_PROCESSES, "in several processes"),
    ],
    ids=["unrepeatable", "short", "online", "two processes"],
)
def test_a_script_that_cannot_be_tried_is_told_what_to_do(source, words):
    result = try_(source, "--only=pad_linear")

    assert (result.exit_code, words in result.stderr) == (2, True), result.output


@pytest.mark.parametrize("options", [[], ["--no-sandbox"]])
def test_without_a_sandbox_the_script_is_not_run(monkeypatch, options):
    monkeypatch.setattr(scripts, "why_unavailable", lambda: "bubblewrap is not installed")
    result = try_("open('ran', 'w')", *options)

    assert (result.exit_code, "cannot be protected" in result.stderr, Path("ran").exists()) == (2, True, False)


@pytest.mark.parametrize("has_overlays", [True, False])
def test_each_process_writes_to_its_own_copy_also_where_its_arguments_point(tmp_path, monkeypatch, has_overlays):
    if not has_overlays:
        monkeypatch.setattr(private_copies, "_can_overlay", lambda folder: False)
    for folder in ("work", "out"):
        Path(folder).mkdir()
        Path(folder, "old").write_text("kept\n")
    command = ["sh", "-c", 'mkdir new "$0" && cat old; echo lost > old; rm -f ../out/old', str(tmp_path / "out/run")]
    sandbox = script_sandbox(tmp_path / "scratch", command, tmp_path / "work").with_private_copy(tmp_path / "work")

    assert [sandbox.run(command).output.splitlines()[0] for _ in range(2)] == ["kept", "kept"]
    assert {str(path): path.read_text() for path in Path().glob("[wo]*/*")} == {
        "work/old": "kept\n",
        "out/old": "kept\n",
    }


@pytest.mark.parametrize("has_overlays", [True, False])
def test_a_linked_folder_is_copied_too_and_any_other_place_is_read_only(tmp_path, monkeypatch, has_overlays):
    if not has_overlays:
        monkeypatch.setattr(private_copies, "_can_overlay", lambda folder: False)
    with TemporaryDirectory(dir="/var/tmp") as name:  # unlike /tmp, it has no private copy
        for folder in (linked := Path(name, "linked"), other := Path(name, "other")):
            folder.mkdir()
            (folder / "old").write_text("kept\n")
        Path("runs").symlink_to(linked)
        Path("last.pt").symlink_to(other / "old")
        writes = "".join(f"echo lost > {path}; " for path in ("runs/old", "last.pt", other / "old", other / "new"))
        command = ["sh", "-c", f"mkdir runs/new && cat last.pt; {writes}"]
        output = (
            script_sandbox(tmp_path / "scratch", command[:1], tmp_path).with_private_copy(tmp_path).run(command).output
        )

        assert (output.splitlines()[0], output.count("Read-only file system")) == ("kept", 3 if has_overlays else 4)
        assert {path: path.read_text() for path in Path(name).glob("*/*")} == dict.fromkeys(
            [linked / "old", other / "old"], "kept\n"
        )

"""The recorder's memory snapshots. PyTorch's CUDA allocator is replaced, so that these run without a GPU."""

import json
import logging
import pickle
import sys
import zipfile
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

import kernelscope
from kernelscope import gpus
from kernelscope.cli import kernelscope as cli
from kernelscope.collection.recording import snapshots
from kernelscope.collection.recording.tensor_labels import Labels
from kernelscope_analysis import analyze

torch = pytest.importorskip("torch")

GB = 10**9
SCRIPT = """
import torch
from tests.collectors.recording.test_snapshots import replace_allocator

allocator = replace_allocator(setattr)
for call, _ in torch.cuda._queued_calls[-1:]:  # as when CUDA starts
    call()
allocator.run_out()
"""


class Allocator:
    def __init__(self):
        self.is_on, self.events, self.observers, self.address = False, [], [], 0

    def record(self, enabled="all", **settings):
        self.is_on = enabled is not None
        self.events = self.events if self.is_on else []

    def add(self, action, **fields):
        frames = [{"filename": "train.py", "line": 7, "name": "<module>"}]
        if self.is_on:
            self.events.append({"action": action, "time_us": len(self.events), "frames": frames, **fields})

    def step(self):
        self.add("alloc", addr=GB, size=GB)
        self.add("free_requested", addr=GB, size=GB)

    def run_out(self):
        self.add("oom", device_free=GB, size=9 * GB)
        for observer in self.observers:
            observer(0, 9 * GB, 4 * GB, GB)
        raise torch.OutOfMemoryError("the program's own error")

    def snapshot(self):
        block = {"size": GB, "state": "active_allocated", "frames": []}
        segment = {"device": 0, "address": 0, "total_size": 3 * GB, "allocated_size": GB, "blocks": [block]}
        return {"segments": [segment], "device_traces": [list(self.events)]}


def replace_allocator(set_attribute):
    fake = Allocator()
    replaced = {
        torch.cuda: {
            "is_available": lambda: True,
            "init": lambda: None,
            "mem_get_info": lambda device: (GB, 4 * GB),
            "memory_reserved": lambda device: 3 * GB,
            "get_device_name": lambda device: "NVIDIA L4",
            "get_per_process_memory_fraction": lambda device: 1.0,
        },
        torch.cuda.memory: {"_record_memory_history": fake.record, "_snapshot": fake.snapshot},
        torch._C: {
            "_cuda_isHistoryEnabled": lambda: fake.is_on,
            "_cuda_attach_out_of_memory_observer": fake.observers.append,
        },
        snapshots.MemoryHistory: {"running": None},
    }
    for owner, names in replaced.items():
        for name, value in names.items():
            set_attribute(owner, name, value)
    return fake


@pytest.fixture
def allocator(monkeypatch):
    monkeypatch.setattr(snapshots, "atexit", mock.Mock())
    monkeypatch.setattr(snapshots.threading, "Timer", mock.Mock())
    return replace_allocator(partial(monkeypatch.setattr, raising=False))


def train(allocator, path, steps, fails_at=None, memory=True):
    """Returns whether the history was on in each step."""
    states = []
    for step in kernelscope.profile(iter(range(steps)), output=path, memory=memory, warmup=2, timed=2, traced=1):
        states.append(allocator.is_on)
        torch.ones(8, 8) @ torch.ones(8, 8)
        allocator.run_out() if step == fails_at else allocator.step()
    return states


def test_the_history_is_of_the_warm_up_and_never_slows_a_timed_step(allocator, tmp_path):
    assert train(allocator, tmp_path / "run.zip", 9) == [True] * 2 + [False] * 5 + [True] * 2
    memory = analyze(tmp_path / "run.zip").report.memory
    assert (memory.peak_bytes, memory.usable_bytes, memory.out_of_memory) == (2 * GB, 4 * GB, None)


def test_nothing_is_recorded_unless_it_is_asked_for(allocator, tmp_path):
    assert not any(train(allocator, tmp_path / "run.zip", 8, memory=False))
    assert snapshots.FILE_NAME not in zipfile.ZipFile(tmp_path / "run.zip").namelist()


def test_the_programs_own_history_stays_on(allocator, tmp_path):
    allocator.record()
    assert all(train(allocator, tmp_path / "run.zip", 8))


@pytest.mark.parametrize("step", [0, 3, 8], ids=["warm-up", "timed", "after the recording"])
def test_running_out_saves_a_snapshot_and_keeps_the_error(allocator, tmp_path, capsys, step):
    with pytest.raises(torch.OutOfMemoryError, match="the program's own error"):
        train(allocator, tmp_path / "run.zip", 9, fails_at=step)
    report = analyze(tmp_path / "run-out-of-memory.zip").report
    assert (report.device, report.memory.out_of_memory.requested_bytes) == ("NVIDIA L4", 9 * GB)
    assert "run-out-of-memory.zip" in capsys.readouterr().err
    assert (tmp_path / "run.zip").exists() == (step == 8)


def test_a_snapshot_that_cannot_be_saved_does_not_hide_the_error(allocator, tmp_path, caplog):
    (tmp_path / "file").touch()
    with caplog.at_level(logging.WARNING), pytest.raises(torch.OutOfMemoryError, match="the program's own error"):
        train(allocator, tmp_path / "file/run.zip", 9, fails_at=1)
    assert "saved no memory snapshot" in caplog.text


def test_a_failure_after_another_is_saved_a_little_later(allocator, tmp_path):
    train(allocator, tmp_path / "run.zip", 8)
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            allocator.run_out()
    snapshots.MemoryHistory.running.flush()
    saved = pickle.loads(zipfile.ZipFile(tmp_path / "run-out-of-memory.zip").read(snapshots.FILE_NAME))
    assert [event["action"] for event in saved["device_traces"][0]].count("oom") == 2


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_failure_in_a_convolution_counts_only_if_cudnn_finds_no_smaller_workspace(allocator, tmp_path, goes_on):
    def _conv_forward():
        allocator.add("oom", device_free=GB, size=9 * GB)
        allocator.observers[0](0, 9 * GB, 4 * GB, GB)

    train(allocator, tmp_path / "run.zip", 8)
    _conv_forward()
    if goes_on:
        allocator.step()
    snapshots.MemoryHistory.running.flush()
    assert (tmp_path / "run-out-of-memory.zip").exists() != goes_on


@pytest.mark.slow
def test_record_explains_a_script_that_runs_out_before_its_first_step(tmp_path, monkeypatch):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    monkeypatch.setattr(gpus, "find", list)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]), prepend=":")
    result = CliRunner().invoke(
        cli, ["record", "--memory", "--json", "-o", tmp_path, "--", sys.executable, str(script)]
    )
    assert result.exit_code == 1
    assert "the program's own error" in result.stderr
    assert json.loads(result.stdout)["memory"]["out_of_memory"]["requested_bytes"] == 9 * GB


def test_tensors_and_frames_are_named_after_their_modules(monkeypatch):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4))
    optimizer, weight = torch.optim.Adam(model.parameters()), model[0].weight
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    labels = Labels(torch)
    held = {"parameters": weight, "gradients": weight.grad, "optimizer_state": optimizer.state[weight]["exp_avg"]}
    for category, tensor in held.items():
        assert labels.by_address[tensor.data_ptr()] == [category, "fp32", "0.weight", "Sequential › Linear"]
    code = torch.nn.Linear.forward.__code__
    frame = {"name": "forward", "filename": code.co_filename, "line": [*code.co_lines()][-1][-1]}
    labels.name_frames([{"frames": [frame]}])
    assert frame["name"] == "Linear.forward"

import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from kernelscope import gpus
from kernelscope.worker import devices
from kernelscope.worker.machine import installation_of

FIRST = gpus.Gpu(index=0, name="NVIDIA H100", vendor="nvidia", uuid="GPU-aaaa", memory_bytes=80 * 10**9)
SECOND = replace(FIRST, index=1, uuid="GPU-bbbb")
HOLD = """
import pathlib, sys, threading
from kernelscope.gpus import Gpu
from kernelscope.worker import devices
devices.LOCKS = pathlib.Path(sys.argv[1])
with devices.WorkerDevice(Gpu(0, "", "nvidia", "GPU-aaaa")).reserved(threading.Event()):
    print("held", flush=True)
    input()
"""


def test_a_gpu_is_one_processes_until_that_dies(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "LOCKS", tmp_path)
    command = [sys.executable, "-c", HOLD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"held\n"
        waits = []

        class KillsTheOther(threading.Event):
            def wait(self, timeout):
                other.kill()
                waits.append(other.wait())

        with devices.WorkerDevice(SECOND).reserved(KillsTheOther()):
            assert waits == []
        with devices.WorkerDevice(FIRST).reserved(KillsTheOther()):
            assert len(waits) == 1


@pytest.mark.parametrize(
    ("visible", "named", "chosen"),
    [
        (None, [], [FIRST, SECOND]),
        ("1", [], [SECOND]),
        ("GPU-aa", [], [FIRST]),
        (None, ["cuda:1", "cpu"], [SECOND, None]),
    ],
)
def test_a_worker_takes_the_gpus_that_are_named_or_left_to_it(monkeypatch, visible, named, chosen):
    monkeypatch.setattr(gpus, "find", lambda: [FIRST, SECOND])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [device.gpu for device in devices.choose(named)] == chosen


@pytest.mark.parametrize(
    ("health", "is_unwell"), [(gpus.HealthSample(temperature_c=50), False), (gpus.HealthSample(), True)]
)
def test_a_gpu_that_has_gone_silent_takes_no_work(monkeypatch, health, is_unwell):
    monkeypatch.setattr(gpus, "health", lambda gpu: health)
    assert bool(devices.WorkerDevice(FIRST).health()[1]) == is_unwell


@pytest.mark.parametrize(
    ("tool", "shown"),
    [
        ("cuda/bin/nvcc", "cuda"),
        ("nsight/target/linux-x64/ncu", "nsight"),
        ("nsight/target-linux-x64/nsys", "nsight"),
        ("bin/nvcc", "bin"),
        (".local/bin/ncu", ".local/bin"),
        ("ncu", "ncu"),
    ],
)
def test_a_sandbox_sees_a_tools_installation_and_not_the_home_around_it(tmp_path, monkeypatch, tool, shown):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert min(installation_of(tmp_path / tool)).relative_to(tmp_path) == Path(shown)

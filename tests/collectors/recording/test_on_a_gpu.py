"""What a recording asks of a GPU, with stand-ins that have the signatures of `torch.cuda`."""

import json
import sys
import zipfile
from types import SimpleNamespace
from unittest import mock

import pytest

import kernelscope
from kernelscope import gpus
from kernelscope.collection import calibration
from kernelscope.collection.recording import tracing

torch = pytest.importorskip("torch")


@pytest.fixture
def cuda(monkeypatch, tmp_path):
    """The program has its tensors on the second of two GPUs, which the driver lists first."""
    with torch.profiler.profile():  # what it imports must see the real torch
        pass
    cuda = mock.create_autospec(torch.cuda)
    cuda.device_count.return_value = 2
    cuda.memory_reserved.side_effect = lambda index: index << 20
    cuda.get_device_properties.side_effect = lambda index: SimpleNamespace(uuid=f"abc{index}")
    cuda.get_device_name.return_value = "NVIDIA H200"
    cuda.Event.return_value.elapsed_time.return_value = 1.0
    listed = [gpus.Gpu(index, "H200", "nvidia", f"GPU-abc{1 - index}", driver="580") for index in (0, 1)]
    monkeypatch.setattr(gpus, "find", lambda: listed)
    monkeypatch.setattr(gpus, "health", lambda gpu, **_: gpus.HealthSample(clock_mhz=1000 + gpu.index, processes=1))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    class WithGpu:
        def __getattr__(self, name):
            return cuda if name == "cuda" else getattr(torch, name)

    monkeypatch.setitem(sys.modules, "torch", WithGpu())
    return cuda


@pytest.mark.filterwarnings("ignore:CUDA is not available")
def test_it_waits_for_the_programs_gpu_only_between_phases_and_notes_that_gpus_state(cuda):
    calibration.save("GPU-abc1", {"gb_s": 4000})
    recorder = kernelscope.profile(range(14), warmup=2, timed=6, traced=3)
    waits = [cuda.synchronize.call_count for _ in recorder]
    assert waits == [0] * 2 + [1] * 6 + [2] * 2 + [3] * 3 + [4]
    assert {call.args for call in cuda.synchronize.call_args_list} == {(1,)}
    with zipfile.ZipFile(recorder.path) as bundle:
        manifest = json.loads(bundle.read("bundle.json"))
    assert (manifest["device"], manifest["calibration"]["gb_s"]) == ("gpu", 4000)
    assert (manifest["health"]["samples"][0]["clock_mhz"], manifest["health"]["other_processes"]) == (1000, 0)
    assert {"GPU": "NVIDIA H200", "Driver": "580"}.items() <= manifest["environment"].items()


def test_under_a_counter_tool_only_the_traced_steps_are_in_its_range(cuda, monkeypatch):
    monkeypatch.setenv(tracing.OUTER_PROFILER, "ncu")
    recorder = kernelscope.profile(range(6), warmup=2, timed=0, traced=2)
    in_range = [cuda.profiler.start.call_count - cuda.profiler.stop.call_count for _ in recorder]
    assert in_range == [0, 0, 1, 1, 0, 0]
    assert (recorder.path, recorder.error) == (None, None)

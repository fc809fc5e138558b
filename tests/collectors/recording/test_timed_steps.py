"""What the recorder measures while no profiler runs."""

import multiprocessing
import os
import threading
import time
from types import SimpleNamespace

import pytest

import kernelscope
from kernelscope.collection.bundles import Manifest
from kernelscope.collection.recording import cpu_meter, loader_waits, stopwatch
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.timed_steps import timed_steps
from kernelscope_analysis.readers import read

torch = pytest.importorskip("torch")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ms=0, perf_counter=lambda: clock.ms / 1000)
    for module in (stopwatch, loader_waits):
        monkeypatch.setattr(module, "time", clock)
    return clock


def time_loop(clock, monkeypatch, waits, pauses, in_background=False):
    """Times steps of 10 ms over a real DataLoader with a worker, on a clock that only this test moves."""
    batches, manifest = iter(torch.utils.data.DataLoader(range(100), num_workers=1)), Manifest()
    fetch = type(batches)._next_data

    def late(self):
        clock.ms += waits.get(self._num_yielded, 0)
        return fetch(self)

    monkeypatch.setattr(type(batches), "_next_data", late)
    with timed_steps(TorchDevice("cpu")) as timed:
        for step in range(10):
            thread = threading.Thread(target=next, args=[batches])
            (thread.start(), thread.join()) if in_background else thread.run()
            clock.ms += 10 + pauses.get(step, 0)
            timed.end_step()
        timed.write_times(manifest)
    assert type(batches)._next_data is late
    return manifest.step_ms, manifest.batch_wait_ms


@pytest.mark.parametrize(
    ("waits", "pauses", "expected"),
    [
        pytest.param({}, {4: 500}, (10, 0), id="a checkpoint is left out"),
        pytest.param({}, {3: 40, 7: 40}, (18, 0), id="slow steps that recur count"),
        pytest.param({4: 500}, {}, (60, 50), id="a lone burst of the workers counts"),
        pytest.param({0: 500}, {}, (10, 0), id="the workers' start is left out"),
    ],
)
def test_the_step_time_and_the_wait_for_a_batch(clock, monkeypatch, waits, pauses, expected):
    assert time_loop(clock, monkeypatch, waits, pauses) == pytest.approx(expected)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_loader_without_workers_is_timed_once_and_its_lone_pause_is_left_out(clock, is_nested):
    def collate(items):
        clock.ms += 500 if items == [4] else 20

    loader, manifest = torch.utils.data.DataLoader(range(10), collate_fn=collate), Manifest()
    if is_nested:
        inner = iter(loader)
        loader = torch.utils.data.DataLoader(range(10), collate_fn=lambda items: next(inner))
    with timed_steps(TorchDevice("cpu")) as timed:
        for _ in loader:
            clock.ms += 10
            timed.end_step()
        timed.write_times(manifest)

    assert (manifest.step_ms, manifest.batch_wait_ms, manifest.loader_workers) == pytest.approx((30, 20, 0))


def test_a_wait_in_a_background_thread_is_not_the_loops(clock, monkeypatch):
    assert time_loop(clock, monkeypatch, {}, {}, in_background=True) == (pytest.approx(10), None)


def test_a_bundle_holds_the_wait_for_workers_and_the_use_of_the_cpu(tmp_path, device):
    loader = torch.utils.data.DataLoader(torch.ones(9, 4), num_workers=1)
    recorder = kernelscope.profile(loader, warmup=1, timed=3, traced=3, device=device, output=tmp_path / "run.zip")
    for batch in recorder:
        batch.to(device).sum()
    [profile] = read([recorder.path])
    threads = torch.get_num_threads() if device == "cpu" else 1

    assert 0 < profile.batch_wait_ms < profile.step_ms
    assert profile.loader_workers == 1
    assert (profile.cpu.cores, profile.cpu.loop_threads) == (cpu_meter.usable_cores(), threads)


def compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def test_the_cpu_time_of_the_loop_and_of_its_workers_are_told_apart(monkeypatch):
    wall = iter([0, 1])
    monkeypatch.setattr(cpu_meter, "time", SimpleNamespace(thread_time=time.thread_time, perf_counter=wall.__next__))
    context = multiprocessing.get_context("fork")
    both = context.Barrier(2)
    worker = context.Process(target=lambda: (both.wait(), both.wait(), compute(0.6), both.wait(), both.wait()))
    worker.start()
    both.wait()
    meter = cpu_meter.CpuMeter(loop_threads=1)
    both.wait()
    compute(0.2)
    both.wait()
    use = meter.read()
    both.wait()
    worker.join()

    assert 0.2 <= use.loop_utilization < 0.55 <= use.worker_utilization


@pytest.mark.parametrize(
    ("pinned", "quota", "ranks", "cores"),
    [
        (64, "max 100000", "", 64),
        (64, "250000 100000", "", 2.5),
        (64, None, "8", 8),
        (4, None, "8", 4),
        (64, "", "0", 64),
    ],
)
def test_the_cores_are_this_ranks_share_of_the_container(tmp_path, monkeypatch, pinned, quota, ranks, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(pinned)))
    monkeypatch.setattr(cpu_meter, "QUOTA", tmp_path / "cpu.max")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    if quota is not None:
        cpu_meter.QUOTA.write_text(quota)

    assert cpu_meter.usable_cores() == cores

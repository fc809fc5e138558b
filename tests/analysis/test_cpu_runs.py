"""A recording on the CPU, where operators stand in for kernels."""

import json

import pytest

from kernelscope_analysis import analyze
from tests.analysis.machine import Machine


def report_of(step, folder, **facts):
    machine = Machine()
    for number in range(5):
        with machine.range(f"ProfilerStep#{number}"):
            step(machine)
    (folder / "trace.json").write_text(json.dumps({"traceEvents": machine.events}))
    (folder / "bundle.json").write_text(json.dumps({"kernelscope_bundle": 1, "device": "cpu", **facts}))
    return analyze(folder).report


def operator(machine, name, us):
    with machine.range(name, "cpu_op"):
        machine.work(us)


def test_an_operator_that_does_its_own_work_is_a_hotspot_and_one_that_dispatches_is_not(tmp_path):
    def step(machine):
        with machine.range("aten::mkldnn_rnn_layer", "cpu_op"):
            operator(machine, "aten::add", 20)
            machine.work(9000)
        with machine.range("aten::linear", "cpu_op"):
            machine.work(20)
            operator(machine, "aten::addmm", 3000)

    assert [spot.name for spot in report_of(step, tmp_path).hotspots] == ["aten::mkldnn_rnn_layer", "aten::addmm"]


def test_all_the_time_in_a_loader_is_a_wait_for_input(tmp_path):
    def step(machine):
        with machine.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            machine.work(7000)
            operator(machine, "aten::upsample_bicubic2d", 3000)
        operator(machine, "aten::mm", 4000)
        with machine.range("autograd::engine::evaluate_function: MmBackward0", "cpu_op"):
            operator(machine, "aten::mm", 1000)

    report = report_of(step, tmp_path)
    parts = {part.key: part.ms for part in report.step.breakdown}
    assert {phase.key: phase.host_ms < 0.1 for phase in report.phases} == {"forward": True, "backward": True}
    assert (parts["compute"], parts["idle_input"]) == pytest.approx((5, 10), rel=0.02)


@pytest.mark.parametrize("traced_us", [10_000, 12_000, 16_000, 20_000])
def test_operators_that_were_slow_in_the_trace_take_nothing_from_a_loaders_timed_wait(tmp_path, traced_us):
    def step(machine):
        with machine.range("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"):
            machine.work(10_000)
        operator(machine, "aten::mm", traced_us)

    [stall] = report_of(step, tmp_path, step_ms=30, batch_wait_ms=18).findings

    assert stall.step_ms_after == pytest.approx(12.3, rel=0.05)


def test_operators_run_faster_once_a_loaders_workers_leave_them_a_core(tmp_path):
    def step(machine):
        with machine.range("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"):
            machine.work(100)
        operator(machine, "aten::mm", 40_000)

    cpu = {"cores": 1, "loop_threads": 1, "loop_utilization": 0.25, "worker_utilization": 0.75}
    [stall] = report_of(step, tmp_path, cpu=cpu).findings

    assert (stall.fix, stall.speedup) == ("More cores for the loader", pytest.approx(4, rel=0.02))

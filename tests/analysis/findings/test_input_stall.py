"""What a bundle's timed steps add to a trace: the wait for a loader, and the CPU time of its batches."""

import json

import pytest

from kernelscope_analysis import analyze, what_if
from tests.analysis.machine import Machine
from tests.analysis.recorded import finding

IN_PROCESS, FROM_WORKERS = (
    f"enumerate(DataLoader)#_{kind}DataLoaderIter.__next__" for kind in ("SingleProcess", "MultiProcessing")
)
HANDOVER_US = 200


def analyzed(machine, folder, **facts):
    machine.save(folder / "trace.json")
    (folder / "bundle.json").write_text(json.dumps({"kernelscope_bundle": 1, **facts}))
    return analyze(folder)


def train(workers, batch_us, syncs, steps):
    """Returns the machine and each wait. The workers take turns, and each runs at most two batches ahead."""
    ready, taken, waits = [], [], []

    def step(machine):
        number, began = len(ready), machine.now
        is_free_at = ready[number - workers] if number >= workers else 0
        ready.append(max(is_free_at, taken[number - 2 * workers] if number >= 2 * workers else 0) + batch_us)
        with machine.range(FROM_WORKERS):
            machine.work(max(ready[-1] - machine.now, 0) + HANDOVER_US)
        taken.append(machine.now)
        waits.append(machine.now - began)
        for _ in range(50):
            with machine.range("aten::mm", "cpu_op"):
                machine.work(30)
                machine.launch("gemm", 200)
        if syncs:
            machine.sync()

    return Machine().run(step, steps), waits


def timed(workers, batch_us, syncs):
    machine, waits = train(workers, batch_us, syncs, steps=192)
    return {
        "step_ms": (machine.step_ends[-1] - machine.step_ends[-97]) / 96_000,
        "batch_wait_ms": sum(waits[-96:]) / 96_000,
    }


@pytest.mark.parametrize("syncs", [False, True])
@pytest.mark.parametrize("workers", [1, 4, 16])
@pytest.mark.parametrize("traced_us", [0, 500_000], ids=["queue is full", "trace has a burst"])
def test_the_wait_for_workers_is_that_of_the_timed_steps_whatever_the_trace_caught(tmp_path, workers, syncs, traced_us):
    slow, quick = timed(workers, workers * 40_000, syncs), timed(workers, 0, syncs)
    machine = train(2, traced_us, syncs, steps=5)[0]
    recorded = machine.analyze(tmp_path).report.step
    analysis = analyzed(machine, tmp_path, **slow)
    report, stall = analysis.report, analysis.report.findings[0]

    assert (stall.cause, report.warnings, report.step.real_ms) == ("input_stall", [], pytest.approx(40, rel=0.01))
    assert stall.speedup == pytest.approx(slow["step_ms"] / quick["step_ms"], rel=0.05)
    assert report.step.profiled_breakdown == recorded.profiled_breakdown
    assert what_if(analysis.scenarios.to_bytes(), ["input_stall"]).speedup == pytest.approx(stall.speedup)


@pytest.mark.parametrize("syncs", [False, True])
def test_workers_that_keep_up_with_the_gpu_are_no_stall(tmp_path, syncs):
    report = analyzed(train(4, 400_000, syncs, steps=5)[0], tmp_path, **timed(4, 36_000, syncs)).report

    assert "input_stall" not in [each.cause for each in report.findings]


def loading(name, batch_us=100_000):
    def step(machine):
        with machine.range(name):
            machine.work(batch_us)
        with machine.range("aten::mm", "cpu_op"):
            machine.launch("gemm", 10_000)
        machine.sync()

    return Machine().run(step)


@pytest.mark.parametrize("traced_us", [5_000, 20_000, 200_000])
def test_a_loader_without_workers_takes_as_long_as_in_the_timed_steps(tmp_path, traced_us):
    report = analyzed(
        loading(IN_PROCESS, traced_us), tmp_path, step_ms=30.05, batch_wait_ms=20, loader_workers=0
    ).report
    stall = finding(report, "input_stall")

    assert (report.warnings, stall.step_ms_after) == ([], pytest.approx(10.3, rel=0.02))
    assert stall.loader_workers == 3


@pytest.mark.parametrize("sag", [1.0, 1.04, 1.08, 1.12])
def test_a_slower_clock_is_not_put_down_to_a_loader_that_the_gpu_hides(tmp_path, sag):
    def step(machine):
        with machine.range(IN_PROCESS):
            machine.work(12_000)
        for _ in range(100):
            with machine.range("aten::mm", "cpu_op"):
                machine.work(90)
                machine.launch("gemm", 200)

    report = analyzed(Machine().run(step), tmp_path, step_ms=20.1 * sag, batch_wait_ms=12.1, loader_workers=0).report
    parts = {part.key: part.ms for part in report.step.breakdown}

    assert parts["compute"] == pytest.approx(20 * sag, rel=0.01)


def test_the_timed_wait_of_a_loader_that_waits_for_the_gpu_is_no_stall(tmp_path):
    def step(machine):
        with machine.range(IN_PROCESS):
            machine.launch("index", 10)
            machine.sync()
        machine.launch("gemm", 10_000)

    report = analyzed(Machine().run(step), tmp_path, step_ms=10.05, batch_wait_ms=10, loader_workers=0).report

    assert "input_stall" not in [each.cause for each in report.findings]


def test_what_a_loader_launches_is_not_part_of_the_forward_pass(tmp_path):
    def step(machine):
        with machine.range(IN_PROCESS), machine.range("aten::index", "cpu_op"):
            machine.launch("index", 100)
        for name in ("aten::mm", "autograd::engine::evaluate_function: MmBackward0"):
            with machine.range(name, "cpu_op"):
                machine.launch("gemm", 1000)

    launches = {phase.key: phase.launches for phase in Machine().run(step).analyze(tmp_path).report.phases}

    assert launches == {"forward": 1, "backward": 1, "other": 1}


def cpu(cores, loop, workers=0, threads=1):
    return {"cores": cores, "loop_threads": threads, "loop_utilization": loop, "worker_utilization": workers}


@pytest.mark.parametrize(
    ("name", "use", "fix", "step_ms", "worst_ms"),
    [
        (IN_PROCESS, None, "Loading in worker processes", 10.3, 40),
        (IN_PROCESS, cpu(64, 1), "Loading in worker processes", 10.3, 40),
        (IN_PROCESS, cpu(2, 1), "Loading in worker processes", 55, 100),
        (IN_PROCESS, cpu(2, 0.09), "Loading in worker processes", 10.3, 40),  # it waits for I/O
        (IN_PROCESS, cpu(1, 1), "More cores for the loader", 10.3, 40),
        (FROM_WORKERS, cpu(8, 0.09, workers=2), "More loader workers", 28.8, 40),
        (FROM_WORKERS, cpu(8, 0.09, workers=7.7), "More cores for the loader", 10.3, 40),
    ],
)
def test_workers_gain_only_as_much_as_the_cores_allow(tmp_path, name, use, fix, step_ms, worst_ms):
    stall = finding(analyzed(loading(name), tmp_path, cpu=use).report, "input_stall")

    assert (stall.fix, stall.step_ms_after) == (fix, pytest.approx(step_ms, rel=0.02))
    assert stall.speedup_range[0] == pytest.approx(110 / worst_ms, rel=0.03)
    assert (stall.loader_workers is None) == (name == FROM_WORKERS or fix.startswith("More cores"))


def test_the_code_shares_the_cores_between_the_loop_and_the_workers(tmp_path):
    stall = finding(analyzed(loading(IN_PROCESS), tmp_path, cpu=cpu(4, 1, threads=4)).report, "input_stall")

    assert "torch.set_num_threads(1)" in stall.code
    assert "num_workers=5," in stall.code
    assert "needs 14 cores. The process has 4," in stall.evidence[-1]


def test_the_loop_keeps_its_threads_beside_a_loader_that_hardly_computes(tmp_path):
    stall = finding(analyzed(loading(IN_PROCESS), tmp_path, cpu=cpu(2, 0.11, threads=2)).report, "input_stall")

    assert "needs 3 cores" in stall.evidence[-1]
    assert "set_num_threads" not in stall.code


@pytest.mark.parametrize(("now", "written", "count"), [(None, "6 * workers_now", None), (4, "24", 24)])
def test_workers_are_multiplied_by_how_much_sooner_a_batch_is_needed_with_headroom(tmp_path, now, written, count):
    facts = timed(4, 160_000, True) | {"loader_workers": now}
    stall = analyzed(train(2, 0, True, steps=5)[0], tmp_path, **facts).report.findings[0]

    assert stall.step_ms_after == pytest.approx(10.3, rel=0.02)
    assert (f"num_workers={written}," in stall.code, stall.loader_workers) == (True, count)


def launching(name, slowdown, kernel_us):
    def step(machine):
        with machine.range(name):
            machine.work(HANDOVER_US)
        for _ in range(100):
            machine.work(200 * slowdown)
            machine.launch("gemm", kernel_us)
        machine.sync()

    return Machine().run(step)


@pytest.mark.parametrize("kernel_us", [20, 300], ids=["the host limits", "the GPU then limits"])
def test_workers_that_take_the_loops_cores_are_a_stall_though_no_batch_is_late(tmp_path, kernel_us):
    alone, crowded = (launching(FROM_WORKERS, slowdown, kernel_us) for slowdown in (1, 2))
    step_ms = [(each.step_ends[-1] - each.step_ends[-2]) / 1000 for each in (alone, crowded)]
    stall = analyzed(crowded, tmp_path, cpu=cpu(4, 0.5, workers=3.5), step_ms=step_ms[1]).report.findings[0]

    assert (stall.title, stall.fix) == ("The loader's workers take the loop's cores", "More cores for the loader")
    assert stall.step_ms_after == pytest.approx(step_ms[0], rel=0.05)


@pytest.mark.parametrize(
    ("name", "use"),
    [
        pytest.param(FROM_WORKERS, cpu(8, 0.5, workers=3.5), id="cores are free"),
        pytest.param(FROM_WORKERS, cpu(4, 1, workers=6), id="other ranks lend their cores"),
        pytest.param(FROM_WORKERS, cpu(4, 0.5, threads=8), id="the loop has more threads than cores"),
        pytest.param(IN_PROCESS, cpu(4, 0.5, workers=3.5), id="the processes are not a loader's"),
    ],
)
def test_a_loader_is_not_blamed_for_cores_that_it_does_not_take(tmp_path, name, use):
    report = analyzed(launching(name, 2, 20), tmp_path, cpu=use).report

    assert "input_stall" not in [each.cause for each in report.findings]


@pytest.mark.parametrize("facts", [{"cpu": cpu(0, 1)}, {"cpu": cpu(2, 7)}, {"cpu": "many"}, {"batch_wait_ms": -1}])
def test_impossible_figures_are_damage(tmp_path, facts):
    report = analyzed(loading(IN_PROCESS), tmp_path, **facts).report

    assert any("bundle.json is damaged" in warning for warning in report.warnings)

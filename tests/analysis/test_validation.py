"""A trace is trusted only as far as it goes."""

import random

import pytest

from kernelscope_analysis import InputError, Options, analyze
from tests.analysis.machine import Machine
from tests.analysis.recorded import RECORDINGS, finding
from tests.shared import shared


def damaged(name, **options):
    return analyze(next((RECORDINGS / "damaged").glob(f"{name}.*")), Options(**options)).report


def share(report, key):
    return sum(part.share for part in report.step.breakdown if part.key == key)


@pytest.mark.parametrize(
    ("name", "step_ms", "bound", "first", "warning"),
    [
        ("graph_replays_unrecorded", 5.04, "gpu", None, "kernels of 21 of its 24 launches"),
        ("first_kernels_dropped", 6.30, "host", "host_sync", "kernels of 220 of its 528 launches"),
        ("overlong_kernel_duration", 30.3, "gpu", "no_tensor_cores", "impossible duration, of up to 1.60 s"),
        ("nsys_graph_level", 9.98, "gpu", None, "8 CUDA graph launches"),
        ("nsys_graph_level_h100", 6.65, "gpu", None, "12 CUDA graph launches"),
    ],
)
def test_a_damaged_trace_gives_the_true_step_and_names_its_defect(name, step_ms, bound, first, warning):
    report = damaged(name)
    assert (report.step.profiled_ms, report.step.bound) == (pytest.approx(step_ms, rel=0.01), bound)
    assert next((found.cause for found in report.findings), None) == first
    assert any(warning in each for each in report.warnings)


@pytest.mark.parametrize("step_ms", [None, 7.0, 28.0])
def test_micro_batches_make_up_an_update_whichever_of_them_was_timed(step_ms):
    report = damaged("gradient_accumulation", step_ms=step_ms)
    assert (report.step.count, report.step.real_ms, report.warnings) == (2, pytest.approx(28, rel=0.01), [])


def test_the_step_time_shows_that_twelve_repeats_are_the_layers_of_one_step():
    report = damaged("one_unmarked_step", step_ms=2.584)
    assert (report.step.count, finding(report, "launch_overhead").speedup) == (1, pytest.approx(5.6, rel=0.1))


@pytest.mark.parametrize(
    ("path", "step_ms", "bound"),
    [
        ("../field/workloads/qwen_h100.json.xz", 35, "gpu"),
        ("../field/workloads/sglang_prefill.json.xz", 494, "gpu"),
        ("amd/torch_vllm_graph_decode.json.gz", 10.7, "gpu"),
        ("amd/v3_json_mi350x_results.json.gz", 41, "communication"),
        ("nvidia/kineto_cudagraph_triton_a100.json.gz", 215, "unknown"),
    ],
)
def test_public_traces_that_begin_in_the_middle_of_the_work(path, step_ms, bound):
    step = analyze(shared(f"corpus/{path}")).report.step
    assert (step.profiled_ms, step.bound) == (pytest.approx(step_ms, rel=0.05), bound)


def synced(machine):
    for name in "abcd":
        machine.launch(name, 1000)
    machine.sync()


def kernels(machine):
    return [event for event in machine.events if event["cat"] == "kernel"]


def test_work_that_every_step_lacks_is_unknown_and_gains_nothing(tmp_path):
    machine = Machine().run(synced)
    machine.events = [event for event in machine.events if event["name"] not in "cd"]
    analysis = machine.analyze(tmp_path)
    report = analysis.report
    assert (report.step.bound, share(report, "unknown")) == ("unknown", pytest.approx(0.5, abs=0.01))
    assert (report.findings, report.totals.kernels) == ([], 10)
    assert "lacks the GPU's work for 50%" in report.headline
    assert analysis.what_if(["host_sync"]).speedup < 1.01
    assert len(analysis.table("gpu")) == 10
    assert {"timeline.bin", "digest.json"} <= {path.name for path in analysis.save(tmp_path / "results")}


def test_launches_during_a_graphs_capture_are_not_missing(tmp_path):
    machine = Machine()
    for name in ("cudaStreamBeginCapture", "cudaLaunchKernel", "cudaStreamEndCapture"):
        machine.event("cuda_runtime", name, machine.now, machine.now + 4, correlation=-1)
        machine.work(5)
    (warning,) = machine.run(synced).analyze(tmp_path).report.warnings
    assert "captures graphs and replays none" in warning


def test_a_drivers_launch_inside_the_runtimes_is_not_missing(tmp_path):
    machine = Machine().run(synced)
    for call in [event for event in machine.events if event["name"] == "cudaLaunchKernel"]:
        machine.event("cuda_driver", "cuLaunchKernel", call["ts"] + 1, call["ts"] + 3, correlation=10**6)
    assert machine.analyze(tmp_path).report.warnings == []


@pytest.mark.parametrize("first_call", ["sync", "launch"])
def test_a_wait_for_work_from_before_the_recording_is_no_part_of_the_step(tmp_path, first_call):
    machine = Machine()
    machine.free[7] = machine.now + 50_000
    report = machine.run(lambda m: (m.sync() if first_call == "sync" else 0, synced(m)), 1).analyze(tmp_path).report
    assert (report.step.profiled_ms, report.step.bound) == (pytest.approx(4, rel=0.02), "gpu")
    assert any("from before the recording" in warning for warning in report.warnings)


DEFECTS = {
    "lost": lambda event: event.update(cat="nothing"),
    "empty": lambda event: event.update(dur=0),
    "reversed": lambda event: event.update(dur=-event["dur"]),
    "overlong": lambda event: event.update(dur=10**6),
    "early": lambda event: event.update(ts=1),
    "late": lambda event: event.update(ts=event["ts"] + 10**6),
}


@pytest.mark.parametrize("seed", range(30))
def test_a_few_wrong_records_and_a_slow_clock_leave_the_step_as_it_was(tmp_path, seed):
    chance, machine = random.Random(seed), Machine().run(synced, count=8)
    clean, behind_us = machine.analyze(tmp_path).report, chance.choice([0, 10, 300])
    for event in kernels(machine):
        event["ts"] -= behind_us
    for event in chance.sample(kernels(machine)[4:-4:3], 2):
        chance.choice(list(DEFECTS.values()))(event)
    report = machine.analyze(tmp_path).report
    assert (report.step.profiled_ms, report.step.bound) == (pytest.approx(clean.step.profiled_ms, rel=0.01), "gpu")
    assert (report.findings, bool(report.warnings)) == ([], True)
    assert min(report.launch.launch_delay_ns, report.launch.queue_wait_ns, report.launch.median_delay_ns) >= 0


def test_kernels_that_are_shorter_than_their_gaps_are_not_gpu_bound(tmp_path):
    machine = Machine()
    machine.launch("backlog", 50_000)
    machine.run(lambda machine: [machine.launch("tiny", 0.5) for _ in range(100)])
    assert machine.analyze(tmp_path).report.step.bound == "host"


def nested(machine):
    for _ in range(3):
        with machine.range("token"):
            synced(machine)


def test_the_user_can_name_the_range_that_marks_a_step(tmp_path):
    machine = Machine().run(nested, count=4, label="request {}")
    steps = [machine.analyze(tmp_path, Options(step_range=name)).report.step for name in (None, "token", "request")]
    assert [(step.source, step.count) for step in steps] == [
        ("annotations", 4),
        ("named_range", 12),
        ("named_range", 4),
    ]
    with pytest.raises(InputError, match=r"no range called 'tokn'.*'token', 'request'"):
        machine.analyze(tmp_path, Options(step_range="tokn"))


@pytest.mark.parametrize(
    ("label", "cat"), [("layer {}", "user_annotation"), ("nn.Module: Block_{}", "python_function")]
)
def test_ranges_of_layers_are_not_steps(tmp_path, label, cat):
    machine = Machine()
    with machine.range("nn.Module: Model_0", "python_function"):
        for index in range(12):
            with machine.range(label.format(index), cat):
                synced(machine)
    assert machine.analyze(tmp_path).report.step.count == 1


def test_steps_are_found_between_set_up_and_clean_up_though_their_kernels_vary(tmp_path):
    chance, machine = random.Random(0), Machine()

    def step(machine):
        names = [f"k{index}" for index in range(60)]
        at = chance.randrange(5, 50)
        names[at : at + 2] = names[at + 1], f"variant{chance.randrange(3)}"
        for name in names:
            machine.launch(name, 100)
        machine.sync()
        machine.work(200)

    for name in ("init", "k3", "init"):
        machine.launch(name, 300)
    machine.work(50_000)
    machine.run(step, count=10, label=None).work(50_000)
    for _ in range(70):
        machine.launch("save", 10)
    step = machine.analyze(tmp_path).report.step
    assert (step.count, step.profiled_ms) == (10, pytest.approx(6.27, rel=0.01))


def test_no_fix_gains_from_idle_time_whose_cause_is_unknown(tmp_path):
    def step(machine):
        machine.work(50_000)
        machine.launch("Memcpy HtoD (Pinned -> Device)", 2000, bytes=10**8)
        machine.events[-1]["cat"] = "gpu_memcpy"
        machine.launch("stencil", 8000)

    machine = Machine().run(step, label=None)
    machine.events = [event for event in machine.events if event["cat"] != "cuda_runtime"]
    analysis = machine.analyze(tmp_path)
    assert analysis.report.step.bound == "unknown"
    assert analysis.what_if(["overlap_copies"]).speedup == pytest.approx(50 / 48, rel=0.01)


@pytest.mark.parametrize("early_us", [900, 20_000])
def test_one_early_record_is_not_taken_for_a_slow_clock(tmp_path, early_us):
    machine = Machine()
    machine.work(30_000)
    clean = machine.run(synced).analyze(tmp_path).report
    kernels(machine)[0]["ts"] -= early_us
    report = machine.analyze(tmp_path).report
    assert report.launch.tklqt_per_step_ns == clean.launch.tklqt_per_step_ns
    assert not any("clock" in warning for warning in report.warnings)


@pytest.mark.parametrize("launches", [[30, 50], [200, 10, 10, 10]], ids=["two networks", "a rollout"])
def test_unmarked_steps_of_several_updates_are_their_cycle(tmp_path, launches):
    def step(machine):
        for count in launches:
            for _ in range(count):
                machine.launch("layer", 99)
            with machine.range("Optimizer.step#Adam.step"):
                machine.launch("update", 99)

    step = Machine().run(step, count=4, label=None).analyze(tmp_path).report.step
    assert (step.count, step.profiled_ms) == (4, pytest.approx((sum(launches) + len(launches)) / 10))

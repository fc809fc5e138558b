"""`kernelscope.profile`, with PyTorch's real profiler on the CPU."""

import copy
import json
import os
import subprocess
import sys
import time
import zipfile
from contextlib import nullcontext
from itertools import count, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelscope
from kernelscope.collection.recording import stopwatch, tracing
from kernelscope.collection.recording.device import TorchDevice
from kernelscope.collection.recording.session import StepSchedule
from kernelscope_analysis import InputError, analyze

torch = pytest.importorskip("torch")
nn = torch.nn
SHORT = {"warmup": 1, "timed": 3, "traced": 3, "device": "cpu"}  # nine steps, with the profiler's own warm-up


class Block(nn.Sequential):
    pass


@pytest.fixture(autouse=True)
def _leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not torch.autograd._profiler_enabled()
    assert not nn.modules.module._global_forward_pre_hooks
    assert not nn.modules.module._global_forward_hooks


@pytest.fixture
def _nothing_compiled():
    torch._dynamo.utils.counters.clear()


@pytest.fixture
def train():
    torch.manual_seed(0)
    model, x = nn.Sequential(Block(nn.Linear(64, 64), nn.GELU()), nn.Linear(64, 1)), torch.randn(32, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def train():
        (loss := model(x).square().mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    train.model = model
    return train


def test_importing_the_package_or_its_recorder_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import kernelscope; assert set(sys.modules) - before <= "
        "{'kernelscope', *(name for name in sys.modules if name.partition('.')[0] in sys.stdlib_module_names)}; "
        "kernelscope.profile; print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) - sys.stdlib_module_names - {"__mp_main__"} == {"kernelscope"}  # multiprocessing adds it


@pytest.mark.usefixtures("_nothing_compiled")
def test_a_loop_ends_on_a_report_with_its_step_time_operators_and_modules(train):
    recorder = kernelscope.profile(range(12), **SHORT)
    assert [item for item in recorder if train()] == list(range(12))
    report = analyze(recorder.path).report
    assert report.device.startswith("CPU")
    assert "on the CPU" in report.headline
    assert (report.step.count, report.step.source, report.step.real_is_measured) == (3, "markers", True)
    calls = {spot.name: spot.calls_per_step for spot in report.hotspots}
    assert (calls["aten::addmm"], calls["aten::mm"], calls["aten::gelu"]) == (2, 3, 1)
    assert not {"aten::linear", "aten::t", "aten::empty"} & calls.keys()
    assert "Sequential › Block › Linear" in [spot.name for spot in report.groups["module"]]
    assert report.environment["PyTorch"] == torch.__version__
    assert {part.label for part in report.step.breakdown} == {"Operators", "Between operators"}
    assert report.findings == report.options == []
    assert not any(spot.roof for spot in report.hotspots)


def test_training_gives_the_same_losses(train):
    start = copy.deepcopy(train.model.state_dict())
    plain = [train() for _ in range(12)]
    train.model.load_state_dict(start)
    assert [train() for _ in kernelscope.profile(range(12), **SHORT)] == plain


def test_steps_are_timed_before_any_profiler_or_hook_exists():
    with kernelscope.profile(**SHORT) as recorder:
        disturbed = []
        for _ in range(11):
            torch.ones(8).sum()
            trace = recorder._session and recorder._session._trace
            disturbed.append(bool(trace or nn.modules.module._global_forward_hooks))
            recorder.step()
    assert disturbed == [False] * 4 + [True] * 5 + [False] * 2


def test_a_function_is_called_as_often_as_needed_and_each_recording_gets_its_own_file(train):
    calls = count()
    paths = [kernelscope.profile(lambda: (next(calls), train()), output="out", **SHORT).path for _ in range(2)]
    assert next(calls) == 18
    assert sorted(paths) == sorted(paths[0].parent.iterdir())
    assert analyze(paths[1]).report.step.count == 3


def test_a_slow_loader_is_found():
    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 9

        def __getitem__(self, index):
            time.sleep(0.03)
            return torch.ones(4)

    recorder = kernelscope.profile(torch.utils.data.DataLoader(Slow()), **SHORT)
    assert (len(recorder), recorder.batch_size) == (9, 1)
    for batch in recorder:
        batch.sum()
    report = analyze(recorder.path).report
    assert [finding.cause for finding in report.findings] == ["input_stall"]
    assert report.step.real_ms >= 30


@pytest.mark.parametrize("steps", [1, 4, 12])
def test_a_short_loop_of_known_length_shortens_the_plan(train, steps):
    recorder = kernelscope.profile(range(steps), device="cpu")
    assert sum(1 for _ in recorder if train()) == steps
    assert analyze(recorder.path).report.step.real_is_measured == (steps > 1)
    assert list(recorder) == list(range(steps))  # the next epoch
    assert len(list(recorder.path.parent.iterdir())) == 1


@settings(derandomize=True, database=None)
@given(st.integers(0, 9), st.none() | st.integers(0, 30), st.integers(1, 9), st.integers(1, 60))
def test_a_plan_fits_any_loop_and_gives_up_no_more_than_it_must(warmup, timed, traced, steps):
    plan = StepSchedule(warmup, timed, traced, stacks=False, device=None)
    plan.fit(steps)
    wanted = warmup + (20 if timed is None else timed) + 2 + traced
    assert plan.warmup + plan.timed + plan.settling + plan.traced == min(steps, wanted)
    assert plan.traced >= 1


def test_a_loop_that_ends_before_the_trace_says_how_many_steps_it_needs(train, caplog):
    recorder = kernelscope.profile(iter(range(5)), **SHORT)
    assert sum(1 for _ in recorder if train()) == 5
    assert recorder.path is None
    assert "ended after 5 of the 9 steps" in caplog.text


def test_a_loop_that_raises_keeps_its_exception_and_the_steps_so_far(train):
    recorder = kernelscope.profile(count(), **SHORT)

    def loop():
        for number in recorder:
            train() if number < 8 else train.model(torch.ones(3))

    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        loop()
    assert analyze(recorder.path).report.step.count >= 2


def test_a_loop_that_breaks_keeps_the_steps_so_far(train):
    recorder = kernelscope.profile(count(), **SHORT)
    for _ in islice(recorder, 8):
        train()
    assert analyze(recorder.path).report.step.count == 2


@pytest.mark.parametrize("wait", [0, 8])
def test_another_profiler_is_left_undisturbed(train, caplog, wait):
    schedule = torch.profiler.schedule(wait=wait, warmup=1, active=10, repeat=1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], schedule=schedule) as theirs:
        for _ in kernelscope.profile(range(19), **SHORT):
            train()
            theirs.step()
    assert "another PyTorch profiler is running" in caplog.text
    assert sum(event.name == "aten::gelu" for event in theirs.events()) == 10


@pytest.mark.parametrize("start", range(3, 9))
def test_a_profiler_that_the_loop_starts_takes_over_at_any_step(train, caplog, start):
    recorder = kernelscope.profile(range(12), **SHORT)
    for number in recorder:
        with torch.profiler.profile() if number == start else nullcontext() as started:
            train()
        if started:
            assert sum(event.name == "aten::gelu" for event in started.events()) == 1
    assert ("started another PyTorch profiler" in caplog.text) == (recorder.path is None) == (start >= 4)


def test_a_look_at_the_first_batch_leaves_the_recording_to_the_loop(train):
    loader = kernelscope.profile(range(12), **SHORT)
    next(iter(loader))
    for _ in loader:
        train()
    assert analyze(loader.path).report.step.count == 3


@pytest.mark.usefixtures("_nothing_compiled")
@pytest.mark.parametrize("name", ["nn.Module: Outside", "The whole step"])
def test_work_that_no_operator_does_is_put_down_to_its_module_or_step(name):
    class Outside(nn.Module):
        def forward(self):
            time.sleep(0.002)

    report = analyze(kernelscope.profile(Outside() if "Module" in name else Outside().forward, **SHORT).path).report
    assert [spot.name for spot in report.hotspots] == [name]
    assert report.step.real_ms > 2


@pytest.mark.parametrize("failing", ["__enter__", "step", "export"])
def test_a_failure_of_the_profiler_never_reaches_the_loop(train, monkeypatch, caplog, failing):
    monkeypatch.setattr(tracing.Trace, failing, lambda self: 1 / 0)
    recorder = kernelscope.profile(range(12), **SHORT)
    assert sum(1 for _ in recorder if train()) == 12
    assert isinstance(recorder.error, ZeroDivisionError)
    assert caplog.text.count("saved no profile") == 1


def test_an_unwritable_place_never_reaches_the_loop(train, tmp_path):
    (tmp_path / "file").touch()
    assert isinstance(kernelscope.profile(train, output="file/run.zip", **SHORT).error, OSError)


@pytest.mark.parametrize("arguments", [{"traced": 0}, {"warmup": -1}, {"timed": 2.5}, {"device": "tpu"}])
def test_a_wrong_argument_is_named_at_once(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        kernelscope.profile(range(3), **arguments)


@pytest.mark.usefixtures("_nothing_compiled")
@pytest.mark.filterwarnings("error:Using `torch.compile")
def test_a_compiled_model_is_not_compiled_again(train):
    graphs = []
    compiled = torch.compile(train.model, backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    recorder = kernelscope.profile(lambda: compiled(torch.ones(2, 64)), **SHORT)
    compiled(torch.ones(2, 64))
    assert len(graphs) == 1
    assert "aten::addmm" in [spot.name for spot in analyze(recorder.path).report.hotspots]


@pytest.mark.usefixtures("_nothing_compiled")
@pytest.mark.filterwarnings("ignore:Using `torch.compile")
def test_a_model_may_be_compiled_while_modules_are_marked(train):
    compiled, x = torch.compile(train.model, backend="eager", fullgraph=True), torch.ones(2, 64)
    for number in kernelscope.profile(range(12), **SHORT):
        assert torch.equal((compiled if number >= 6 else train.model)(x), train.model(x))


def test_stacks_add_source_lines(train):
    report = analyze(kernelscope.profile(train, stacks=True, **SHORT).path).report
    assert any("test_profile.py" in (caller.source or "") for spot in report.hotspots for caller in spot.callers)


def test_no_variable_of_the_environment_is_in_the_bundle(train, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_sEcReT0123456789")
    with zipfile.ZipFile(kernelscope.profile(train, **SHORT).path) as bundle:
        assert not any(b"sEcReT" in bundle.read(name) for name in bundle.namelist())
        assert json.loads(bundle.read("bundle.json"))["kernelscope_bundle"] == 1


def test_the_trace_of_a_cpu_bundle_is_by_itself_still_refused(train, tmp_path):
    with zipfile.ZipFile(kernelscope.profile(train, **SHORT).path) as bundle:
        trace = bundle.extract("trace.json", tmp_path / "alone")
    with pytest.raises(InputError, match="a trace of the CPU alone"):
        analyze(trace)


def test_a_failed_upload_keeps_the_bundle_and_says_how_to_send_it(train, monkeypatch, caplog):
    monkeypatch.delenv("KERNELSCOPE_URL", raising=False)
    recorder = kernelscope.profile(train, project="My model", benchmark="a step", tags=["-x"], **SHORT)
    assert recorder.path.exists()
    assert f"kernelscope upload {recorder.path} --project 'My model' '--benchmark=a step' --tag=-x" in caplog.text


@pytest.mark.parametrize(
    ("laps", "expected"), [([10] * 8, 10), ([10, 10, 500, 10, 10], 10), ([10, 10, 10, 50] * 2, 20), ([10, 90], 50)]
)
def test_the_step_time_leaves_out_a_lone_pause_but_not_one_that_recurs(monkeypatch, laps, expected):
    clock = [0.0]
    monkeypatch.setattr(stopwatch, "time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    watch = stopwatch.Stopwatch(TorchDevice("cpu"))
    for lap in laps:
        clock[0] += lap / 1000
        watch.lap()
    assert watch.step_ms(len(laps), {})[0] == pytest.approx(expected)


def test_a_recorder_that_is_never_closed_saves_at_exit(tmp_path):
    code = f"""
import torch, kernelscope
recorder = kernelscope.profile(output="run.zip", **{SHORT})
for _ in range(9):
    recorder.step()
    torch.ones(8).sum()
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert analyze(tmp_path / "run.zip").report.step.count == 3

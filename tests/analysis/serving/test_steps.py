"""Telling a serving run's prefill, mixed and decode steps apart, and the figures that follow from them."""

import json
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelscope_analysis import InputError, Options, Report, analyze
from tests.analysis.machine import Machine
from tests.analysis.recorded import RECORDINGS
from tests.analysis.serving.server import RANGES, Server, decodes, nsight_export

SESSION = [(0, 300, 200), *decodes(2), (2, 1000), *decodes(3, 8)]


def kinds(report):
    return {kind.kind: (kind.count, kind.requests, kind.tokens) for kind in report.step_kinds}


@pytest.mark.parametrize("form", [*RANGES, None])
def test_every_form_of_range_and_none_give_the_same_steps(tmp_path, form):
    report = Server(form).run(*SESSION).analyze(tmp_path).report
    assert kinds(report) == {"prefill": (1, 2, 500), "mixed": (1, 3, 1002), "decode": (14, 3, 3)}
    assert report.serving.engine == ("TensorRT-LLM" if form == "TensorRT-LLM" else "vLLM")
    assert report.serving.is_inferred == (form is None)


def test_an_nsight_systems_export_gives_the_same_steps(tmp_path):
    report = analyze(nsight_export(tmp_path, Server("TensorRT-LLM").run(*SESSION))).report
    assert kinds(report) == {"prefill": (1, 2, 500), "mixed": (1, 3, 1002), "decode": (14, 3, 3)}
    assert "cuda_graph_config" not in json.dumps([each.code for each in report.findings])


@pytest.mark.parametrize("form", ["vLLM", None])
def test_graphs_traced_as_wholes_give_the_same_steps_and_no_claim_on_their_insides(tmp_path, form):
    server = Server(form, dispatch_us=300)
    report = analyze(nsight_export(tmp_path, server.run(*SESSION), whole_graphs=True)).report
    assert kinds(report) == {"prefill": (1, 2, 500), "mixed": (1, 3, 1002), "decode": (14, 3, 3)}
    assert report.serving.tpot.median_ms == pytest.approx(server.period_ms, rel=0.02)
    assert report.serving.decode_limit is None
    assert report.of_kind("mixed").findings[0].fix == "CUDA graphs for larger steps"


def test_the_ranges_of_one_kind_of_step_hold_no_others(tmp_path):
    machine = Server("SGLang").run(*[(0, 300), *decodes(2, 2)] * 4)
    assert analyze(nsight_export(tmp_path, machine, whole_graphs=True)).report.serving.kind == "decode"


def test_the_figures_of_several_processes_say_whose_they_are(tmp_path):
    machines = Server().run(*[(0, 900)] * 3), Server().run(*decodes(8))
    assert "They are rank 1's" in analyze(nsight_export(tmp_path, *machines)).report.serving.note


def test_a_step_time_that_fits_no_kind_is_not_taken_for_several_steps(tmp_path):
    server = Server()
    report = server.run(*decodes(8, 20)).analyze(tmp_path, Options(step_ms=5 * server.period_ms)).report
    assert (report.serving.kind, "does not fit" in report.warnings[0]) == ("decode", True)


@pytest.mark.parametrize("form", ["vLLM", None])
@pytest.mark.parametrize("steps", [4, 8])
@pytest.mark.parametrize("early_us", [100, 500, 1200])
def test_a_trace_cut_at_both_ends_counts_only_whole_steps(tmp_path, form, steps, early_us):
    server = Server(form, overlaps=True)
    machine = server.run(*decodes(8, steps))
    first, last = server.ends[0] - 400, server.ends[-1] - early_us
    machine.events = [each for each in machine.events if first <= each["ts"] <= last - each["dur"]]
    serving = machine.analyze(tmp_path).report.serving
    times = [step.real_ms for step in serving.steps] if serving else []
    assert times == pytest.approx([server.period_ms] * len(times), rel=0.02)
    assert len(times) >= steps - 5


def test_the_work_of_a_range_that_was_left_open_is_not_added_to_the_step_before(tmp_path):
    server = Server()
    machine = server.run(*decodes(8))
    machine.events.remove([each for each in machine.events if each["cat"] == "user_annotation"][-1])
    assert machine.analyze(tmp_path).report.serving.tpot.max_ms == pytest.approx(server.period_ms, rel=0.02)


def test_a_first_prefill_is_whole_although_decodes_split_their_gemms(tmp_path):
    machine = Server(None, captured=()).run((0, 400), *decodes(1))
    for each in machine.events:
        if "rms_norm" in each["name"] and each["args"]["grid"][0] == 1:
            each["name"] = "splitKreduce_kernel"
    assert "prefill" in kinds(machine.analyze(tmp_path).report)


def test_the_step_is_the_kind_that_takes_most_time_and_each_kind_has_its_own_hotspots(tmp_path):
    server = Server()
    report = server.run(*SESSION).analyze(tmp_path).report
    assert (report.serving.kind, report.step.profiled_ms) == ("decode", pytest.approx(server.period_ms, rel=0.01))
    gemm_ms = {kind: report.of_kind(kind).hotspots[0].ms_per_step for kind in ("mixed", "decode")}
    assert gemm_ms == pytest.approx({"mixed": 16 * 0.2905, "decode": 16 * 0.041})
    assert Report.from_json(report.to_json()) == report


def test_a_kind_that_the_run_lacks_is_named(tmp_path):
    report = Server().run(*decodes(4)).analyze(tmp_path).report
    with pytest.raises(InputError, match=r"no prefill step\. It has these kinds: decode"):
        report.of_kind("prefill")


@pytest.mark.parametrize("form", ["vLLM", None])
def test_waiting_for_a_request_is_no_part_of_any_step(tmp_path, form):
    busy, idle = (
        Server(form).run(*decodes(1), pause, (0, 300, 100), *decodes(2)).analyze(tmp_path).report.serving
        for pause in (0, 5e6)
    )
    assert idle.ttft.median_ms == pytest.approx(busy.ttft.median_ms, rel=0.03)
    assert idle.output_tokens_per_s == pytest.approx(busy.output_tokens_per_s, rel=0.01)
    assert idle.stalls is None


def test_a_pause_holds_up_the_running_requests_and_is_not_blamed_on_a_prompt(tmp_path):
    busy, paused = (Server().run(*decodes(8), us, (8, 500), *decodes(9)).analyze(tmp_path).report for us in (0, 2e6))
    assert paused.serving.tpot.max_ms == pytest.approx(2000 + busy.serving.tpot.max_ms, rel=0.001)
    assert "pauses 1 time between steps, for up to 2.00 s, while requests wait" in paused.serving.note
    assert paused.serving.stalls.longest_ms == pytest.approx(busy.serving.stalls.longest_ms, rel=0.05)
    assert paused.of_kind("mixed").step.real_ms == pytest.approx(busy.of_kind("mixed").step.real_ms, rel=0.05)
    assert paused.serving.kind == "decode"


def test_an_engine_that_only_decodes_may_have_waited_for_requests(tmp_path):
    server = Server()
    report = server.run(*decodes(8), 2e6, (2,), 2e6, *decodes(8)).analyze(tmp_path).report
    assert (report.step.real_ms, report.serving.tpot.max_ms) == pytest.approx([server.period_ms] * 2, rel=0.02)
    assert "No figure counts that" in report.serving.note


def test_all_chunks_of_one_prompt_hold_up_a_lone_request(tmp_path):
    server = Server("SGLang")
    report = server.run(*decodes(1), *[(0, 2048)] * 3, (0, 900), *decodes(2)).analyze(tmp_path).report
    assert report.serving.tpot.max_ms == pytest.approx((server.ends[10] - server.ends[5]) / 1000, rel=0.05)


@pytest.mark.parametrize(
    ("engine", "prompt", "setting"),
    [("vLLM", (8, 4096), "--max-num-batched-tokens 512"), ("SGLang", (0, 4096), "--chunked-prefill-size 256")],
)
def test_a_long_prompt_holds_up_the_running_requests(tmp_path, engine, prompt, setting):
    server = Server(engine)
    report = server.run(*decodes(8), prompt, *decodes(9)).analyze(tmp_path).report
    slowest_ms = (server.ends[6 + (engine == "SGLang")] - server.ends[5]) / 1000
    serving = report.serving
    assert serving.tpot.p99_ms == pytest.approx(slowest_ms, rel=0.05)
    assert serving.stalls.longest_ms == pytest.approx(slowest_ms - serving.tpot.median_ms, rel=0.05)
    assert setting in serving.stalls.code
    assert "Prefills hold up decodes" in report.headline


def test_padding_costs_what_a_graph_of_the_exact_size_would_save(tmp_path):
    steps, machines = [*decodes(16), *decodes(20), *decodes(32)], []
    for captured in ((16, 32), (16, 20, 32)):
        machines.append(Server(captured=captured, prompt_token_us=2).run(*steps))
    padded, exact = (machine.analyze(tmp_path).report.serving.padding for machine in machines)
    assert (padded.steps, exact) == (6, None)
    assert padded.lost_share == pytest.approx(1 - machines[1].now / machines[0].now, rel=0.1)


def test_speculative_steps_give_no_time_per_token(tmp_path):
    machine = Server().run(*decodes(4))
    for event in machine.events:
        event["name"] = event["name"].replace("generation_4(4)", "generation_1(4)")
    serving = machine.analyze(tmp_path).report.serving
    assert (serving.tpot, serving.output_tokens_per_s, "speculated" in serving.note) == (None, None, True)


@pytest.mark.parametrize("learns", [False, True])
def test_a_classifier_and_a_training_step_serve_nothing(tmp_path, learns):
    def step(machine):
        for name in ["gemm", "flash_fwd_kernel", "gemm"] * 3 + ["ArgMaxOps"]:
            machine.launch(f"vllm::{name}" if learns else name, 20, grid=[4, 1, 1])
        if learns:
            machine.launch("flash_bwd_kernel", 20)

    assert Machine().run(step).analyze(tmp_path).report.serving is None


STEP = st.tuples(st.integers(0, 40), st.lists(st.integers(2, 900), max_size=2)).filter(any)


@settings(max_examples=15)
@given(steps=st.lists(STEP, min_size=1, max_size=8), overlaps=st.booleans())
def test_any_mix_of_steps_is_counted_and_its_shares_add_up(tmp_path_factory, steps, overlaps):
    machine = Server(overlaps=overlaps).run(*[(count, *prompts) for count, prompts in steps])
    report = machine.analyze(tmp_path_factory.mktemp("run")).report
    expected = ["decode" if not prompts else "mixed" if count else "prefill" for count, prompts in steps]
    assert {kind.kind: kind.count for kind in report.step_kinds} == {kind: expected.count(kind) for kind in expected}
    assert sum(kind.share for kind in report.step_kinds) == pytest.approx(1)
    gains = [finding.run_speedup for kind in report.step_kinds for finding in kind.details.findings]
    assert all(gain >= 1 for gain in gains)


def test_generate_is_not_taken_for_the_engine_whose_kernels_it_borrows(tmp_path):
    trace = lzma.decompress((RECORDINGS / "options/generate_gpu_only.pt.trace.json.xz").read_bytes())
    assert b"silu_kernel" in trace
    (tmp_path / "trace.json").write_bytes(trace.replace(b"silu_kernel", b"vllm::act_and_mul_kernel"))
    assert "generate" in analyze(tmp_path / "trace.json").report.serving.engine


def test_an_engine_whose_steps_are_not_found_gets_no_pytorch_advice(tmp_path):
    def embed(machine):
        with machine.range("vllm/v1/worker/gpu_model_runner.py(3380): execute_model", "python_function"):
            for _ in range(50):
                machine.work(30)
                machine.launch("at::native::elementwise_kernel", 2)

    report = Machine().run(embed).analyze(tmp_path).report
    assert (report.findings, "vLLM ran, but its steps were not found" in report.warnings[0]) == ([], True)

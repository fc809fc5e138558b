"""Real recordings of `generate`, vLLM and SGLang."""

import pytest

from kernelscope_analysis import Options, analyze
from kernelscope_web import demo
from tests.analysis.recorded import RECORDINGS
from tests.shared import shared

CALLS = f"{demo.__path__[0]}/recordings/generate.pt.trace.json.xz"
GPU_ONLY = RECORDINGS / "options/generate_gpu_only.pt.trace.json.xz"


def kinds(report):
    return {kind.kind: (kind.count, kind.tokens) for kind in report.step_kinds}


def test_three_calls_of_other_sizes_are_told_apart_without_any_marks():
    serving = analyze(CALLS).report.serving
    # The calls made 5, 7 and 4 tokens, for 1, 4 and 16 prompts of 40, 512 and 256 tokens. The first step warms up.
    expected = [("decode", 1)] * 4 + [("prefill", 2048)] + [("decode", 4)] * 6 + [("prefill", 4096)]
    assert [(step.kind, step.tokens) for step in serving.steps] == expected + [("decode", 16)] * 3
    # Three Llama layers of width 2,048 and the LM head, in BF16.
    weights = 3 * (2 * 2048 * 2048 + 2 * 2048 * 512 + 3 * 2048 * 8192) + 2048 * 32000
    assert serving.decode_limit.weights.bytes == pytest.approx(2 * weights, rel=0.01)


def test_kernels_alone_show_generate_and_its_remedy():
    report = analyze(GPU_ONLY).report
    assert (report.serving.engine, kinds(report)) == (
        "Hugging Face `generate`",
        {"prefill": (2, None), "decode": (10, 8)},
    )
    assert report.findings[0].code == 'output = model.generate(**inputs, cache_implementation="static")'


@pytest.mark.parametrize(("step_ms", "kind"), [(41.5, None), (6, "decode")])
def test_a_step_time_may_be_of_a_call_or_of_a_token(step_ms, kind):
    report = analyze(GPU_ONLY, Options(step_ms=step_ms)).report
    assert (report.serving.kind, report.step.real_is_measured, report.warnings) == (kind, True, [])


def test_prefill_and_token_times_meet_the_measured_ones():
    path = shared("recordings/programs/generation/original.pt.trace.json.xz")
    prefill, decode = analyze(path, Options(step_ms=115.672)).report.step_kinds
    assert (prefill.real_ms, decode.real_ms) == pytest.approx((49.093, (115.672 - 49.093) / 11), rel=0.1)


def test_vllm_is_told_to_schedule_ahead_and_not_to_remove_a_sync():
    report = analyze(shared("field/workloads/vllm_17_steps.json.xz")).report
    assert kinds(report) == {"prefill": (1, 12), "mixed": (1, 12), "decode": (15, 4)}
    codes = {each.cause: each.code for each in report.findings + report.minor_findings}
    assert codes["host_sync"] == "vllm serve MODEL --async-scheduling"


def test_sglang_inside_vllms_form_of_range_is_sglang():
    report = analyze(shared("field/workloads/sglang_prefill.json.xz")).report
    assert (report.serving.engine, kinds(report)) == ("SGLang", {"prefill": (1, 15360)})

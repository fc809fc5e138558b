"""Serving runs are compared kind by kind, on like sizes."""

import pytest

from kernelscope_analysis.comparison import Digest, judge
from kernelscope_analysis.comparison.history import BenchmarkHistory
from tests.analysis.serving.server import Server, decodes

MIX = [*decodes(8), (0, 500), *decodes(8), (0, 500), *decodes(8)]


@pytest.fixture
def digest(tmp_path):
    def of(steps, engine="vLLM", **settings):
        return Digest.from_json(Server(engine, **settings).run(*steps).analyze(tmp_path).digest.to_json())

    return of


def test_another_mix_of_requests_is_no_regression(digest):
    result = judge([digest(MIX)], digest([*decodes(8, 4), *[(0, 3000)] * 3, *decodes(64, 20)]))
    assert (result.verdict, [each.label for each in result.kinds]) == ("unchanged", ["decode step of 8 tokens"])


@pytest.mark.parametrize("engine", ["vLLM", "detailed vLLM"])
def test_longer_requests_are_no_regression(digest, engine):
    result = judge([digest(decodes(8), engine)], digest(decodes(8), engine, context=900))
    assert (result.verdict, "Attention is not judged" in result.notes[-1]) == ("unchanged", True)


def test_a_slower_prefill_is_found_among_many_decodes(digest):
    result = judge([digest([*MIX, *decodes(8, 60)])], digest([*MIX, *decodes(8, 60)], prompt_token_us=0.3))
    assert result.headline.startswith("The prefill step of 500 tokens is 1")
    assert {each.kind: each.verdict for each in result.kinds} == {"prefill": "regression", "decode": "unchanged"}
    assert result.culprits[0].name == "nvjet_tst_gemm"


def test_runs_with_no_size_in_common_get_no_verdict(digest):
    result = judge([digest(decodes(8))], digest(decodes(5)))
    assert result.verdict == "incomparable"
    assert "8 tokens for 8 requests in the baseline, and decode step of 8 tokens for 5 requests" in result.reasons[0]


def test_a_history_learns_a_new_mix_and_then_finds_its_regression(digest):
    runs, history = [digest(decodes(8)), digest(decodes(32)), digest(decodes(32), gemm_us=50)], BenchmarkHistory()
    updates = [history.follow(number, run, runs.__getitem__) for number, run in enumerate(runs)]
    assert [update.comparison.verdict for update in updates[1:]] == ["incomparable", "regression"]
    assert history.follow(3, runs[1], [*runs, runs[1]].__getitem__).recovered == (2,)


def test_a_run_without_the_slower_steps_does_not_end_their_regression(digest):
    runs = [digest(MIX), digest(MIX, prompt_token_us=0.3), digest(decodes(8)), digest(MIX)]
    history = BenchmarkHistory()
    assert [history.follow(number, run, runs.__getitem__).recovered for number, run in enumerate(runs)] == [
        *[()] * 3,
        (1,),
    ]

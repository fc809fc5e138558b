"""Why memory ran out: a step that is too large, a leak, or fragmentation."""

import pytest

from kernelscope_analysis import analyze
from tests.analysis.memory.snapshots import MB, Job, analysis_of, causes, job, memory_of, path_of


def test_fragmentation_names_the_blocks_that_pin_the_segments():
    memory = memory_of("fragmentation")
    assert (memory.out_of_memory.cause, causes(memory)) == ("fragmentation", ["fragmentation"])
    assert [(each.blocks, each.used_bytes) for each in memory.pinned_segments] == [(1, 122_880_000)] * 8
    assert all("memory_cases.py(79)" in each.source for each in memory.pinned_segments)


def test_a_failure_in_the_first_step_promises_no_fit_and_no_batch():
    report = analyze(path_of("first_step")).report
    memory = report.memory
    assert (memory.out_of_memory.cause, memory.out_of_memory.requested_bytes) == ("too_large", 128 * 128 * 30522 * 4)
    assert "needs at least" in report.headline
    assert (memory.largest_batch, memory.growth_bytes_per_step) == ([], None)
    assert not any(each.fits for each in memory.findings)


def test_a_larger_batch_that_fails_is_predicted_from_the_step_before():
    made = job(3)
    made.forward(3000 * MB)
    memory = made.fail(MB).memory()
    assert memory.step_peak_range[1] == pytest.approx(3200 * MB, rel=1e-3)  # with the gradient that was yet to come
    assert "3.00 times as large" in memory.notes[0]


def test_a_leak_has_a_size_a_line_and_a_number_of_steps_to_go():
    made = job(5, leak=50 * MB).snapshot() | {"kernelscope": {"limit_bytes": {0: 2460 * MB}}}
    memory = analysis_of(made).report.memory
    assert memory.growth_bytes_per_step == pytest.approx(50 * MB, abs=512)
    assert (causes(memory)[0], memory.steps_until_full) == ("leak", 20)
    assert "train.py(9)" in memory.findings[0].evidence[1]


def test_a_leak_is_the_cause_where_the_step_would_fit_without_it():
    memory = job(6, leak=300 * MB).fail(1000 * MB, free=900 * MB).memory()
    assert (memory.out_of_memory.cause, causes(memory)[0], memory.findings[0].fits) == ("leak", "leak", True)


def test_outputs_that_pile_up_in_inference_are_a_leak():
    assert memory_of("inference").growth_bytes_per_step == 16 * 197 * 384 * 4


def test_outputs_of_growing_batches_that_each_last_into_the_next_step_are_no_leak():
    made, kept = Job(), []
    for size in (100, 200, 300, 400, 500):
        kept.append(made.forward(size * MB))
        made.free(*kept[-2:-1])
        made.step()
    assert made.memory().growth_bytes_per_step == 0


def test_two_steps_cannot_show_a_leak():
    assert job(2, leak=50 * MB).memory().growth_bytes_per_step is None


def test_a_failure_that_its_operator_worked_around_is_none():
    assert job(2).fail(9000 * MB).step().memory().out_of_memory is None

"""A rise in peak memory is a regression, and the comparison says who caused it."""

from kernelscope_analysis import compare
from kernelscope_analysis.comparison import to_markdown
from kernelscope_analysis.comparison.wording import causes
from tests.analysis.comparison.programs import program
from tests.analysis.memory.snapshots import MB, Job, analysis_of, job


def run(activations_mb, extra_us=None):
    """With `extra_us`, the run has a timeline too."""
    trace = [] if extra_us is None else [program(extra_us=extra_us)]
    return analysis_of(job(activations=activations_mb * MB).snapshot(), *trace)


def test_more_memory_at_the_same_speed_is_a_regression_with_its_holder():
    result = compare(run(1000, 0), run(1600, 0))
    assert (result.verdict, result.change) == ("regression", 0)
    assert result.headline.startswith("Peak memory is 50% higher: 1.80 GB, against 1.20 GB. The step is as fast")
    assert causes(result) == "Activations +600 MB. Most of all in model.py +600 MB."
    assert "`Most of all in model.py +600 MB.`" in to_markdown(result)


def test_a_slower_step_keeps_its_verdict_and_its_culprit_whatever_memory_does():
    result = compare(run(1000, 0), run(500, 2000))
    assert (result.verdict, result.memory.is_decisive) == ("regression", False)
    assert "Peak memory is 42% lower" in result.headline
    assert "extra_kernel" in causes(result)


def test_snapshots_alone_can_be_compared():
    assert [compare(run(1000), run(size)).verdict for size in (800, 1040, 1200)] == [
        "improvement",
        "unchanged",
        "regression",
    ]


def test_running_out_is_a_regression_though_the_earlier_steps_were_as_usual():
    assert compare(run(1000), analysis_of(job().fail(5000 * MB).snapshot())).verdict == "regression"


def test_a_peak_in_the_first_step_neither_counts_nor_hides_the_holder():
    warmed = Job().step(activations=9000 * MB).step().step()
    assert causes(compare(analysis_of(warmed.snapshot()), run(1600))).startswith("Activations +600 MB.")


def test_one_long_batch_among_usual_ones_is_no_rise():
    uneven = Job().step().step().step(activations=2000 * MB).step()
    assert compare(run(1000), analysis_of(uneven.snapshot())).verdict == "unchanged"

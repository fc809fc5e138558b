"""What Kernelscope's own collectors recorded on an H100."""

from kernelscope_analysis import analyze
from tests.analysis.readers.samples import RECORDINGS

COLLECTED = RECORDINGS / "collected"


def test_nsight_systems_places_a_finding_in_the_module_that_profile_marked():
    report = analyze(COLLECTED / "linear.nsys.sqlite.xz").report
    assert (report.step.count, report.findings[0].cause) == (4, "no_tensor_cores")
    assert report.findings[0].where[0].module == report.hotspots[0].callers[0].module == "Linear"
    assert "module marks" in report.step.real_note


def test_a_kernel_that_is_shorter_than_its_launch_is_told_to_do_more():
    report = analyze(COLLECTED / "one_short_kernel.zip").report
    assert (report.step.bound, report.findings) == ("host", [])
    assert "Give each launch more work" in report.headline

"""Counters, memory and ranks, on the run page and the kernel page."""

import lzma
import re

import pytest
from django.urls import reverse
from django.utils.html import escape

from kernelscope_analysis.formatting import duration, percent, size, speedup
from kernelscope_analysis.report.counters import MeasuredPoint, Roofline
from kernelscope_web.runs import storage
from kernelscope_web.runs.charts.measured_roofline import measured_roofline
from kernelscope_web.ui.templatetags.widgets import prose
from tests.analysis.machine import Machine
from tests.web.pages import every_page, kernel_page, tab, words
from tests.web.recordings import HEALTHY, KERNEL_COUNTERS, KERNEL_SOURCE, RECORDINGS, STACKS_AND_MEMORY


def with_cause(report, cause):
    return next(spot for spot in report.hotspots if cause in spot.causes)


def test_the_kernel_page_shows_all_that_its_counters_say(member, run_of):
    run = run_of(KERNEL_COUNTERS, KERNEL_SOURCE)
    spot = with_cause(storage.read_report(run), "low_occupancy")
    page, counters, cause = kernel_page(member, run, spot), spot.counters, spot.counters.causes[0]
    sentences = [counters.summary, counters.bottleneck.label, cause.advice, *cause.evidence]
    assert all(prose(sentence) in page for sentence in sentences)
    assert escape(counters.hot_lines[0].text) in page
    text = words(page)
    assert f"{speedup(cause.speedup)} this kernel" in text
    assert f"Achieved occupancy {percent(counters.occupancy.achieved)}" in text
    assert "Limited by Shared memory" in text
    for gauge in (*counters.throughputs, *counters.stalls, *counters.hit_rates):
        assert " ".join(filter(None, [gauge.label, gauge.detail, percent(gauge.share)])) in text
    assert all(f"FP32 against {level}" in page for level in ("DRAM", "L2", "L1"))


def test_with_a_timeline_a_cause_is_also_priced_for_the_whole_step(member, run_of, tmp_path):
    kernel = with_cause(storage.read_report(run_of(KERNEL_COUNTERS)), "fp64_use")

    def step(machine):
        machine.launch(kernel.name, 2000)
        machine.launch("gemm", 2000)

    Machine().run(step).save(tmp_path / "trace.json")
    run = run_of(tmp_path / "trace.json", KERNEL_COUNTERS)
    spot = with_cause(storage.read_report(run), "fp64_use")
    own = spot.counters.causes[0].speedup
    text = words(kernel_page(member, run, spot))
    assert f"{speedup(own)} this kernel" in text
    assert f"{speedup(2 / (1 + 1 / own))} the whole step" in text


def test_open_questions_name_their_metrics_and_one_command(member, run_of):
    run = run_of(RECORDINGS / "kernels/basic_stdout.csv.xz")
    spot = storage.read_report(run).hotspots[0]
    text, questions = words(kernel_page(member, run, spot)), spot.counters.missing
    assert len(questions) > 1
    assert all(f"{each.question} {', '.join(each.metrics)}" in text for each in questions)
    assert text.count(questions[0].how) == 1


def test_hotspots_show_their_causes_and_are_found_by_them(member, run_of):
    run = run_of(KERNEL_COUNTERS)
    response = member.get(reverse("runs:hotspots", args=[run.pk]), {"q": "bank conflicts"})
    assert response.context["table"].matches == [with_cause(storage.read_report(run), "bank_conflicts")]
    assert "Bank conflicts" in response.text
    assert "Max speedup" not in response.text


def test_a_run_of_counters_has_only_the_tabs_that_they_fill(member, run_of):
    response = member.get(run_of(KERNEL_COUNTERS).get_absolute_url(), {"tab": "counters"})
    assert [shown.slug for shown in response.context["tabs"]] == [
        "overview",
        "findings",
        "hotspots",
        "counters",
        "input",
    ]
    assert "measured 14 of 14 kernels" in response.text


def test_source_lines_stay_text(member, run_of, tmp_path):
    source = lzma.decompress(KERNEL_SOURCE.read_bytes()).replace(b"sum = sum * x", b"<b>sum</b> = sum * x")
    (tmp_path / "source.csv").write_bytes(source)
    pages = every_page(member, run_of(KERNEL_COUNTERS, tmp_path / "source.csv"))
    assert escape("<b>sum</b>") in pages
    assert "<b>sum</b>" not in pages


@pytest.mark.parametrize("peak_tflops", [{}, {"FP32": 60.0}])
def test_the_measured_roofline_keeps_a_point_and_its_slope_in_view(peak_tflops):
    point = MeasuredPoint(precision="FP32", level="DRAM", intensity=0.001, tflops=1e-6, of_roof=None)
    roof = Roofline(points=[point], gb_s={"DRAM": 1}, peak_gb_s={"DRAM": 4000}, peak_tflops=peak_tflops, note="")
    low, high = measured_roofline(roof)["layout"]["yaxis"]["range"]
    assert 10**low < point.tflops < point.intensity * 4 < 10**high


def test_the_input_tab_says_how_to_collect_what_is_absent(member, run_of):
    run = run_of(HEALTHY)
    assert "ncu --set full" in tab(member, run, "input")
    assert "rocprof" not in tab(member, run, "input")
    assert "profile_memory" in tab(member, run, "input")
    assert "Ranks" not in tab(member, run, "ranks")


def test_the_memory_tab_shows_the_peak(member, run_of):
    run = run_of(STACKS_AND_MEMORY)
    memory, page = storage.read_report(run).memory, tab(member, run, "memory")
    assert f"Peak allocated {size(memory.peak_bytes)} At {duration(memory.peak_ms)}" in words(page)
    assert "GPU memory (GB)" in page


def test_ranks_are_compared_and_the_analysed_one_is_named(member, run_of, tmp_path):
    all_reduce = {"Collective name": "allreduce", "In msg nelems": 25_000_000, "dtype": "Float", "Group size": 4}
    (tmp_path / "job").mkdir()
    for rank, compute_us in enumerate([4000, 4000, 9000, 4000]):

        def step(machine, compute_us=compute_us):
            machine.launch("gemm", compute_us)
            machine.launch("ncclDevKernel_AllReduce", 10_000 - compute_us, **all_reduce)

        Machine(distributedInfo={"rank": rank, "world_size": 4}).run(step).save(tmp_path / f"job/{rank}.json")
    run = run_of(tmp_path / "job")
    analysed = storage.read_report(run).ranks.analysed_rank
    assert f"This report is of rank {analysed} , in a job of 4 ranks" in words(member.get(run.get_absolute_url()).text)
    text = words(tab(member, run, "ranks"))
    assert f"{analysed} Analysed" in text
    assert "2 Straggler" in text
    assert "all_reduce 100 MB 4 1 1.00 ms 5.00 ms 150 GB/s" in text


def test_a_kernels_page_gives_one_verdict_on_its_roof(member, run_of):
    run = run_of(*sorted((RECORDINGS / "joined").iterdir()))
    hotspots = storage.read_report(run).hotspots
    pages = {spot.operator: words(kernel_page(member, run, spot)) for spot in hotspots}
    assert {spot.operator for spot in hotspots if spot.roof.of_roof >= 0.9} == {"aten::addmm", "aten::add"}
    assert {operator for operator, page in pages.items() if "at its roofline" in page} == {"aten::addmm", "aten::add"}
    assert "Compute bound (Instruction issue), at 39% of its roofline" in pages["aten::native_layer_norm"]


def test_a_percentage_beside_a_rate_is_of_that_rate(member, run_of):
    run = run_of(KERNEL_COUNTERS)
    page = words(kernel_page(member, run, with_cause(storage.read_report(run), "uncoalesced_access")))
    assert "L2 cache 78%" in page
    assert re.search(r"L2 2,2\d\d GB/s 15,\d\d\d GB/s 14%", page)
    assert re.search(r"DRAM \d+ GB/s \d+%", page)

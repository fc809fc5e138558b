"""The driver for rocprofv3, on recorded output."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from kernelscope.collection import bundles, profilers
from kernelscope.collection.profilers import CommandResult, rocprof
from kernelscope.gpus import Gpu
from kernelscope_analysis import analyze
from kernelscope_analysis.profile import Counters
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.amd.agents import Agent
from kernelscope_analysis.readers.formats.amd.metrics import is_wanted, vendor_neutral
from tests.analysis.readers.samples import COUNT, SAMPLES
from tests.shared import shared

GPU = Gpu(0, "AMD Instinct MI300X", "amd", "GPU-1", "gfx942")


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setattr(profilers, "find_tool", lambda name: f"/absent/{name}")


class Replay:
    """Each run leaves the next of these: a folder's files, or a file under that name, or nothing."""

    def __init__(self, *results):
        self.results, self.runs = list(results), []

    def __call__(self, command, variables):
        self.runs.append(command)
        folder = Path(command[command.index("--output-directory") + 1])
        result = self.results.pop(0) if self.results else None
        folder.mkdir(exist_ok=True)
        if isinstance(result, Path):
            for file in result.rglob("*.csv"):
                shutil.copyfile(file, folder / file.name)
        elif result:
            (folder / result[0]).write_bytes(SAMPLES[result[1]])
        return CommandResult(0 if result else 1, "")


def test_a_timeline_and_the_passes_that_worked_make_one_bundle(tmp_path):
    runner = Replay(("7_kernel_trace.csv", "rocprof_kernels"), None, ("8_counter_collection.csv", "rocprof_counters"))
    timeline = profilers.take_timeline(["./app", "-n", "1"], tmp_path, GPU, runner=runner)
    counters = profilers.take_counters(["./app", "-n", "1"], tmp_path, GPU, timeline.files, runner=runner, top=1)
    files = bundles.named(timeline.files + counters.files, tmp_path)
    report = analyze(bundles.write(tmp_path / "a.zip", bundles.Manifest(warnings=counters.warnings), files)).report
    assert report.totals.kernels == COUNT
    assert report.hotspots[0].counters
    assert "3 of rocprofv3's 4 passes failed, so some counters are missing." in report.warnings
    assert all(command[-4:] == ["--", "./app", "-n", "1"] for command in runner.runs)
    pattern = runner.runs[1][runner.runs[1].index("--kernel-include-regex") + 1]
    assert [bool(re.search(pattern, spot.name)) for spot in report.hotspots] == [True, False]


def test_without_any_counter_the_warning_names_the_remedy(tmp_path):
    (tmp_path / "trace.csv").write_bytes(SAMPLES["rocprof_kernels"])
    capture = profilers.take_counters(["./app"], tmp_path, GPU, [tmp_path / "trace.csv"], runner=Replay())
    assert not capture.files
    assert "/dev/kfd" in capture.warnings[0]


def test_recorded_output_gives_the_report_that_its_folder_does(tmp_path):
    traced, counted = shared("corpus/amd/v3_csv_matmul_complete"), shared("corpus/amd/v3_pmc_multipass_mi250x")
    timeline = profilers.take_timeline(["./app"], tmp_path, GPU, runner=Replay(traced))
    assert analyze(timeline.files).report.step == analyze(traced).report.step
    passes = sorted(counted.iterdir())[:4]
    counters = profilers.take_counters(["./app"], tmp_path, GPU, passes, runner=Replay(*passes))
    assert analyze(counters.files).report.hotspots == analyze(passes).report.hotspots


@pytest.mark.parametrize(
    ("architecture", "workload"),
    [("gfx90a", "compute_mi200_vcopy"), ("gfx942", "compute_mi300x_bank_conflict"), ("gfx950", "compute_mi350_vcopy")],
)
def test_each_counter_was_read_on_a_real_chip_of_its_architecture(architecture, workload):
    [table] = shared(f"corpus/amd/{workload}").glob("pmc_perf.csv*")
    asked = {name for names in rocprof.passes(architecture, set()) for name in names}
    recorded = set(re.findall(r"\w+", Source(table, "").head.decode()))
    # The recordings are older than these counters.
    assert asked - recorded <= {"TCC_EA0_RDREQ_64B_sum", "TCC_EA0_RDREQ_128B_sum", "SQ_INSTS_VALU_MFMA_MOPS_F8"}


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx950"])
def test_each_pass_fits_the_hardware_and_holds_only_what_the_analysis_reads(architecture):
    for names in rocprof.passes(architecture, set()):
        assert Counter(name.partition("_")[0] for name in names) <= Counter(SQ=8, TCC=4, TCP=4, TA=2, GRBM=2)
        assert all(map(is_wanted, names))


def test_the_passes_give_stalls_the_l1_cache_and_the_narrow_types():
    raw = {name: [1000.0] for names in rocprof.passes("gfx950", set()) for name in names}
    measured = vendor_neutral(Counters("rocprofv3", "amd", ["kernel"], raw), Agent(), None).values
    assert {"stall.dependency", "stall.issue", "traffic.L2", "flops.FP4 tensor", "flops.INT8 tensor"} <= set(measured)


def test_only_counters_that_the_tool_lists_are_asked_for():
    assert rocprof.passes("gfx942", {"TCC_HIT_sum", "SQ_WAVES"}) == [["TCC_HIT_sum"]]
    assert rocprof.passes("gfx1100", {"FETCH_SIZE", "SQ_WAVES"}) == [["FETCH_SIZE"]]
    assert rocprof.passes("gfx1100", set()) == []

import csv

import pytest

from kernelscope_analysis import analyze
from kernelscope_analysis.export import hotspots_csv
from tests.analysis.machine import Machine
from tests.analysis.recorded import finding
from tests.shared import shared

ALL_REDUCE = {"Collective name": "allreduce", "In msg nelems": 25_000_000, "dtype": "Float", "Group size": 4}


def world(folder, compute_us, transfer_us=1000, elements=25_000_000):
    """Every rank computes and then reduces, which ends `transfer_us` after the slowest has arrived."""
    for rank, own in enumerate(compute_us):

        def step(machine, own=own):
            machine.launch("gemm", own)
            machine.launch(
                "ncclDevKernel_AllReduce",
                max(compute_us) - own + transfer_us,
                **ALL_REDUCE | {"Group size": len(compute_us), "In msg nelems": elements},
            )

        Machine(distributedInfo={"rank": rank, "world_size": len(compute_us)}).run(step).save(folder / f"{rank}.json")
    return analyze(folder).report


def test_a_slow_rank_is_named_and_priced_up_to_the_next_slowest(tmp_path):
    report = world(tmp_path, [4000, 4000, 9000, 5000])
    assert report.ranks.stragglers == [2]
    assert [rank.waiting_ms for rank in report.ranks.ranks] == pytest.approx([5, 5, 0, 4])
    assert report.findings[0].cause == "straggler"
    assert report.findings[0].speedup == pytest.approx(10 / 6, rel=0.01)
    assert report.totals.kernels == 4 * 10


def test_every_figure_of_a_hotspot_is_of_the_analysed_rank(tmp_path):
    compute_us = [4000, 4000, 9000, 5000]
    report = world(tmp_path, compute_us)
    own_us = compute_us[report.ranks.analysed_rank]
    row = next(row for row in csv.DictReader(hotspots_csv(report.hotspots).splitlines()) if row["name"] == "gemm")
    figures = [float(row[key]) for key in ("calls", "total_ns", "ms_per_step", "share")]
    assert figures == pytest.approx([5, 5 * own_us * 1000, own_us / 1000, own_us / 10_000], rel=0.001)


def test_bus_bandwidth_leaves_out_the_waiting(tmp_path):
    [collective] = world(tmp_path, [4000, 4000, 9000, 5000]).ranks.collectives
    assert (collective.name, collective.bytes) == ("all_reduce", 100_000_000)
    assert collective.bus_gb_s == pytest.approx(100 * 2 * 3 / 4)


def test_even_ranks_have_exposed_communication_and_no_straggler(tmp_path):
    report = world(tmp_path, [4000] * 4, transfer_us=3000, elements=150_000_000)
    assert [found.cause for found in report.findings] == ["exposed_communication"]
    assert report.findings[0].speedup_range[1] == pytest.approx(7 / 4, rel=0.01)


def test_hidden_communication_is_left_in_peace(tmp_path):
    def step(machine):
        machine.wait_stream(20, 7)
        machine.launch("ncclDevKernel_AllReduce", 3000, stream=20, **ALL_REDUCE)
        machine.launch("gemm", 4000)

    report = Machine().run(step).analyze(tmp_path).report
    assert report.ranks.ranks[0].exposed_ms < 0.01
    assert not finding(report, "exposed_communication")
    assert [spot.gain_if_free for spot in report.hotspots if "nccl" in spot.name] == [pytest.approx(1, abs=0.001)]


def test_eight_ranks_of_dlrm_wait_for_the_one_with_the_shortest_collectives():
    ranks = analyze(shared("corpus/nvidia/kineto_dlrm_8rank")).report.ranks
    assert [rank.rank for rank in ranks.ranks] == list(range(8))
    assert ranks.stragglers[0] == min(ranks.ranks, key=lambda rank: rank.communication_ms).rank
    assert {collective.name for collective in ranks.collectives} == {"all_reduce", "all_to_all"}


def test_several_slow_ranks_are_named_together(tmp_path):
    report = world(tmp_path, [4000, 9000, 4000, 4000, 9000, 4000])
    assert report.findings[0].title.endswith("ranks 1 and 4")
    assert report.findings[0].speedup == pytest.approx(2, rel=0.01)

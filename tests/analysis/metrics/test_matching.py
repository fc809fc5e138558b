import json
import random

import pytest

from kernelscope_analysis import analyze
from tests.analysis.cluster import Cluster, gemm
from tests.analysis.cluster import one_forward_one_backward as pipeline
from tests.shared import shared


def uneven(rank):
    gemm(rank, 1000 + 3000 * (rank.rank == 1) + 100 * rank.step)
    yield from rank.collective("allreduce", 500)
    gemm(rank, 500)


def waiting_ms(report):
    return [rank.waiting_ms for rank in report.ranks.ranks]


@pytest.mark.parametrize("step", [uneven, pipeline([4000, 9000, 4000], 4)])
@pytest.mark.parametrize("offset_us", [3000, 60e6])
def test_a_clock_that_is_off_changes_no_waiting(tmp_path, step, offset_us):
    job = Cluster(3, step)
    right = waiting_ms(job.analyze(tmp_path / "right").report)
    for event in job.ranks[1].events:
        event["ts"] += offset_us
    assert waiting_ms(job.analyze(tmp_path / "off").report) == pytest.approx(right, abs=0.3)


@pytest.mark.parametrize("has_sequence", [False, True])
def test_ranks_that_recorded_different_steps_are_matched_where_they_overlap(tmp_path, has_sequence):
    job = Cluster(2, lambda rank: (yield from uneven(rank)) or rank.sync(), count=8)
    for rank, (first, last) in zip(job.ranks, ((0, 6), (2, 8)), strict=True):
        for number, event in enumerate(each for each in rank.events if "Collective name" in each["args"]):
            event["args"] |= {"Seq": number} if has_sequence else {}
        marks = [event for event in rank.events if event["name"].startswith("ProfilerStep")]
        began, ended = marks[first]["ts"], marks[last - 1]["ts"] + marks[last - 1]["dur"]
        rank.events = [event for event in rank.events if began <= event["ts"] < ended]
    ranks = job.analyze(tmp_path).report.ranks
    assert ranks.stragglers == [1]
    assert {round(each, 1) for each in ranks.ranks[1].lateness_ms} == {3}


def test_unnamed_groups_that_do_not_end_together_are_not_matched(tmp_path):
    def step(rank):
        gemm(rank, 1000 + 4000 * (rank.rank // 2))
        yield from rank.collective("allreduce", 100, members=[0, 1] if rank.rank < 2 else [2, 3])

    job = Cluster(4, step)
    for event in (event for rank in job.ranks for event in rank.events):
        event["args"] = {key: value for key, value in event["args"].items() if "Group" not in key}
    assert waiting_ms(job.analyze(tmp_path).report)[2:] == [None, None]


@pytest.mark.parametrize("seed", range(6))
def test_any_job_is_replayed_as_recorded_and_its_times_add_up(tmp_path, seed):
    chance = random.Random(seed)
    program = [(sorted(chance.sample(range(5), chance.randint(2, 5))), chance.random() < 0.6) for _ in range(6)]

    def step(rank):
        for members, blocks in [*program, (range(5), True)]:
            rank.work(chance.choice([0, 0, 800]))
            gemm(rank, chance.randint(50, 1500))
            if rank.rank in members:
                name = f"group {list(members)}"
                yield from rank.collective("allreduce", 200, members=members, description=name, blocks=blocks)

    ranks = Cluster(5, step).analyze(tmp_path).report.ranks
    assert max(abs(rank.replay_error) for rank in ranks.ranks) < 0.03
    for group in ranks.groups:
        assert group.transfer_ms == pytest.approx(0.2 * group.calls_per_step)
        assert min(group.hidden_ms, group.exposed_ms, group.waiting_ms) > -1e-9


def test_four_ranks_of_ddp_have_the_published_transfer_time_and_wait_less_without_the_profiler():
    report = analyze(shared("field/workloads/ddp_4_ranks")).report
    [group] = report.ranks.groups
    assert (group.parallelism, group.transfer_ms) == (["ddp"], pytest.approx(1.2, abs=0.02))
    assert all(rank.waiting_ms <= rank.communication_ms for rank in report.ranks.ranks)
    assert max(abs(rank.replay_error) for rank in report.ranks.ranks) < 0.03
    collectives = next(spot for spot in report.hotspots if spot.kind == "communication")
    assert collectives.ms_per_step < report.ranks.ranks[report.ranks.analysed_rank].communication_ms / 2
    assert "Rank 3 has a slower host" in report.ranks.summary


def as_sglang(rank, event):
    return event | {"pid": f"[TP{rank % 2:02}-PP{rank // 2:02}] 1"}


def as_tracelens(rank, event):
    correlation = {"correlation": event["args"]["correlation"] + rank * 10**6} if "correlation" in event["args"] else {}
    return event | {"pid": 1 + 100 * rank, "args": event["args"] | correlation | {"rank": rank, "pid_raw": 1}}


@pytest.mark.parametrize("relabel", [as_sglang, as_tracelens])
def test_a_merged_file_reads_as_its_ranks_and_counts_once_beside_them(tmp_path, relabel):
    job = Cluster(4, uneven)
    apart = job.analyze(tmp_path).report
    events = [relabel(rank.rank, event) for rank in job.ranks for event in rank.events]
    (tmp_path / "merged.json").write_text(json.dumps(job.ranks[0].header | {"traceEvents": events}))
    for report in (analyze(tmp_path / "merged.json").report, analyze(tmp_path).report):
        assert (report.ranks, report.totals) == (apart.ranks, apart.totals)

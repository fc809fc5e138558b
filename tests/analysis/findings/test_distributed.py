"""Each fix is also made in the toy cluster, whose new step time is the truth for the predicted gain."""

from contextlib import nullcontext

import pytest

from kernelscope_analysis import analyze
from kernelscope_analysis.scenarios import what_if
from tests.analysis.cluster import COMMUNICATION, COMPUTE, Cluster, backward, gemm, gradient_hook, update
from tests.analysis.cluster import one_forward_one_backward as pipeline
from tests.analysis.recorded import RECORDINGS, finding

MB = 2**18  # elements of FP32


def data_parallel(slow=lambda rank: False, host_us=0, input_us=0, slowness=1, rows=(1024, 1024)):
    def step(rank):
        is_slow = slow(rank)
        with rank.range("next_batch"):
            rank.work(50 + input_us * is_slow)
        rank.work(host_us * is_slow)
        for _ in range(4):
            gemm(rank, 2 * rows[is_slow] * (slowness if is_slow else 1), rows[is_slow])
        with gradient_hook(rank):
            yield from rank.collective("allreduce", 200)
        update(rank)
        rank.sync()

    return step


def assert_priced(found, before, after, tolerance=0.03):
    assert found.speedup == pytest.approx(before.period_ms / after.period_ms, rel=tolerance)


@pytest.mark.parametrize(
    ("planted", "reason"),
    [
        ({"host_us": 6000}, "a slower host"),
        ({"input_us": 6000}, "slower input"),
        ({"slowness": 1.6}, "a slower GPU"),
        ({"rows": (768, 1792)}, "more work"),
    ],
)
def test_a_straggler_is_named_with_its_reason_and_priced_for_the_job(tmp_path, planted, reason):
    job = Cluster(4, data_parallel(lambda rank: rank.rank == 2, **planted))
    report = job.analyze(tmp_path).report
    assert report.ranks.stragglers == [2]
    assert f"rank 2 has {reason}" in finding(report, "straggler").advice
    assert_priced(finding(report, "straggler"), job, Cluster(4, data_parallel()))
    assert max(abs(rank.replay_error) for rank in report.ranks.ranks) < 0.01


@pytest.mark.parametrize(
    ("name", "cause", "fixed_ms"), [("ddp_slow_host", "straggler", 327.6), ("uneven_stages", "uneven_stages", 577.9)]
)
def test_real_jobs_on_gloo_gain_what_was_measured_without_the_planted_cause(name, cause, fixed_ms):
    """These are recordings of benchmarks/gloo_job.py, without the operators that take no time."""
    report = analyze(RECORDINGS / f"gloo/{name}.tar.xz").report
    assert (report.findings[0].cause, report.findings[0].step_ms_after) == (cause, pytest.approx(fixed_ms, rel=0.1))
    assert max(abs(rank.replay_error) for rank in report.ranks.ranks) < 0.03


def test_lateness_that_moves_about_blames_no_rank(tmp_path):
    job = Cluster(4, data_parallel(lambda rank: rank.rank == rank.step % 4, host_us=6000), count=9)
    report = job.analyze(tmp_path).report
    assert (report.ranks.stragglers, finding(report, "straggler")) == ([], None)
    assert_priced(finding(report, "rank_jitter"), job, Cluster(4, data_parallel()))


def test_even_ranks_get_no_finding_about_ranks(tmp_path):
    report = Cluster(4, data_parallel()).analyze(tmp_path).report
    causes = {each.cause for each in report.findings + report.minor_findings}
    assert not causes & {"straggler", "rank_jitter", "slow_collectives", "exposed_communication"}


def test_a_faster_kernel_shortens_the_wait_for_the_straggler_too_and_so_does_a_stored_replay(tmp_path):
    def job(us):
        def step(rank):
            gemm(rank, us * (3 if rank.rank == 1 else 1))
            yield from rank.collective("allreduce", 1000)

        return Cluster(4, step)

    analysis = job(2000).analyze(tmp_path)
    faster = {next(spot.id for spot in analysis.report.hotspots if spot.name == "gemm"): 2}
    assert_priced(analysis.what_if(kernels=faster), job(2000), job(1000), 0.01)
    both = analysis.what_if(["straggler"], faster)
    assert both.step_ms == pytest.approx(2, rel=0.01)
    assert what_if(analysis.scenarios.to_bytes(), ["straggler"], faster) == both


def test_one_slow_rank_among_many_is_found_behind_its_tensor_parallel_group(tmp_path):
    def job(slowness):
        def step(rank):
            tensor, data = range(rank.rank // 4 * 4, rank.rank // 4 * 4 + 4), range(rank.rank % 4, 32, 4)
            for _ in range(2):
                gemm(rank, 2000 * (slowness if rank.rank == 21 else 1))
                yield from rank.collective("allreduce", 50, members=tensor, description="mesh_tp")
            yield from rank.collective("allreduce", 300, members=data, description="mesh_dp")

        return Cluster(32, step, count=3)

    report = job(2).analyze(tmp_path).report
    assert (report.ranks.stragglers, report.ranks.parallelism) == ([21], ["ddp", "tensor"])
    assert len(report.ranks.groups) == 8 + 4
    assert "16 of the 32 ranks" in report.ranks.caveats[0]
    assert_priced(finding(report, "straggler"), job(2), job(1))


def test_a_slow_gpu_in_a_server_is_priced_on_its_decode_steps(tmp_path):
    def job(slowness):
        def step(rank):
            with rank.range("execute_context_0(0)_generation_4(4)"):
                for _ in range(3):
                    rank.launch("gemm", 1000 * (slowness if rank.rank == 1 else 1))
                    yield from rank.collective("allreduce", 20)
                if rank.rank == 0:
                    rank.launch("sampling", 5)

        return Cluster(3, step, count=8)

    report = job(1.5).analyze(tmp_path).report
    assert [kind.kind for kind in report.step_kinds] == ["decode"]
    assert_priced(finding(report, "straggler"), job(1.5), job(1))


def test_an_uneven_stage_is_no_straggler_and_no_slow_link(tmp_path):
    job = Cluster(4, pipeline([8000, 8000, 16_000, 8000], 8))
    report = job.analyze(tmp_path).report
    assert (report.ranks.stragglers, report.ranks.parallelism, report.ranks.analysed_rank) == ([], ["pipeline"], 2)
    assert report.findings[0].title == "Pipeline stage 2 has more work than the others"
    assert_priced(report.findings[0], job, Cluster(4, pipeline([10_000] * 4, 8)))
    assert [each.ms_per_call for each in report.ranks.collectives] == pytest.approx([0.02] * 3)
    assert max(abs(rank.replay_error) for rank in report.ranks.ranks) < 0.01


def test_a_bubble_is_halved_by_twice_the_micro_batches(tmp_path):
    job = Cluster(4, pipeline([10_000] * 4, 4))
    report = job.analyze(tmp_path).report
    assert (report.findings[0].cause, finding(report, "uneven_stages")) == ("pipeline_bubble", None)
    assert "n_microbatches=8" in report.findings[0].code
    assert_priced(report.findings[0], job, Cluster(4, pipeline([10_000] * 4, 8)))


def test_part_of_a_pipeline_is_given_no_verdict_on_its_stages(tmp_path):
    report = Cluster(4, pipeline([8000, 8000, 16_000, 8000], 4)).analyze(tmp_path, only=[1, 2]).report
    assert not {each.cause for each in report.findings} & {"uneven_stages", "pipeline_bubble", "exposed_communication"}
    assert "lacks 2 of the job's 4 ranks" in report.ranks.caveats[0]


@pytest.mark.parametrize("kernel", [None, "void dpsk::ep::intranode::dispatch<8>(int4*)"])
def test_uneven_experts_are_not_taken_for_a_slow_gpu(tmp_path, kernel):
    def exchange(rank):
        if kernel:
            return rank.meet(kernel, 50, [("everyone", rank.size)], blocks=True)
        return rank.collective("all_to_allv", 50, description="EXPERT_MODEL_PARALLEL_GROUP")

    def job(expert_us):
        def step(rank):
            for _ in range(2):
                rank.launch("flash_attention", 1000)
                yield from exchange(rank)
                gemm(rank, expert_us[rank.rank], name="grouped_gemm")
                yield from exchange(rank)

        return Cluster(4, step)

    report = job([1000, 5000, 1000, 1000]).analyze(tmp_path).report
    assert (report.findings[0].cause, finding(report, "straggler")) == ("uneven_experts", None)
    best = job([1000, 5000, 1000, 1000]).period_ms / job([2000] * 4).period_ms
    assert report.findings[0].speedup_range[1] == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize(("us", "late_us", "is_slow"), [(20_000, 0, True), (700, 0, False), (700, 20_000, False)])
def test_collectives_are_slow_only_where_the_transfer_itself_is(tmp_path, us, late_us, is_slow):
    def step(rank):
        gemm(rank, 5000 + late_us * (rank.rank == 1))
        yield from rank.collective("allreduce", us, 128 * MB)

    report = Cluster(4, step).analyze(tmp_path).report
    assert bool(finding(report, "slow_collectives")) == is_slow
    if is_slow:
        assert report.findings[0].speedup == pytest.approx(25 / 5.55, rel=0.03)
        assert not finding(report, "exposed_communication")


def accumulating(reduces_each):
    def step(rank):
        for micro_batch in range(4):
            gemm(rank, 1000)
            with backward(rank):
                gemm(rank, 2000)
            if reduces_each or micro_batch == 3:
                with gradient_hook(rank):
                    yield from rank.collective("allreduce", 1000, 25 * MB * 4)
        update(rank)

    return step


def bucketed(layers_per_bucket):
    def step(rank):
        gemm(rank, 1000)
        for layer in range(1, 17):
            with backward(rank):
                gemm(rank, 200)
            if layer % layers_per_bucket == 0:
                with gradient_hook(rank):
                    size = 25 * MB * layers_per_bucket
                    yield from rank.collective("allreduce", 120 * layers_per_bucket, size, blocks=False)
        update(rank)

    return step


def sharded(prefetches):
    def step(rank):
        def gather():
            with rank.range("FSDP::all_gather"):
                yield from rank.collective("_allgather_base", 400, 100 * MB, blocks=False)

        for layer in range(8):
            if not (prefetches and layer):
                yield from gather()
            rank.wait_stream(COMPUTE, COMMUNICATION)
            if prefetches and layer < 7:
                yield from gather()
            gemm(rank, 1000)
        update(rank)

    return step


def resharded(gathers_again):
    def step(rank):
        def gather():
            with rank.range("FullyShardedDataParallel._pre_backward_hook"):
                yield from rank.collective("_allgather_base", 2000, 500 * MB)

        yield from gather()
        gemm(rank, 100)
        with backward(rank):
            if gathers_again:
                yield from gather()
            gemm(rank, 200)
        update(rank)

    return step


def reduced(buckets, us, mb, dtype="Float"):
    def step(rank):
        with backward(rank):
            gemm(rank, 500)
        for _ in range(buckets):
            with gradient_hook(rank):
                yield from rank.collective("allreduce", us, mb * MB, dtype=dtype)
        update(rank)

    return step


@pytest.mark.parametrize(
    ("before", "after", "setting"),
    [
        (resharded(True), resharded(False), "SHARD_GRAD_OP"),
        (reduced(4, 200, 25), reduced(4, 100, 25, "BFloat16"), "bf16_compress_hook"),
        (reduced(100, 14.6, 1), reduced(4, 99, 25), "bucket_cap_mb=25"),
        (accumulating(True), accumulating(False), "no_sync"),
        (bucketed(16), bucketed(1), "bucket_cap_mb=25"),
        (sharded(False), sharded(True), "set_modules_to_forward_prefetch"),
    ],
)
def test_exposed_communication_gets_the_setting_for_its_cause(tmp_path, before, after, setting):
    job, fixed = Cluster(2, before), Cluster(2, after)
    found = finding(job.analyze(tmp_path / "before").report, "exposed_communication")
    assert setting in found.code
    assert_priced(found, job, fixed)
    left = finding(fixed.analyze(tmp_path / "after").report, "exposed_communication")
    assert not left or setting not in left.code


@pytest.mark.parametrize(
    ("description", "launcher", "setting"),
    [("TENSOR_MODEL_PARALLEL_GROUP", None, "tp_comm_overlap"), ("undefined", "Redistribute", "_micro_pipeline_tp")],
)
def test_exposed_tensor_parallelism_is_told_in_its_frameworks_words(tmp_path, description, launcher, setting):
    def step(rank):
        with backward(rank):
            gemm(rank, 2000)
        with rank.range(launcher, "cpu_op") if launcher else nullcontext():
            yield from rank.collective("allreduce", 1000, 200 * MB, description=description)

    assert setting in finding(Cluster(2, step).analyze(tmp_path).report, "exposed_communication").code

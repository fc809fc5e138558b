import pytest
from django.urls import reverse

from kernelscope_web.runs.lifecycle import analyze_again
from kernelscope_web.runs.models import Run
from kernelscope_web.sweeps.models import Sweep
from tests.web.recordings import batch, measured_step_ms


@pytest.fixture
def runs(analyzed_run):
    return {size: analyzed_run(batch(size), step_ms=measured_step_ms(batch(size))) for size in (64, 16, 32)}


@pytest.fixture
def sweep(member, project, runs):
    member.post(reverse("sweeps:new", args=[project.pk]), form(runs))
    return Sweep.objects.get()


def form(runs):
    return {"name": "Batches", "parameter": "Batch size", **{f"run-{run.pk}": size for size, run in runs.items()}}


def test_a_sweep_shows_where_it_turns_gpu_bound(member, sweep, runs):
    context = member.get(sweep.get_absolute_url()).context
    assert context["result"].transition == 32
    assert [(point.x, run) for point, run in context["rows"]] == sorted(runs.items())


@pytest.mark.parametrize(
    ("names", "values", "source"),
    [
        (["trace", "trace", "trace"], [64, 16, 32], "shapes"),
        (["run 1", "run 2", "run 3"], [64, 16, 32], "shapes"),
        (["job 7", "job 8", "job 9"], [64, 16, 32], "shapes"),
        (["h100, 1,024 tokens", "h100, 256 tokens", "h100, 512 tokens"], [1024, 256, 512], "names"),
        (["n3_bs064.1700000001", "n1_bs016.1700000002", "n2_bs032.1700000003"], [64, 16, 32], "names"),
    ],
)
def test_values_are_proposed_from_names_or_shapes(member, project, runs, names, values, source):
    for run, name in zip(runs.values(), names, strict=True):
        Run.objects.filter(pk=run.pk).update(name=name)
    ids = [str(run.pk) for run in runs.values()]
    answer = member.post(reverse("sweeps:new", args=[project.pk]), {"propose": ids}).json()
    assert (answer["values"], source in answer["message"]) == (dict(zip(ids, values, strict=True)), True)


def test_nothing_is_proposed_for_repeats_of_one_step(member, project, analyzed_run):
    ids = [analyzed_run(batch(16), name=f"run {number}").pk for number in (1, 2, 3)]
    url = reverse("sweeps:new", args=[project.pk])
    assert member.post(url, {"propose": ids}).json()["values"] == {}
    assert "runs named" not in member.get(url).text


def test_pickers_tell_runs_of_one_name_apart(member, project, analyzed_run):
    run, _ = (analyzed_run(batch(16), benchmark="Decode", branch=branch) for branch in ("fused", "main"))
    for url in (reverse("sweeps:new", args=[project.pk]), "/compare/"):
        assert f"Decode · fused · {run.device} · " in member.get(url).text
    assert "≈" in member.get(reverse("sweeps:new", args=[project.pk])).text


def test_editing_replaces_the_points_and_a_refused_edit_keeps_them(member, sweep, runs):
    url = reverse("sweeps:edit", args=[sweep.pk])
    assert "at least two runs" in member.post(url, form({16: runs[16]})).text
    assert sweep.points.count() == 3
    member.post(url, form({1: runs[16], 2.5: runs[32]}))
    assert [point.value for point in sweep.points.all()] == [1, 2.5]


def test_a_sweep_waits_for_its_runs_and_survives_their_deletion(member, sweep, runs):
    analyze_again(runs[16])
    assert "Analysing" in member.get(sweep.get_absolute_url()).text
    Run.objects.all().delete()
    assert "notice error" in member.get(sweep.get_absolute_url()).text


def test_deleting_a_sweep_keeps_its_runs(member, sweep):
    member.post(reverse("sweeps:delete", args=[sweep.pk]))
    assert (Sweep.objects.count(), Run.objects.count()) == (0, 3)


def test_deleting_a_run_says_what_its_sweep_loses_before_and_after(member, api_client, sweep, runs):
    url, api = reverse("runs:delete", args=[runs[32].pk]), api_client()
    assert "Batches</a> will lose its point at 32" in member.get(url).text
    member.post(url)
    assert "Batch size 32 was deleted" in member.get(sweep.get_absolute_url()).text
    assert member.get(sweep.project.get_absolute_url()).context["sweeps"].get().run_count == 2
    for path in ("", "/results"):
        answer = api.get(f"/api/v1/sweeps/{sweep.pk}{path}").json()
        assert ([point["value"] for point in answer["points"]], answer["deleted_values"]) == ([16, 64], [32])

    member.post(reverse("sweeps:edit", args=[sweep.pk]), form({size: runs[size] for size in (16, 64)}))
    assert "was deleted" not in member.get(sweep.get_absolute_url()).text

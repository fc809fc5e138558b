"""What the run's page says of a whole program: its steps, phases and plan, and the fixes that it cannot take."""

from django.urls import reverse

from kernelscope_web.runs import storage
from tests.analysis.machine import Machine
from tests.analysis.recorded import RECORDINGS
from tests.web.pages import tab, words

HOSTILE = "<b>token</b>"


def test_the_page_gives_the_plan_the_phases_and_what_is_ruled_out(member, analyzed_run):
    run = analyzed_run(RECORDINGS / "programs/masked_experts/original.pt.trace.json.xz", step_ms=22.4)
    page = words(member.get(run.get_absolute_url()).text + tab(member, run, "findings"))
    for expected in ("Speedup so far 1. Grouped GEMMs", "Ruled out: CUDA graphs. The program depends", "Backward 3.2"):
        assert expected in page


def test_naming_the_range_of_a_step_analyses_the_run_again(member, analyzed_run, finish, tmp_path):
    def request(machine):
        machine.launch("prompt", 3000)
        for _ in range(3):
            with machine.range(HOSTILE):
                machine.launch("decode", 1000)

    run = analyzed_run(Machine().run(request).save(tmp_path / "trace.json"), path="trace.json")
    page = member.get(run.get_absolute_url()).text
    assert (HOSTILE in page, f"{HOSTILE} Your range 3.00 ms" in words(page)) == (False, True)
    member.post(reverse("runs:edit", args=[run.pk]), {"step_range": HOSTILE})
    step = storage.read_report(finish(run)).step
    assert (step.source, step.count) == ("named_range", 15)


def test_a_task_is_offered_exactly_where_it_can_be_exported(member, analyzed_run):
    run = analyzed_run(RECORDINGS / "programs/gpt2_generation/original.pt.trace.json.xz")
    spots = storage.read_report(run).hotspots
    chosen = [spot for has_task in (True, False) for spot in [each for each in spots if each.has_task == has_task][:3]]
    offered = ["Export as task" in member.get(run.url("kernel", spot.id)).text for spot in chosen]
    exported = ["Content-Disposition" in member.get(reverse("briefs:task", args=[run.pk, spot.id])) for spot in chosen]
    assert offered == exported == [True] * 3 + [False] * 3
    assert "because the step waits for the host" in words(member.get(run.get_absolute_url()).text)

"""Memory snapshots on the server: the run's page, the comparison, and the alert."""

import io
import pickle
import zipfile

from django.urls import reverse

from kernelscope_analysis.briefs import run_brief
from kernelscope_analysis.formatting import size
from kernelscope_web.alerts.models import Delivery
from kernelscope_web.history.models import Regression
from kernelscope_web.runs import storage
from kernelscope_web.standalone.page import render
from tests.analysis.comparison.programs import program
from tests.analysis.memory.snapshots import MB, OUT_OF_MEMORY, Job, frames, job
from tests.web.alerts.receiver import add_channel
from tests.web.pages import every_page, words


def traced(activations_mb):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("trace.json", program())
        archive.writestr("memory.pickle", pickle.dumps(job(activations=activations_mb * MB).snapshot()))
    return file.getvalue()


def test_a_snapshot_alone_opens_on_why_it_ran_out_and_what_to_change(member, run_of):
    run = run_of(OUT_OF_MEMORY)
    report = storage.read_report(run)
    assert report.memory.findings[0].title in words(member.get(run.get_absolute_url()).text)
    for page in (words(every_page(member, run)), words(render(report, ["snapshot"]))):
        assert f"Failed request {size(report.memory.out_of_memory.requested_bytes)}" in page
        assert f"{size(report.memory.findings[0].saved_bytes)} saved" in page
        assert all(title in page for title in ("Largest batch", "By module", "By source line", "Largest tensors"))
    assert report.memory.findings[0].title in run_brief(report).bottleneck


def test_a_frames_name_stays_text(member, analyzed_run):
    made = Job()
    for _ in range(5):
        made.step().allocate(50 * MB, frames("<img src=x>`.py:log:9"))
    page = every_page(member, analyzed_run(pickle.dumps(made.snapshot()), path="snapshot.pickle"))
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


def test_a_rise_in_peak_memory_alerts_once_and_recovers(member, project, analyzed_run):
    add_channel(project.team, "webhook", "http://127.0.0.1/never-sent")
    runs = [analyzed_run(traced(mb), path="run.zip", benchmark="train") for mb in (1000, 1000, 1600, 1600)]
    assert "More memory" in member.get("/").text
    assert "Activations +600 MB" in member.get(reverse("history:verdict", args=[runs[2].pk])).text
    analyzed_run(traced(1000), path="run.zip", benchmark="train")
    opened, recovered = (each.event for each in Delivery.objects.order_by("pk"))
    assert (opened.title, recovered.title) == ("train needs 50% more GPU memory", "train has recovered")
    assert (round(opened.after_bytes / MB), Regression.objects.get().state) == (1800, "recovered")

"""A run's life: analysis, failure, another analysis, deletion."""

import pytest
from django.core.files.storage import Storage, default_storage
from django.core.files.storage.filesystem import FileSystemStorage
from django.urls import reverse

from kernelscope_analysis import ANALYSIS_VERSION
from kernelscope_web.jobs.attempts import JobAttempt, LeaseLostError
from kernelscope_web.jobs.models import Job
from kernelscope_web.runs import lifecycle, pipeline, storage
from kernelscope_web.runs.models import Run
from tests.web.recordings import LAUNCH_BOUND, kernel_count


class RemoteStorage(Storage):
    """Has no local paths, as S3 has none."""

    def __init__(self):
        self._disk = FileSystemStorage()
        self._open, self._save = self._disk._open, self._disk._save
        self.exists, self.listdir, self.delete = self._disk.exists, self._disk.listdir, self._disk.delete


def test_an_analysis_stores_its_report_summary_and_kernel_totals(analyzed_run):
    run = analyzed_run(LAUNCH_BOUND, step_ms=2.584)
    report = storage.read_report(run)
    assert (run.job.state, run.analysis_version, run.bound) == ("done", ANALYSIS_VERSION, "host")
    assert run.real_ms == pytest.approx(2.584, rel=0.01)
    assert run.best_speedup == report.findings[0].speedup
    assert sum(total.calls for total in run.kernel_totals.all()) == kernel_count(LAUNCH_BOUND)
    assert default_storage.listdir(f"{run.results_folder}/tables")[1]


def test_storage_need_not_be_local(analyzed_run, monkeypatch):
    monkeypatch.setattr(storage, "default_storage", RemoteStorage())
    assert storage.read_report(analyzed_run(LAUNCH_BOUND, path="job/trace.json.gz")).totals.kernels == kernel_count(
        LAUNCH_BOUND
    )
    assert "notes.txt" in analyzed_run(b"", path="notes.txt").job.error


@pytest.mark.parametrize("content", [b"", b"Dear diary", b'{"traceEvents": []}'])
def test_a_failed_run_names_its_file_and_keeps_it(member, analyzed_run, settings, content):
    run = analyzed_run(content, path="my notes.json")
    page = member.get(run.get_absolute_url()).text
    assert "could not be analysed" in page
    assert "my notes.json" in run.job.error
    assert str(settings.MEDIA_ROOT) not in page
    assert member.get(reverse("runs:file", args=[run.pk, run.files.get().pk])).getvalue() == content
    assert member.get(reverse("runs:report_json", args=[run.pk])).status_code == 404


def test_the_page_shows_progress_and_then_reloads(member, queue_run, finish):
    run = queue_run()
    progress = reverse("runs:progress", args=[run.pk])
    assert "Waiting to be analysed" in member.get(run.get_absolute_url()).text
    assert "HX-Refresh" not in member.get(progress)
    finish(run)
    assert member.get(progress)["HX-Refresh"] == "true"


def test_renaming_does_not_analyse_again(member, analyzed_run):
    run = analyzed_run()
    member.post(reverse("runs:edit", args=[run.pk]), {"name": "Baseline"})
    assert Run.objects.get(name="Baseline").job_id == run.job_id


def test_the_step_time_can_be_sent_alone_and_cleared(member, queue_run):
    url = reverse("runs:edit", args=[queue_run(name="Renamed by a teammate", peak_tflops=500).pk])
    member.post(url, {"step_ms": "3"})
    assert Run.objects.values_list("name", "step_ms", "peak_tflops").get() == ("Renamed by a teammate", 3, 500)
    member.post(url, {"step_ms": ""})
    assert Run.objects.get().step_ms is None


def test_a_new_step_time_replaces_the_report_once_it_is_ready(member, analyzed_run, finish):
    run = analyzed_run(LAUNCH_BOUND)
    member.post(reverse("runs:edit", args=[run.pk]), {"name": run.name, "step_ms": "3"})
    assert "this is the earlier report" in member.get(run.get_absolute_url()).text

    again = finish(run)
    assert (again.real_ms, again.real_is_measured) == (pytest.approx(3, rel=0.01), True)
    assert not default_storage.exists(run.results_folder)
    assert Job.objects.count() == 1


def test_a_failed_second_analysis_keeps_the_first_report(member, analyzed_run, finish, settings):
    run = analyzed_run()
    (settings.MEDIA_ROOT / run.files.get().storage_name).write_text("damaged")
    member.post(reverse("runs:analyze_again", args=[run.pk]))
    assert finish(run).job.has_failed
    page = member.get(run.get_absolute_url()).text
    assert "The latest analysis failed" in page
    assert "Hotspots" in page


@pytest.mark.parametrize("interfere", [lifecycle.analyze_again, Run.delete])
def test_an_overtaken_analysis_leaves_no_results(queue_run, settings, monkeypatch, interfere):
    run = queue_run()
    attempt = JobAttempt.claim(run.job_id)
    save_results = storage.save_results
    monkeypatch.setattr(storage, "save_results", lambda *args: (interfere(run), save_results(*args)))
    with pytest.raises(LeaseLostError):
        pipeline.analyze_run(attempt)
    assert not Run.objects.analyzed().exists()
    assert not list(settings.MEDIA_ROOT.rglob("report.json"))


@pytest.mark.parametrize("noun", ["run", "project"])
def test_deleting_asks_first_and_then_removes_the_files(member, analyzed_run, noun):
    run = analyzed_run()
    url = reverse(f"{noun}s:delete", args=[run.pk if noun == "run" else run.project_id])
    member.get(url)
    assert default_storage.exists(run.folder)
    member.post(url)
    assert not default_storage.exists(run.folder)
    assert (Run.objects.count(), Job.objects.count()) == (0, 0)


def test_a_project_name_is_used_once_in_a_team(member, project):
    response = member.post("/projects/new/", {"name": project.name, "team": project.team_id})
    assert "already has a project of this name" in response.text

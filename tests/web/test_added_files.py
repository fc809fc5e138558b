"""Files that join a run after its upload."""

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from kernelscope_web.runs import lifecycle, storage
from kernelscope_web.runs.models import Run
from tests.web.recordings import BLOCK_COUNTERS, BLOCK_TIMELINE, HEALTHY, KERNEL_COUNTERS, KERNEL_SOURCE


@pytest.fixture
def run(run_of):
    return run_of(BLOCK_TIMELINE)


@pytest.fixture
def add(member):
    def send(run, contents):
        data = {"file": [SimpleUploadedFile("file", content) for content in contents.values()], "path": list(contents)}
        return member.post(reverse("runs:files", args=[run.pk]), data, headers={"Accept": "application/json"})

    return send


@pytest.fixture
def remove(member):
    return lambda run, path: member.post(reverse("runs:remove_file", args=[run.pk, run.files.get(path=path).pk]))


def stored(run, settings):
    root = settings.MEDIA_ROOT / run.upload_folder
    on_disk = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert set(on_disk) == {file.path for file in run.files.all()}
    return on_disk


@pytest.mark.parametrize(("first", "later"), [(BLOCK_TIMELINE, BLOCK_COUNTERS), (BLOCK_COUNTERS, BLOCK_TIMELINE)])
def test_adding_later_gives_the_report_of_uploading_together(run_of, add, finish, first, later):
    run = run_of(first)
    assert add(run, {later.name: later.read_bytes()}).json() == {"url": run.get_absolute_url()}
    report = storage.read_report(finish(run))
    assert report == storage.read_report(run_of(first, later))
    assert report.step
    assert all(spot.counters for spot in report.hotspots)


@pytest.mark.parametrize(
    "wrong", [HEALTHY.read_bytes(), KERNEL_COUNTERS.read_bytes(), b""], ids=["timeline", "counters", "empty"]
)
def test_a_wrong_file_is_named_loses_nothing_and_can_be_removed(member, run, add, remove, finish, settings, wrong):
    report, files = storage.read_report(run), stored(run, settings)
    add(run, {"wrong.bin": wrong})
    assert storage.read_report(finish(run)).hotspots == report.hotspots
    notices = member.get(run.get_absolute_url()).text.partition('aria-label="Summary"')[0]
    assert "wrong.bin" in notices
    listed = [member.get("/runs/", {"state": state}).text for state in ("done", "failed")]
    assert [run.get_absolute_url() in page for page in listed] == [True, False]
    assert ("GPU-bound" in listed[0], "Failed</span>" in listed[0]) == (True, False)

    remove(run, "wrong.bin")
    mended = finish(run)
    assert not mended.job.has_failed
    assert (storage.read_report(mended), stored(run, settings)) == (report, files)


def test_a_run_that_failed_can_be_completed(run_of, add, finish):
    run = run_of(KERNEL_SOURCE)
    assert run.job.has_failed
    add(run, {"raw.csv.xz": KERNEL_COUNTERS.read_bytes()})
    assert storage.read_report(finish(run)).hotspots[0].counters.hot_lines


def test_a_name_that_is_taken_overwrites_nothing_and_a_folder_goes_whole(run, add, remove, settings):
    first = stored(run, settings)
    add(run, {"pmc/a.csv": b"one", "pmc/deep/b.csv": b"two"})
    add(run, {"pmc/a.csv": b"three", "2-pmc": b"four", f"{BLOCK_TIMELINE.name}/c.csv": b"five"})
    remove(run, "pmc/a.csv")
    later = {"3-pmc/a.csv": b"three", "2-pmc": b"four", f"2-{BLOCK_TIMELINE.name}/c.csv": b"five"}
    assert stored(run, settings) == first | later
    assert not default_storage.exists(f"{run.upload_folder}/pmc")


def test_the_first_upload_cannot_be_removed(run, remove, settings):
    assert remove(run, BLOCK_TIMELINE.name).status_code == 404
    assert list(stored(run, settings)) == [BLOCK_TIMELINE.name]


@pytest.mark.parametrize("contents", [{}, {"../escape.csv": b"text"}])
def test_a_bad_request_changes_nothing(run, add, settings, contents):
    assert add(run, contents).json()["error"]
    assert (Run.objects.get().job_id, list(stored(run, settings))) == (run.job_id, [BLOCK_TIMELINE.name])


def test_a_failure_while_adding_leaves_no_file_behind(run, add, settings, monkeypatch):
    def fail(kind):
        raise OSError("The disk is full")

    monkeypatch.setattr(lifecycle, "enqueue", fail)
    with pytest.raises(OSError, match="disk is full"):
        add(run, {"raw.csv": b"text"})
    assert list(stored(run, settings)) == [BLOCK_TIMELINE.name]

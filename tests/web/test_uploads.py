import gzip
import io
import zipfile

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from kernelscope_web.accounts.models import User
from kernelscope_web.runs.models import Run
from tests.analysis.readers.samples import SAMPLES
from tests.web.recordings import batch

TRACE = SAMPLES["kineto"]


@pytest.fixture
def upload(member, project):
    """Sends files as the page's script does. Each holds a trace, unless `contents` names it."""

    def send(*paths, contents=(), **fields):
        files = [SimpleUploadedFile("file", dict(contents).get(path, TRACE)) for path in paths]
        data = {"file": files, "path": paths, **fields}
        return member.post(reverse("runs:upload", args=[project.pk]), data, headers={"Accept": "application/json"})

    return send


def files_by_run():
    return {run.name: [file.path for file in run.files.all()] for run in Run.objects.all()}


def test_one_file_makes_a_queued_run_and_leads_to_it(upload, user):
    response = upload("step.pt.trace.json.gz", step_ms="2.5")
    run = Run.objects.get()
    assert response.json() == {"url": run.get_absolute_url()}
    assert (run.name, run.step_ms, run.created_by, run.job.state) == ("step", 2.5, user, "queued")


def test_each_file_or_folder_makes_a_run(upload, project):
    response = upload("a.json", "job/rank0/t.json", "job/rank1/t.json", "b.json")
    assert response.json() == {"url": project.get_absolute_url()}
    assert files_by_run() == {"a": ["a.json"], "b": ["b.json"], "job": ["job/rank0/t.json", "job/rank1/t.json"]}


def test_a_folder_is_divided_only_if_it_is_alone_and_that_is_asked_for(upload):
    upload("all/a.json", "all/b/0.json", "all/b/1.json", grouping="separate")
    upload("job/0.json", "job/1.json", "notes", contents={"notes": b"Slow"}, grouping="separate")
    assert files_by_run() == {"a": ["a.json"], "b": ["b/0.json", "b/1.json"], "job": ["job/0.json", "job/1.json"]}


def zipped(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def test_files_that_are_no_profile_are_named_and_make_no_run(upload, member):
    others = {"notes.txt": b"Slow", "logs/0.log": b"Started", "empty.json": b"", "m.pt": zipped("m/data.pkl", "")}
    page = member.get(upload("a.json", *others, contents=others).json()["url"]).text
    assert files_by_run() == {"a": ["a.json"]}
    assert (
        "Left out 4 files that are not profiles: notes.txt, logs/0.log, empty.json, m.pt. empty.json is empty" in page
    )


@pytest.mark.parametrize("grouping", ["", "separate", "together"])
@pytest.mark.parametrize(("content", "cause"), [(b"Slow", "d/t is not a profile"), (b"version https://git-lfs", "LFS")])
def test_an_upload_with_no_profile_is_refused(upload, grouping, content, cause):
    response = upload("d/t", contents={"d/t": content}, grouping=grouping)
    assert (response.status_code, cause.removeprefix("d/") in response.json()["error"]) == (400, True)
    assert not Run.objects.exists()


def test_every_format_makes_a_run_however_it_is_packed_or_padded(upload):
    files = {f"{number}": content for number, content in enumerate(SAMPLES.values())}
    files |= {f"packed-{name}": gzip.compress(content) for name, content in files.items()}
    files["zip"] = zipped("trace.json", TRACE)
    files["late"] = b"==PROF== Connected\n" + b"Training\n" * 400_000 + SAMPLES["ncu_details"]
    upload(*files, contents=files)
    assert {path for [path] in files_by_run().values()} == files.keys()


def test_a_folder_of_separate_traces_offers_a_run_for_each(upload, member, user, project, finish):
    files = {f"all/traces/batch{size}.json.gz": batch(size).read_bytes() for size in (1, 2)} | {"all/notes": b"Slow"}
    upload(*files, contents=files, benchmark="Decode", tags="nightly", step_ms="3")
    whole = finish(Run.objects.get())
    assert "Make a run of each" in member.get(whole.get_absolute_url()).text
    assert "Failed</span>" not in member.get(project.get_absolute_url()).text

    member.force_login(project.team.memberships.create(user=User.objects.create_user("other"), role="member").user)
    page = member.post(reverse("runs:split", args=[whole.pk]), follow=True).text
    assert "into 2 runs. Left out 1 file that is not a profile: all/notes." in page
    assert files_by_run() == {"batch1": ["batch1.json.gz"], "batch2": ["batch2.json.gz"]}
    for run in map(finish, Run.objects.all()):
        assert (run.job.state, run.created_by, run.benchmark, run.step_ms) == ("done", user, "Decode", None)
        assert run.tags.get().name == "nightly"
        member.post(reverse("runs:split", args=[run.pk]))
    assert Run.objects.count() == 2


def test_files_can_make_one_run(upload):
    upload("rank0.json", "rank1.json", grouping="together")
    assert files_by_run() == {"rank0 and 1 more": ["rank0.json", "rank1.json"]}


def test_two_files_of_one_name_are_both_kept(upload):
    upload("t.json", "t.json", grouping="together")
    assert len({file.path for file in Run.objects.get().files.all()}) == 2


@pytest.mark.parametrize("name", ['spür "1" <b>; 跟踪.json', "100%.html"])
def test_an_upload_downloads_as_it_came(upload, member, name):
    upload(name)
    run = Run.objects.get()
    response = member.get(reverse("runs:file", args=[run.pk, run.files.get(path=name).pk]))
    assert response.getvalue() == TRACE
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"].startswith("attachment;")


@pytest.mark.parametrize(
    ("paths", "fields", "cause"),
    [
        ([], {}, "Choose a file"),
        (["../t.json"], {}, "not a plain relative path"),
        (["/t.json"], {}, "not a plain relative path"),
        (["a\\t.json"], {}, "not a plain relative path"),
        (["two\nlines"], {}, "not a plain relative path"),
        (["é" * 200], {}, "too long"),
        (["a", "a/t.json"], {}, "both a file and a folder"),
        (["t.json"], {"step_ms": "0"}, "above zero"),
        (["t.json"], {"step_ms": "nan"}, "Enter a number"),
        (["a.json", "b.json"], {"step_ms": "3"}, "fits one run"),
    ],
)
def test_a_bad_upload_is_explained_and_leaves_nothing(upload, paths, fields, cause):
    response = upload(*paths, **fields)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert not Run.objects.exists()
    assert not default_storage.exists("runs")


def test_an_upload_over_the_limit_is_refused(upload, settings):
    settings.MAX_UPLOAD_BYTES = 100
    response = upload("t.json")
    assert response.status_code == 413
    assert "100 B at most" in response.text


def test_an_upload_that_cannot_be_recorded_leaves_no_files(upload, monkeypatch):
    def full_disk(kind):
        raise OSError("No space left on device")

    monkeypatch.setattr("kernelscope_web.runs.lifecycle.enqueue", full_disk)
    with pytest.raises(OSError, match="No space"):
        upload("t.json")
    assert default_storage.listdir("runs") == ([], [])

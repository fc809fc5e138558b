"""What is made of the files that a user sends."""

import io
import tarfile
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kernelscope.examples import EXAMPLES
from kernelscope_web.submissions.models import Submission
from tests.web.submissions.helpers import KERNEL, MODEL, PROGRAM, example


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, link=None):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content.encode())
            archive.addfile(info, io.BytesIO(content.encode()))
        if link:
            info = tarfile.TarInfo(link)
            info.type, info.linkname = tarfile.SYMTYPE, "model.py"
            archive.addfile(info)
    return buffer.getvalue()


@pytest.fixture
def stored(settings, user):
    return lambda: list(settings.MEDIA_ROOT.glob("submissions/*"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_kind_and_the_entry_are_told_from_the_code(submit, name):
    submission = submit(example(name))
    assert (submission.kind, submission.entry) == (EXAMPLES[name].kind, EXAMPLES[name].files[-1])


@pytest.mark.parametrize(("name", "pack"), [("a.zip", zipped), ("a.tar.gz", tarred)])
def test_an_archive_of_a_folder_is_unpacked_without_its_clutter(submit, name, pack):
    inside = {**MODEL, "data/inputs.txt": "1 2 3", ".git/HEAD": "ref", "__pycache__/model.pyc": ""}
    submission = submit({name: pack({f"./project/{path}": content for path, content in inside.items()})})
    assert {file.path: file.text for file in submission.files.all()} == {**MODEL, "data/inputs.txt": "1 2 3"}


def test_weights_stay_whole_although_they_are_a_zip(submit):
    submission = submit({**MODEL, "weights.pt": zipped({"data.pkl": "x"})})
    assert [file.path for file in submission.files.all()] == ["model.py", "weights.pt"]


@pytest.mark.parametrize(
    ("files", "fields", "message"),
    [
        ({}, {}, "nothing to run"),
        ({"notes.txt": "hello"}, {}, "Nothing here can be run"),
        ({"submission.py": KERNEL["submission.py"]}, {}, "No .py file defines `Model`"),
        ({**MODEL, "other.py": MODEL["model.py"]}, {}, "Both `model.py` and `other.py`"),
        (MODEL, {"entry": "absent.py"}, "`absent.py` is not one of"),
        (PROGRAM, {"device": "cpu"}, "needs a GPU"),
        (PROGRAM, {"arguments": "'open"}, "no closing quotation"),
        ({}, {"kind": "model", "code": "x", "entry": "../model.py"}, "not a plain relative path"),
        ({"a.zip": zipped({**MODEL, "../escape.py": ""})}, {}, "not a plain relative path"),
        ({"a.tgz": tarred({**MODEL, "/tmp/escape.py": ""})}, {}, "not a plain relative path"),
        ({"a.tgz": tarred(MODEL, link="weights.pt")}, {}, "is a link"),
        ({"a.zip": zipped({**MODEL, "data": "", "data/x": ""})}, {}, "both a file and a folder"),
        ({**MODEL, "a.zip": zipped(MODEL)[:200]}, {}, "cannot be unpacked"),
        ({**MODEL, "a.tar.gz": b""}, {}, "cannot be unpacked"),
        ({"a.zip": zipped({str(number): "" for number in range(2001)})}, {}, "2,000 files at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_run_is_refused_and_leaves_nothing(send, stored, files, fields, message):
    response = send(files, **fields)
    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert (Submission.objects.count(), stored()) == (0, [])


def test_an_archive_is_held_to_the_upload_limit(send, settings):
    settings.MAX_UPLOAD_BYTES = 100_000
    assert "unpacks to over 100 kB" in send({"a.zip": zipped({"zeros": bytes(200_000)})}).json()["detail"]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([("a.zip", zipped), ("a.tgz", tarred)]), st.integers(0, 5000), st.integers(0, 255))
def test_a_damaged_archive_is_never_a_server_error(send, kind, place, byte):
    content = bytearray(kind[1](MODEL))
    content[place % len(content)] = byte
    assert send({kind[0]: bytes(content)}).status_code in (201, 422)


def test_a_task_is_known_by_its_content(submit):
    first = submit(KERNEL)
    renamed = {"ref.py": KERNEL["task.py"].replace("\n", "\r\n"), "mine.py": KERNEL["submission.py"], "mine.cu": ""}
    assert submit(renamed).task == first.task
    other = submit(KERNEL | {"task.py": KERNEL["task.py"].replace("512", "8")}).task
    assert (other == first.task, other.name) == (False, f"{first.task.name} (2)")


def test_what_a_task_imports_or_names_is_part_of_it(submit):
    files = KERNEL | {"layers.py": "open('data/w.pt')", "data/w.pt": "1", "mine.cu": ""}
    files["task.py"] += "import layers\n"
    submission = submit(files)
    assert [file.path for file in submission.files.filter(is_of_task=True)] == ["data/w.pt", "layers.py", "task.py"]
    assert submit(files | {"data/w.pt": "2"}).task != submission.task


def test_an_edited_copy_keeps_the_other_files_after_the_original_is_deleted(submit, stored):
    original = submit({**MODEL, "weights.pt": "1"})
    copy = submit({}, based_on=original.pk, kind="model", code=MODEL["model.py"] + "# edited")
    original.delete()
    assert [file.text[-6:] for file in copy.files.all()] == ["edited", "1"]
    assert len(stored()) == 2
    copy.project.delete()
    assert stored() == []

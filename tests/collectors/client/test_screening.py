"""What leaves the machine in an upload: the profiles, and no secret."""

import gzip
import io
import pickle
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import mkdtemp

import pytest

from kernelscope.client import ApiError
from kernelscope.client.files import gather, prepared
from kernelscope.client.screening import only_profiles
from kernelscope_analysis import analyze
from kernelscope_analysis.readers.files.unpacker import Unpacker
from tests.analysis.memory.snapshots import content_of
from tests.analysis.readers import samples
from tests.shared import shared

SECRET = samples.SECRET.encode()
TRACE = samples.kineto()
EXPORT = samples.database(samples.nsys_tables())


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.fixture
def send(tmp_path):
    """Returns a folder like the one that the server would store."""

    def send(path):
        scratch = Path(mkdtemp(dir=tmp_path))
        files = prepared(only_profiles(gather([path]), scratch, print), 500, scratch, print)
        return write(Path(mkdtemp(dir=tmp_path)), {file.name: file.path.read_bytes() for file in files})

    return send


def contents(folder):
    sources = Unpacker(sorted(folder.iterdir()), lambda stage, share: None)
    found = {source.name: b"".join(source.chunks()) for source in sources}
    assert sources.clutter == sources.failures == []
    return found


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_every_format_is_sent(send, tmp_path, name):
    folder = write(tmp_path / "run", {"profile": samples.SAMPLES[name]})
    assert analyze(send(folder)).report.hotspots == analyze(folder).report.hotspots


def test_a_memory_snapshot_is_sent_and_no_other_pickle(send, tmp_path):
    files = {"memory.pickle": content_of("first_step"), "words.pickle": pickle.dumps({"segments": [SECRET.decode()]})}
    sent = send(write(tmp_path / "run", files))
    assert [path.name for path in sent.rglob("*.pickle")] == ["memory.pickle"]
    assert analyze(sent).report.memory.out_of_memory


@pytest.mark.parametrize("stranger", [".env", ".git/config", "token\n::error::"])
@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_is_sent_without_its_other_files(send, tmp_path, caplog, pack, stranger):
    write(tmp_path, {"results": pack({"rank0/inner": pack({"trace.json": TRACE, stranger: SECRET})})})
    assert contents(send(tmp_path / "results")) == {"results.zip/rank0/inner/trace.json": TRACE}
    name = stranger.replace("\n", "?")
    assert caplog.messages == [f"Left out 1 file that is not a profile: results/rank0/inner/{name}"]


def test_an_archive_of_profiles_alone_is_sent_unchanged(send, tmp_path, caplog):
    bundle = zipped({"bundle.json": b'{"kernelscope_bundle": 1}', "trace.json": TRACE})
    write(tmp_path, {"bundle.zip": bundle})
    assert (send(tmp_path / "bundle.zip") / "bundle.zip").read_bytes() == bundle
    assert caplog.messages == []


def test_a_file_that_may_be_taken_for_a_profile_is_explained(send, tmp_path, caplog):
    folder = write(tmp_path / "run", {"0.json": TRACE, "1.json": b"", "2.zip": zipped({"a": SECRET})[:-30]})
    assert list(contents(send(folder))) == ["run/0.json"]
    assert "Not sent: run/1.json is empty." in caplog.text
    assert "Not sent: 2.zip is a cut-off or damaged zip archive." in caplog.text
    with pytest.raises(ApiError, match=r"Nothing was sent\. 1\.json is empty"):
        send(folder / "1.json")


@pytest.mark.parametrize(
    "content",
    [EXPORT, gzip.compress(EXPORT), zipped({"report.sqlite": EXPORT}), tarred({"a.zip": zipped({"b": EXPORT})})],
    ids=["plain", "compressed", "in an archive", "in two"],
)
def test_an_nsys_export_is_sent_without_the_environment(send, tmp_path, content):
    folder = write(tmp_path / "run", {"report": content})
    assert SECRET in b"".join(contents(folder).values())
    sent = send(folder)
    assert SECRET not in b"".join(contents(sent).values())
    assert analyze(sent).report.hotspots == analyze(folder).report.hotspots


@pytest.mark.parametrize("pack", [lambda files: files["a.nsys-rep"], zipped], ids=["plain", "in an archive"])
def test_what_nsys_exports_is_sent_without_the_environment(send, tmp_path, monkeypatch, pack):
    copying = f"import shutil, sys; shutil.copy({str(tmp_path / 'export')!r}, sys.argv[sys.argv.index('--output') + 1])"
    write(tmp_path, {"export": EXPORT, "bin/nsys": f"#!{sys.executable}\n{copying}".encode()})
    (tmp_path / "bin/nsys").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    sent = send(write(tmp_path / "run", {"report": pack({"a.nsys-rep": b"NVIDIA Tegra Profiler Report" + SECRET})}))
    assert SECRET not in b"".join(contents(sent).values())
    assert analyze(sent).report.totals.kernels == len(samples.KERNELS)


def test_an_export_that_is_cut_off_is_sent_with_a_warning(send, tmp_path, caplog):
    assert (send(write(tmp_path / "run", {"cut": EXPORT[:-512]})) / "run/cut").read_bytes() == EXPORT[:-512]
    assert "sent as it is, since it is cut off or damaged. It can hold the program's environment" in caplog.text


@pytest.mark.parametrize("name", ["2022.2_saxpy_mpi_a100", "2025.3_cupy_nvtx_t4", "2026.2_two_process"])
def test_a_real_export_gives_the_same_report_without_its_environment(send, name):
    export = shared(f"corpus/nvidia/nsys_{name}.sqlite.gz")
    sent = send(export) / export.name
    assert b"TARGET_INFO_SYSTEM_ENV" in gzip.decompress(export.read_bytes())
    assert not any(mark in gzip.decompress(sent.read_bytes()) for mark in (b"TARGET_INFO_SYSTEM_ENV", b"PATH="))
    assert analyze(sent).report == analyze(export).report

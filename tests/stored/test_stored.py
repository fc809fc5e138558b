"""What each release stored must open whole. docs/architecture.md says how a release adds its samples."""

import gzip
import io
import json
import lzma
import re
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import msgspec
import pytest

from kernelscope.evaluation.result import Evaluation
from kernelscope.trials.result import Optimization, Trials
from kernelscope.tuning.result import Tuning
from kernelscope_analysis import Report, analyze, read_table, what_if
from kernelscope_analysis.comparison import Digest, judge
from kernelscope_analysis.profile import Work
from kernelscope_analysis.tracks import perfetto, queries, store
from tests.stored import postgres
from tests.stored.access import TOKEN, USERNAME
from tests.web.processes import PASSWORD, PATIENCE_SECONDS, wait_for

RELEASES = sorted(folder for folder in Path(__file__).parent.iterdir() if folder.name[0].isdigit())
JSON_FILES = {
    "analysis/report.json": Report,
    "analysis/digest.json": Digest,
    "evaluation.json": Evaluation,
    "trials.json": Trials,
    "optimization.json": Optimization,
    "tuning.json": Tuning,
}
OF_THE_MOMENT = {"url", "last_used_at", "is_online", "status"}  # the server's address, and what depends on the clock


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def report(release):
    return Report.from_json((release / "analysis/report.json").read_bytes())


def lost(old, new, path=""):
    """The places where `new` lacks or changes what `old` has. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = {f"{path}.{key}": (old[key], new.get(key, "absent")) for key in old.keys() - OF_THE_MOMENT}
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = {f"{path}[{index}]": pair for index, pair in enumerate(zip(old, new, strict=True))}
    else:
        return [] if old == new else [f"{path}: {old!r:.80} became {new!r:.80}"]
    return [place for inner, pair in pairs.items() for place in lost(*pair, inner)]


def test_a_loss_would_be_noticed():
    assert not lost({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}]})
    assert all(lost({"a": [{"b": 1}]}, new) for new in ({}, {"a": []}, {"a": [{}]}, {"a": [{"b": 2}]}))


@pytest.mark.parametrize("name", JSON_FILES)
def test_json_keeps_every_value(release, name):
    content = (release / name).read_bytes()
    kind = JSON_FILES[name]
    opened = kind.from_json(content) if hasattr(kind, "from_json") else msgspec.json.decode(content, type=kind)
    assert lost(json.loads(content), json.loads(msgspec.json.encode(opened))) == []


def test_the_bundle_is_analysed_with_its_step_time(release):
    with zipfile.ZipFile(release / "bundle.zip") as archive:
        manifest = json.loads(archive.read("bundle.json"))
    report = analyze(release / "bundle.zip").report
    assert (report.step.real_ms, report.environment) == (manifest["step_ms"], manifest["environment"])
    assert "aten::addmm" in {spot.name for spot in report.hotspots}


def test_the_tables_add_up_to_the_report(release, report):
    tables = {path.name: read_table(path) for path in (release / "analysis/tables").iterdir()}
    assert all(len(table) for table in tables.values())
    kernels = tables["0.gpu.parquet"].query(f"work == {Work.KERNEL:d}")
    totals = kernels.groupby("name", observed=True).duration_ns.sum().to_dict()
    assert totals == {spot.name: spot.total_ns for spot in report.hotspots}
    assert tables["0.calls.parquet"].name[kernels.call].str.contains("LaunchKernel").all()
    assert len(tables["0.counters.parquet"]) == sum(spot.counters.launches for spot in report.hotspots if spot.counters)


def test_the_replay_gives_the_reports_gains(release, report):
    replay = (release / "analysis/replay.npz").read_bytes()
    assert what_if(replay).step_ms == pytest.approx(report.step.real_ms)
    for finding in [report.findings[0], *report.options]:
        assert what_if(replay, [finding.cause]).speedup == pytest.approx(finding.speedup, rel=0.01)


def test_the_timeline_holds_every_kernel(release, report):
    [rank] = store.open_folder(release / "analysis")
    assert any(queries.window(rank, *rank.outline.opening, 1000, highlight="critical_path").marked)
    assert "LaunchKernel" in queries.search(rank, report.hotspots[0].name, 0, 0).event.link.name
    events = json.loads(gzip.decompress(b"".join(perfetto.chrome_trace([rank]))))["traceEvents"]
    names = {spot.name for spot in report.hotspots}
    assert sum(event.get("name") in names for event in events) == report.totals.kernels


def test_the_digest_compares_with_one_of_today(release):
    stored = Digest.from_json((release / "analysis/digest.json").read_bytes())
    assert judge([stored], analyze(Path(__file__).parents[1] / "recordings/joined").digest).verdict == "unchanged"


def row_counts(database):
    is_sqlite = isinstance(database, Path)
    tables = "name FROM sqlite_master WHERE type = 'table'" if is_sqlite else "relname FROM pg_stat_user_tables"
    with closing(
        sqlite3.connect(database) if is_sqlite else pytest.importorskip("psycopg").connect(database)
    ) as connection:
        return {
            table: connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0]
            for (table,) in connection.execute(f"SELECT {tables}").fetchall()
        }


@pytest.mark.parametrize("engine", [pytest.param("sqlite", marks=pytest.mark.wheel), "postgres"])
def test_the_database_migrates_and_answers_as_it_did(release, processes, engine):
    data = processes.folder / "data"
    with tarfile.open(release / "data.tar.xz") as archive:
        archive.extractall(data, filter="data")
    database = data / "db.sqlite3"
    before = row_counts(database)
    del before["sqlite_sequence"]
    if engine == "postgres":
        processes.use_postgres(migrated=False)
        code = f"import runpy; runpy.run_path({postgres.__file__!r})['copy_from']({str(database)!r})"
        copied = processes.run("manage", "--data-dir", data, "shell", "--command", code)
        assert copied.returncode == 0, copied.stderr
        database = processes.env["DATABASE_URL"]
    migrated = processes.run("manage", "--data-dir", data, "migrate")
    assert migrated.returncode == 0, migrated.stderr
    after = row_counts(database)
    assert {table for table, rows in before.items() if after.get(table, 0) < rows} == set()

    processes.kernelscope("serve", "--port", "0", "--workers", "0")
    address = wait_for(lambda: re.search(r"running at (\S+),", processes.output()))[1]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=address, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False) as client:
        form = client.get("/", follow_redirects=True)
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
        client.post(form.url, data={"username": USERNAME, "password": PASSWORD, "csrfmiddlewaretoken": token})
        assert all(words in client.get("/").text for words in ("Sample project", "Commit 2", "slower"))
        for url, answer in json.loads((data / "answers.json").read_text()).items():
            response = client.get(url)
            assert response.status_code == 200, url
            assert answer is None or lost(answer, response.json(), url) == []
    assert "Traceback" not in processes.output()


def unpacked(content):
    """The bytes, and those of all that is packed in them."""
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content)
    elif content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from map(archive.read, archive.namelist())
    elif content.startswith(b"\xfd7zXZ"):
        with tarfile.open(fileobj=io.BytesIO(lzma.decompress(content))) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from unpacked(archive.extractfile(member).read())


def test_the_samples_are_small_and_name_no_folder_of_a_machine(release):
    files = [path.read_bytes() for path in release.rglob("*") if path.is_file()]
    assert sum(map(len, files)) < 600_000
    folders = re.compile(rb"/(?:home|Users|root|tmp|work)/[\w./-]+")
    assert [path for file in files for content in unpacked(file) for path in folders.findall(content)] == []

import gzip
import json

import boto3
import pytest
from django.core.files.storage import default_storage
from django.test import Client
from moto import mock_aws

from kernelscope_web.runs import timelines
from tests.analysis.machine import Machine
from tests.analysis.readers.samples import SAMPLES
from tests.web.pages import tab
from tests.web.recordings import ELEMENTWISE, KERNEL_COUNTERS, RECORDINGS, kernel_count


def ask(client, run, part, **query):
    response = client.get(run.url(f"timeline_{part}"), query)
    assert response.status_code == 200, response.text
    return response.json()


def kernels_shown(client, run, **query):
    outline = ask(client, run, "outline", **query)
    window = ask(client, run, "window", start=outline["start"], end=outline["end"], pixels=4096, first_row=0, **query)
    categories = [outline["styles"][style]["category"] for style in window["style"]]
    return sum(count for count, category in zip(window["count"], categories, strict=True) if category == "kernel")


def kernels_downloaded(response):
    return sum(
        event.get("cat") == "kernel" for event in json.loads(gzip.decompress(response.getvalue()))["traceEvents"]
    )


def test_a_visitor_sees_searches_and_downloads_until_the_link_is_revoked(analyzed_run):
    run, visitor = analyzed_run(), Client()
    run.shared_as = run.share_links.create().secret
    assert (
        kernels_shown(visitor, run) == kernels_downloaded(visitor.get(run.url("perfetto"))) == kernel_count(ELEMENTWISE)
    )
    found = ask(visitor, run, "search", text="ELEMENTWISE_kernel", time=0, row=0)["event"]
    assert ask(visitor, run, "event", row=found["row"], time=found["start"] + 1) == found
    assert found["link"]["name"] == "cudaLaunchKernel"
    run.share_links.all().delete()
    assert {visitor.get(run.url(page)).status_code for page in ("timeline_outline", "perfetto")} == {404}


@pytest.mark.parametrize(
    "content",
    [
        SAMPLES["autograd"],
        *((RECORDINGS / name).read_bytes() for name in ("options/jax.trace.json.gz", "../stored/0.1/bundle.zip")),
    ],
    ids=["no launch calls", "JAX", "on a CPU"],
)
def test_other_kinds_of_timeline_are_shown(member, analyzed_run, content):
    assert kernels_shown(member, analyzed_run(content, path="upload")) > 0


def test_each_rank_has_a_timeline_and_the_analysed_one_has_highlights(member, run_of, tmp_path):
    (job := tmp_path / "job").mkdir()
    for rank in range(2):
        machine = Machine(distributedInfo={"rank": rank, "world_size": 2})
        machine.run(lambda machine: machine.launch("gemm", 100), count=5 + rank).save(job / f"{rank}.json")
    run = run_of(job)
    assert [kernels_shown(member, run, process=process) for process in range(2)] == [5, 6]
    assert [bool(ask(member, run, "outline", process=process)["highlights"]) for process in range(2)] == [False, True]
    assert '<option value="1" selected>Rank 1 (analysed)' in tab(member, run, "timeline")
    assert '<option value="2" >2 ranks on one clock' in tab(member, run, "timeline")
    assert kernels_shown(member, run, process=2) == 5 + 6
    assert member.get(run.url("timeline_outline"), {"process": 3}).status_code == 404


def test_on_s3_only_the_needed_bytes_are_fetched(member, analyzed_run, settings):
    options = {"bucket_name": "profiles", "location": "team", "region_name": "us-east-1"}
    with mock_aws():
        boto3.client("s3", "us-east-1").create_bucket(Bucket="profiles")
        s3 = {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"default": s3}
        run, fetched = analyzed_run(), []
        events = default_storage.connection.meta.client.meta.events
        events.register("provide-client-params.s3.GetObject", lambda params, **_: fetched.append(params))
        assert kernels_shown(member, run) == kernel_count(ELEMENTWISE)
    assert {"Range" in each for each in fetched if each["Key"].endswith("timeline.bin")} == {True}


def test_the_api_downloads_the_trace(api_client, analyzed_run):
    response = api_client().get(f"/api/v1/runs/{analyzed_run().pk}/trace.json.gz")
    assert response.streaming
    assert response["Content-Disposition"] == 'attachment; filename="a-run-trace.json.gz"'
    assert kernels_downloaded(response) == kernel_count(ELEMENTWISE)


def test_a_run_without_a_timeline_says_so_and_offers_none(member, api_client, analyzed_run, queue_run):
    counters, older = analyzed_run(KERNEL_COUNTERS, path="raw.csv.xz"), analyzed_run()
    assert "Show in the timeline" in tab(member, older, "findings")
    default_storage.delete(f"{older.results_folder}/timeline.json")
    timelines._processes.cache_clear()
    assert "tab-timeline" not in tab(member, counters, "timeline")
    assert "No timeline was stored" in tab(member, older, "timeline")
    for run in (counters, older, queue_run()):
        page = member.get(run.get_absolute_url(), {"tab": "findings"}).text
        assert "Show in the timeline" not in page
        assert "Perfetto" not in page
        assert member.get(run.url("timeline_outline")).status_code == 404
        assert api_client().get(f"/api/v1/runs/{run.pk}/trace.json.gz").status_code == 404


def test_a_bad_query_is_refused_by_name(member, analyzed_run):
    run, good = analyzed_run(), {"start": 0, "end": 10, "pixels": 100, "first_row": 0}
    for field, value in [
        ("end", 0),
        ("pixels", 10**6),
        ("pixels", 0),
        ("start", "nan"),
        ("end", 10**30),
        ("process", -1),
    ]:
        response = member.get(run.url("timeline_window"), good | {field: value})
        assert (response.status_code, response.json()["detail"].partition(":")[0]) == (400, field)
    assert ask(member, run, "window", **good | {"start": -(2**60), "end": 2**60, "pixels": 1})["row"]
    assert ask(member, run, "window", **good | {"start": 10**15, "end": 10**15 + 1})["row"] == []

"""The commands, as real processes."""

import html
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.web.processes import PATIENCE_SECONDS, program, wait_for
from tests.web.recordings import ELEMENTWISE, LAUNCH_BOUND, kernel_count


@pytest.fixture
def stalling(processes):
    processes.env["DJANGO_SETTINGS_MODULE"] = "tests.web.stalling_settings"
    return lambda: int(wait_for(lambda: re.search(r"Stalled in process group (\d+)\.", processes.output()))[1])


def is_running(group):
    listing = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True).stdout
    return any(int(pgid) == group and not state.startswith("Z") for pgid, state in map(str.split, listing.splitlines()))


@pytest.mark.wheel
def test_the_demo_is_analysed_and_its_pages_are_served(processes):
    server = processes.serve("--demo", from_scratch=True)
    assert server.get("/healthz") == "ok\n"
    server.create_account()

    wait_for(lambda: "every 1s" not in server.get("/projects/1/"))
    project = server.get("/projects/1/")
    assert "Failed</span>" not in project
    alone, joined = map(server.report, re.findall(r'href="(/runs/[^"]+)">[^<]*counters<', project))
    assert alone["hotspots"][0]["counters"]["hot_lines"]
    assert joined["step"]
    assert joined["hotspots"][0]["counters"]
    page = server.get(re.search(r'href="(/runs/[^"]+)"', project)[1])
    assert "CUDA graphs" in page
    assets = re.findall(r'"(/static/[^"]+)"', page)
    assert any("plotly" in asset for asset in assets)
    assert all(server.get(asset) for asset in assets)
    tour = [html.unescape(url) for url in re.findall(r'<li><a class="card" href="([^"]+)"', project)]
    sights = ["CUDA graphs", "<run-timeline", "Decode", "measured 14 of 14", "Failed request"]
    sights += ["The dotted line", "Improvement", "regression is open"]
    for url, sight in zip(tour, sights, strict=True):
        wait_for(lambda url=url, sight=sight: sight in server.get(url))

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait() == 0
    assert "Traceback" not in processes.output()


@pytest.mark.wheel
def test_analyze_needs_no_server(processes):
    result = processes.run("analyze", LAUNCH_BOUND, "--json")
    assert json.loads(result.stdout)["totals"]["kernels"] == kernel_count(LAUNCH_BOUND)
    assert list(processes.folder.iterdir()) == []


@pytest.mark.parametrize("stack", ["embedded", "postgres and redis"])
def test_a_worker_killed_mid_job_loses_nothing(processes, stalling, stack):
    if stack == "embedded":
        server = processes.serve("--workers", "1")
    else:
        processes.use_postgres()
        processes.use_redis()
        server = processes.serve("--workers", "0")
        processes.kernelscope("worker", "--workers", "1")
    server.create_account()
    run = server.upload(LAUNCH_BOUND)

    os.killpg(stalling(), signal.SIGKILL)
    processes.expire_leases("jobs_job")

    assert server.report(run)["totals"]["kernels"] == kernel_count(LAUNCH_BOUND)
    results = processes.folder / f"data/files{run}results"
    wait_for(lambda: [folder.name[-3:] for folder in results.iterdir()] == ["-02"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_server(processes, stalling, stop):
    server = processes.serve("--workers", "1")
    server.create_account()
    server.upload(ELEMENTWISE)
    group = stalling()
    assert is_running(group)

    server.process.send_signal(stop)

    wait_for(lambda: not is_running(group))


def test_a_job_that_never_ends_is_stopped(processes, stalling):
    processes.env["KERNELSCOPE_JOB_TIMEOUT_SECONDS"] = "2"
    server = processes.serve("--workers", "1")
    server.create_account()
    run = server.upload(ELEMENTWISE)
    wait_for(lambda: "parts/progress" not in server.get(run))
    assert "stopped at its limit of 2 seconds" in server.get(run)


def test_uploads_are_kept_while_the_broker_is_down(processes):
    redis = processes.use_redis()
    server = processes.serve("--workers", "0")
    server.create_account()
    redis.terminate()
    redis.wait()

    assert "Waiting to be analysed" in server.get(server.upload(ELEMENTWISE))
    with pytest.raises(HTTPError, match="503"):
        server.get("/healthz")


def test_an_oversized_upload_is_refused_before_it_is_sent_in_the_callers_form(processes):
    server = processes.serve("--workers", "0")

    def refusal(path, **headers):
        connection = HTTPConnection(server.url.removeprefix("http://"))
        connection.request("POST", path, headers={"Content-Length": str(21 * 10**9), **headers})
        response = connection.getresponse()
        assert response.status == 413
        return response.read().decode()

    assert "20.0 GB at most" in json.loads(refusal("/api/v1/projects/1/runs", Expect="100-continue"))["detail"]
    assert "20.0 GB at most" in json.loads(refusal("/projects/1/upload/", Accept="application/json"))["error"]
    assert "<p>An upload can be 20.0 GB at most" in refusal("/projects/1/upload/", Accept="text/html")


def test_an_upload_that_the_disk_has_no_room_for_is_refused_and_takes_none(processes):
    data = processes.folder / "data"
    data.mkdir()
    small_disk = [program("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--size", "20000000", "--tmpfs", data]
    server = processes.serve("--workers", "0", under=small_disk)
    server.create_account()
    project = server.post("/projects/new/", name="Decoder", team=1)

    def upload(megabytes):
        padded = b'{"traceEvents": []}'.ljust(megabytes * 10**6)
        return server.post(f"{project}upload/", file=SimpleUploadedFile("trace.json", padded))

    for megabytes in (30, 12):  # too much to receive; and to copy out of the request
        with pytest.raises(HTTPError, match="507") as refusal:
            upload(megabytes)
        assert "disk is full" in refusal.value.read().decode()
    assert upload(5).startswith("/runs/")


def test_many_slow_uploads_keep_nobody_out(processes):
    server = processes.serve("--workers", "0")
    for _ in range(200):
        connection = processes.enter_context(closing(HTTPConnection(server.url.removeprefix("http://"))))
        connection.request("POST", "/projects/1/upload/", headers={"Content-Length": "1000"})
    with urlopen(f"{server.url}/healthz", timeout=PATIENCE_SECONDS) as response:
        assert response.status == 200


def test_a_member_can_be_added_before_the_first_start(processes):
    result = processes.run("manage", "--data-dir", "data", "addmember", "ada", "Training")
    assert "ada is a member of Training." in result.stdout


def test_workers_keep_their_scratch_files_in_the_data_folder(processes, stalling):
    processes.serve("--workers", "1", "--demo")
    stalling()
    assert f"Scratch files go to {processes.folder / 'data/tmp'}/" in processes.output()


def test_a_taken_port_is_explained(processes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = processes.run("serve", "--data-dir", "data", "--port", taken.getsockname()[1])
    assert result.returncode == 2
    assert "Try another --port" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("KERNELSCOPE_MAX_UPLOAD_GB", "lots"), ("KERNELSCOPE_LOG_FORMAT", "xml"), ("KERNELSCOPE_URL", "example.com")],
)
def test_a_bad_setting_is_named(processes, name, value):
    processes.env[name] = value
    result = processes.run("serve", "--data-dir", "data")
    assert result.returncode == 2
    assert result.stderr.startswith(f"Error: {name} must")


def test_loading_the_commands_does_not_load_django():
    code = "import sys, kernelscope_web.server.commands; print({'django', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_gpu_worker_loads_neither_the_web_app_nor_torch():
    code = "import sys, kernelscope.worker.main; print({'kernelscope_web', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

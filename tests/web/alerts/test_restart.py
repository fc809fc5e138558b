"""The server, as real processes."""

import re

import pytest

from tests.web.alerts.receiver import Receiver
from tests.web.processes import wait_for


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_an_alert_survives_a_server_killed_while_sending_it(processes, tmp_path, database):
    processes.env["KERNELSCOPE_ALERT_NETWORKS"] = "127.0.0.1/32"
    if database == "postgres":
        processes.use_postgres()
    receiver = processes.enter_context(Receiver())
    receiver.answers = [lambda handler: receiver.closing.wait()]
    server = processes.serve("--workers", "1")
    server.create_account()
    server.post("/teams/1/alerts/new/", kind="webhook", name="CI", url=receiver.url(), events="run.failed")
    (broken := tmp_path / "trace.json").write_text('{"traceEvents": []}')
    run = server.upload(broken)

    wait_for(lambda: receiver.requests)
    server.process.kill()
    server.process.wait()
    assert len(receiver.requests) == 1
    processes.expire_leases("alerts_delivery")
    processes.kernelscope("serve", "--port", server.url.rpartition(":")[2], "--workers", "0")
    wait_for(lambda: processes.output().count("is running at") == 2 and len(receiver.requests) == 2)

    lost, sent = receiver.requests
    assert lost.headers["webhook-id"] == sent.headers["webhook-id"]
    assert sent.json["data"]["url"] == server.url + run
    page = wait_for(lambda: re.search(r"Delivered.*", server.get("/deliveries/1/"), re.DOTALL))[0]
    assert "the server stopped before it heard back" in page


@pytest.mark.parametrize("name", ["KERNELSCOPE_ALERT_NETWORKS", "KERNELSCOPE_ALERT_PROXY"])
def test_a_bad_setting_stops_the_server_with_its_name(processes, name):
    processes.env[name] = "nonsense"
    result = processes.run("serve", "--port", "0")
    assert result.returncode == 2
    assert f"{name} must look like" in result.stderr

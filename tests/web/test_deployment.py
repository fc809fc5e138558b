"""docker-compose.yml's own commands, as plain processes on real Postgres, Redis and S3 servers."""

import json
import re
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import boto3
import psycopg
import pytest
from moto.server import ThreadedMotoServer

from tests.web.processes import KERNELSCOPE, Server, free_port, program, wait_for
from tests.web.recordings import RECORDINGS, kernel_count

ROOT = Path(__file__).parents[2]
PASSWORDS = "POSTGRES_PASSWORD=first0secret\nREDIS_PASSWORD=second0secret\n"


def compose_config(processes, dotenv):
    shutil.copy(ROOT / "docker-compose.yml", processes.folder)
    (processes.folder / ".env").write_text(dotenv)
    has_plugin = shutil.which("docker") and not subprocess.run(["docker", "compose"], capture_output=True).returncode
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    command = [*compose, "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=processes.folder, env=processes.env, capture_output=True, text=True)


@pytest.fixture
def bucket():
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
    bucket = boto3.resource("s3", "us-east-1", endpoint_url=url, **keys).create_bucket(Bucket="profiles")
    settings = {"KERNELSCOPE_S3_BUCKET": "profiles/team", "KERNELSCOPE_S3_ENDPOINT": url, **keys}
    bucket.dotenv = "".join(f"{name.upper()}={value}\n" for name, value in settings.items())
    yield bucket
    server.stop()


class Stack:
    """Starts the file's services with their host names and ports moved to free ones on loopback."""

    def __init__(self, processes, dotenv):
        self.processes = processes
        config = compose_config(processes, dotenv)
        assert config.returncode == 0, config.stderr
        processes.use_postgres(migrated=False)
        with psycopg.connect(processes.env["DATABASE_URL"], autocommit=True) as database:
            database.execute("CREATE USER kernelscope")
            database.execute("CREATE DATABASE kernelscope OWNER kernelscope")
            ports = {"5432": database.info.port, "6379": free_port(), "8000": free_port()}
        text = re.sub(r"(postgres|redis|web)(?=:\d{4})|0\.0\.0\.0", "127.0.0.1", config.stdout)
        self.services = json.loads(re.sub(r"\b(5432|6379|8000)\b", lambda port: str(ports[port[0]]), text))["services"]
        self.processes.env["KERNELSCOPE_DATA_DIR"] = str(processes.folder / "data")  # the volume
        del processes.env["DATABASE_URL"]
        self._shared = dict(processes.env)

    def start(self, name, *options):
        for needed in self.services[name].get("depends_on", []):
            wait_for(lambda needed=needed: self.is_healthy(needed))
        return self.processes.start(*self._enter(name, self.services[name]["command"]), *options)

    def serve(self):
        web = self.start("web")
        server = Server(
            web, *wait_for(lambda: re.search(r"(http://\S+)(/setup/\w+/)", self.processes.output())).groups()
        )
        server.create_account()
        return server

    def is_healthy(self, name):
        command = self._enter(name, self.services[name]["healthcheck"]["test"][1:])
        return not subprocess.run(command, env=self.processes.env, capture_output=True).returncode

    def _enter(self, name, command):
        self.processes.env = self._shared | self.services[name]["environment"]
        ours = {"kernelscope": KERNELSCOPE, "python": sys.executable}
        return [ours.get(command[0]) or program(command[0]), *command[1:]]


@pytest.mark.parametrize("missing", ["POSTGRES_PASSWORD", "REDIS_PASSWORD"])
def test_there_is_no_default_secret(processes, missing):
    result = compose_config(processes, PASSWORDS.replace(missing, "OTHER"))
    assert result.returncode
    assert missing in result.stderr


def test_the_settings_in_the_env_file_win(processes):
    urls = {"DATABASE_URL": "postgres://a:b@db.example.com/c", "REDIS_URL": "rediss://:d@cache.example.com:6380"}
    given = urls | {"KERNELSCOPE_HOSTS": "a.example.com,b.example.com", "KERNELSCOPE_LOG_FORMAT": "text"}
    dotenv = PASSWORDS + "".join(f"{name}={value}\n" for name, value in given.items())
    services = json.loads(compose_config(processes, dotenv).stdout)["services"]
    wanted = given | {"KERNELSCOPE_HOSTS": "web,a.example.com,b.example.com"}
    assert all(services[name]["environment"].items() >= wanted.items() for name in ("web", "worker"))
    assert services["gpu-worker"]["environment"]["REDIS_URL"] == urls["REDIS_URL"]


def test_two_workers_analyse_uploads_that_are_kept_in_s3(processes, bucket):
    stack = Stack(processes, PASSWORDS + bucket.dotenv)
    redis = stack.start("redis", "--bind", "127.0.0.1")
    server = stack.serve()
    workers = [stack.start("worker") for _ in range(2)]

    traces = sorted(RECORDINGS.glob("cases/*/before.pt.trace.json.gz"))[:6]
    runs = [server.upload(trace) for trace in traces]

    assert [server.report(run)["totals"]["kernels"] for run in runs] == [*map(kernel_count, traces)]
    assert "faster" in server.get(f"{runs[0]}parts/what-if/?cause=memory_layout")
    assert [worker.poll() for worker in workers] == [None, None]
    assert stack.is_healthy("worker")
    assert not list((processes.folder / "data/files").iterdir())

    def stored(part):
        return [file for file in bucket.objects.filter(Prefix="team/runs/") if part in file.key]

    assert sorted(file.size for file in stored("/upload/")) == sorted(trace.stat().st_size for trace in traces)
    server.post(f"{runs[0]}delete/")
    assert not stored(runs[0])
    assert "uploads of 5 runs" in processes.run("manage", "prune", "--older-than", "0").stdout
    assert not stored("/upload/")
    assert "Top hotspots" in server.get(runs[1])
    assert "Traceback" not in processes.output()

    redis.terminate()
    redis.wait()
    assert not any(map(stack.is_healthy, ["redis", "web", "worker"]))


def test_the_gpu_worker_connects_with_a_token_and_the_broker_alone(processes):
    stack = Stack(processes, PASSWORDS)
    stack.start("redis", "--bind", "127.0.0.1")
    server = stack.serve()
    settings = stack.services["gpu-worker"]["environment"]
    assert "first0secret" not in str(settings)
    settings["KERNELSCOPE_TOKEN"] = processes.run(
        "manage", "issuetoken", "owner", "Team", "--scope=worker"
    ).stdout.strip()
    stack.start("gpu-worker", "--device", "cpu")
    wait_for(lambda: "compose" in server.get("/workers/"))


def test_behind_a_proxy_the_deployment_checks_are_clean_and_plain_http_is_redirected(processes):
    processes.env["KERNELSCOPE_URL"] = "https://kernelscope.example.com"
    checks = processes.run("manage", "--data-dir", "data", "check", "--deploy", "--fail-level", "WARNING")
    assert checks.stdout == "System check identified no issues (0 silenced).\n", checks.stderr

    port = free_port()
    processes.shorten_first_start()
    processes.kernelscope("serve", "--port", str(port), "--workers", "0")
    wait_for(lambda: "Kernelscope is running" in processes.output())

    def get(host="kernelscope.example.com", **forwarded):
        connection = HTTPConnection("127.0.0.1", port)
        headers = {f"X-Forwarded-{name}": value for name, value in forwarded.items()}
        connection.request("GET", "/sign-in/", headers={"Host": host, **headers})
        return connection.getresponse()

    assert get(Proto="http").headers["Location"] == "https://kernelscope.example.com/sign-in/"
    for response in (get(Proto="https"), get()):
        assert response.status == 200
        assert "Secure" in response.headers["Set-Cookie"]
        assert response.headers["Strict-Transport-Security"]
    assert get("other.example.com").status == 400

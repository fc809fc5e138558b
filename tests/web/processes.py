"""Real servers for tests: the `kernelscope` command, Postgres and Redis, all on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from tests.templates import copy_template

ROOT = Path(__file__).parents[2]
KERNELSCOPE = os.environ.get("KERNELSCOPE_COMMAND", str(Path(sys.executable).with_name("kernelscope")))
PASSWORD = "a long test password"
PATIENCE_SECONDS = 300  # only ends a test that would hang


def wait_for(condition):
    """Asks less and less often, since a condition may be a request that costs the server time."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE_SECONDS, "gave up waiting"
        time.sleep(min(0.05 + waited / 20, 1))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return path or pytest.skip(f"{name} is not installed")


def _migrated_sqlite(template):
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        assert processes.kernelscope("manage", "migrate").wait() == 0
        with closing(sqlite3.connect(processes.sqlite_file)) as database:
            (template / processes.sqlite_file.name).write_bytes(database.serialize())
    template.chmod(0o700)


def _migrated_postgres(template):
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        postgres, files = processes.use_postgres(migrated=False)
        assert processes.kernelscope("manage", "migrate").wait() == 0
        postgres.send_signal(signal.SIGINT)
        assert postgres.wait() == 0
        shutil.copytree(files, template, dirs_exist_ok=True)


class Processes(ExitStack):
    """Starts processes in an empty folder, with none of the developer's settings, and stops them on exit."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.log = folder / "processes.log"
        self.sqlite_file = folder / "data/db.sqlite3"
        self.callback(lambda: print(self.output()))
        ours = ("KERNELSCOPE_", "DJANGO_", "DATABASE_URL", "REDIS_URL")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env["XDG_DATA_HOME"] = str(folder)

    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def start(self, *command, **options):
        with self.log.open("a") as log:
            # A shell's background job ignores SIGINT, and would hand that on.
            options = {
                "cwd": self.folder,
                "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **options,
            }
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, **options)
        self.callback(process.wait)
        self.callback(process.send_signal, signal.SIGINT)
        return process

    def run(self, *arguments):
        command = [KERNELSCOPE, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False)

    def kernelscope(self, command, *arguments, under=()):
        return self.start(*under, KERNELSCOPE, command, "--data-dir", str(self.folder / "data"), *arguments)

    def shorten_first_start(self):
        """Spares a server the seconds that it takes to migrate SQLite and to hash passwords."""
        self.env.setdefault("DJANGO_SETTINGS_MODULE", "tests.web.server_settings")
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [self.env.get("PYTHONPATH"), str(ROOT)]))
        if not ("DATABASE_URL" in self.env or self.sqlite_file.exists()):
            copy_template(_migrated_sqlite, self.sqlite_file.parent)

    def serve(self, *arguments, under=(), from_scratch=False):
        """Starts a server that has no account yet."""
        if not from_scratch:
            self.shorten_first_start()
        process = self.kernelscope("serve", "--port", "0", *arguments, under=under)
        link = re.compile(r"(http://\S+)(/setup/\w+/)")
        wait_for(lambda: process.poll() is not None or link.search(self.output()))
        assert process.poll() is None
        return Server(process, *link.search(self.output()).groups())

    def expire_leases(self, table):
        """Spares a test the wait. A short lease would not do, since a live worker on a busy machine could lose it."""
        url = self.env.get("DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.sqlite_file, PATIENCE_SECONDS)) as database:
            database.execute(f"UPDATE {table} SET lease_expires_at = '2000-01-01 00:00:00' WHERE lease IS NOT NULL")
            database.commit()

    def use_postgres(self, migrated=True):
        """Returns its process and its folder."""
        debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        initdb, postgres = program("initdb", *debian_folders), program("postgres", *debian_folders)
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        if migrated:
            copy_template(_migrated_postgres, folder)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            subprocess.run(["chown", "-R", "nobody", folder], check=True)
            options["user"] = "nobody"
        if not migrated:
            assert (
                self.start(initdb, "-D", ".", "-U", "tests", "-E", "UTF8", "--no-locale", "-N", **options).wait() == 0
            )
        port = free_port()
        process = self.start(postgres, "-D", ".", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", **options)
        wait_for(lambda: "database system is ready to accept connections" in self.output())
        self.env["DATABASE_URL"] = f"postgres://tests@127.0.0.1:{port}/postgres"
        return process, folder

    def use_redis(self):
        port = free_port()
        redis = self.start(program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        wait_for(lambda: "Ready to accept connections" in self.output())
        self.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
        return redis


class Server:
    """A running `kernelscope serve`, and a user's session with it."""

    def __init__(self, process, url, setup_path):
        self.process, self.url, self.setup_path = process, url, setup_path
        keeper = urllib.request.HTTPCookieProcessor()
        self.cookies = keeper.cookiejar
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), keeper)

    def get(self, path):
        with self._opener.open(self.url + path) as response:
            return response.read().decode()

    def post(self, path, /, **fields):
        """Returns the path that the form leads to."""
        with self.send(path, **fields) as response:
            return response.url.removeprefix(self.url)

    def send(self, path, /, **fields):
        token = next(cookie.value for cookie in self.cookies if "csrf" in cookie.name)
        headers = {"Content-Type": MULTIPART_CONTENT, "X-CSRFToken": token}
        request = urllib.request.Request(self.url + path, encode_multipart(BOUNDARY, fields), headers)
        return self._opener.open(request)

    def create_account(self):
        self.get(self.setup_path)
        assert self.post(self.setup_path, username="owner", password1=PASSWORD, password2=PASSWORD, team="Team") == "/"

    def token(self, *scopes):
        with self.send("/tokens/", name="Tests", team=1, scopes=scopes) as response:
            return re.search(r"KERNELSCOPE_TOKEN=(ks_[\w-]+)", response.read().decode())[1]

    def upload(self, trace):
        project = self.post("/projects/new/", name=trace.parent.name, team=1)
        return self.post(f"{project}upload/", file=SimpleUploadedFile(trace.name, trace.read_bytes()))

    def report(self, run_path):
        wait_for(lambda: "parts/progress" not in self.get(run_path))
        return json.loads(self.get(f"{run_path}report.json"))

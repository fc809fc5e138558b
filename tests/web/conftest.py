import inspect
import io

import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.core.files import File
from django.db import connection
from django.db.models.signals import post_migrate
from django.test import Client, TransactionTestCase

from kernelscope_web.accounts.models import User
from kernelscope_web.jobs.attempts import run_job
from kernelscope_web.projects.models import Project
from kernelscope_web.runs import pipeline
from kernelscope_web.runs.lifecycle import Upload, create_run
from kernelscope_web.runs.models import Run
from kernelscope_web.teams.models import Right, Role, Team, Token
from tests.web.analyses import analyze_once
from tests.web.processes import Processes
from tests.web.recordings import ELEMENTWISE


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings):
    """Django's own way to empty the database after a test takes longer than most tests do."""
    # Nothing reads the two tables that it would fill again.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    post_migrate.disconnect(create_contenttypes)
    # A new connection must read the whole schema again.
    TransactionTestCase._should_reload_connections = lambda self: False
    if connection.vendor == "postgresql":  # its TRUNCATE makes new files for every table and index
        connection.ops.sql_flush = lambda style, tables, **options: [
            ";".join(f'DELETE FROM "{table}"' for table in tables)
        ]


@pytest.fixture
def user(transactional_db, settings, tmp_path):
    """Transactions are real, because files are deleted and jobs published on commit."""
    settings.MEDIA_ROOT = tmp_path / "files"
    return User.objects.create_user("member")


@pytest.fixture
def project(user):
    team = Team.objects.create(name="Training")
    team.memberships.create(user=user, role=Role.ADMIN, may_submit=True)
    return Project.objects.create(team=team, name="Decoder")


@pytest.fixture
def member(client, user, project):
    """A client that is signed in as a member of the project's team."""
    client.force_login(user)
    return client


@pytest.fixture
def api_client(user, project):
    """Makes a client with a token of the project's team. It has every scope, unless some are named."""

    def api_client(*scopes):
        _, secret = Token.objects.issue(user.memberships.get(team=project.team), "Tests", scopes or Right)
        return Client(headers={"Authorization": f"Bearer {secret}"})

    return api_client


@pytest.fixture
def queue_run(project):
    def queue(trace=ELEMENTWISE, *, name="A run", path="trace.json.gz", **fields):
        content = trace if isinstance(trace, bytes) else trace.read_bytes()
        run = Run(name=name, **{"project": project, **fields})
        return create_run(run, [Upload(path, File(io.BytesIO(content)))])

    return queue


@pytest.fixture
def finish(request):
    """Does a run's job here, as a worker would, and returns the run as it then is.

    A test that asks for a way to patch the analysis, or to read what it logs, gets a new one each time.
    """
    is_watched = {"monkeypatch", "caplog", "capfd", "capsys"} & inspect.signature(request.function).parameters.keys()

    def finish(run):
        with pytest.MonkeyPatch.context() as patch:
            if not is_watched:
                patch.setattr(pipeline, "analyze", analyze_once)
            run_job(Run.objects.get(pk=run.pk).job_id)
        return Run.objects.get(pk=run.pk)

    return finish


@pytest.fixture
def analyzed_run(queue_run, finish):
    return lambda *args, **kwargs: finish(queue_run(*args, **kwargs))


@pytest.fixture
def run_of(project, finish):
    """An analysed run of several files and folders."""

    def run_of(*entries):
        uploads = [
            Upload(file.relative_to(entry.parent).as_posix(), File(io.BytesIO(file.read_bytes())))
            for entry in entries
            for file in (entry, *entry.rglob("*"))
            if file.is_file()
        ]
        return finish(create_run(Run(project=project, name="A run"), uploads))

    return run_of


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started

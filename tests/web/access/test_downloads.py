"""An uploaded file can hold secrets, so it is for its uploader and the team's admins."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from kernelscope_web.accounts.models import User
from kernelscope_web.runs.models import Run
from kernelscope_web.teams.models import Right, Role, Token
from tests.analysis.readers.samples import SAMPLES


@pytest.fixture
def join(project):
    def join(name, role, scopes=Right):
        membership = project.team.memberships.create(user=User.objects.create_user(name), role=role)
        client = Client(headers={"Authorization": f"Bearer {Token.objects.issue(membership, 'Mine', scopes)[1]}"})
        client.force_login(membership.user)
        return client

    return join


def test_each_file_is_for_its_uploader_and_admins(project, join):
    people = {name: join(name, Role.MEMBER) for name in ("uploader", "page", "api", "other")}
    people |= {"viewer": join("viewer", Role.VIEWER), "admin": join("admin", Role.ADMIN)}
    trace = SimpleUploadedFile("uploader", SAMPLES["kineto"])
    people["uploader"].post(reverse("runs:upload", args=[project.pk]), {"file": trace})
    run = Run.objects.get()
    people["page"].post(reverse("runs:files", args=[run.pk]), {"file": SimpleUploadedFile("page", b"x")})
    people["api"].post(f"/api/v1/runs/{run.pk}/files", {"file": SimpleUploadedFile("api", b"x")})
    assert run.files.count() == 3

    for name, client in people.items():
        page = client.get(run.get_absolute_url()).text
        for file in run.files.all():
            url, is_allowed = reverse("runs:file", args=[run.pk, file.pk]), name in (file.path, "admin")
            statuses = {client.get(path).status_code for path in (url, f"/api/v1/runs/{run.pk}/files/{file.pk}")}
            assert (statuses, url in page) == ({200 if is_allowed else 403}, is_allowed), (name, file.path)


def test_an_admins_token_needs_the_scope(queue_run, join):
    run = queue_run()
    response = join("admin", Role.ADMIN, [Right.READ]).get(f"/api/v1/runs/{run.pk}/files/{run.files.get().pk}")
    assert (response.status_code, "can hold secrets" in response.json()["detail"]) == (403, True)

from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest
from ninja import Field, Query, Schema, Status
from ninja.pagination import paginate

from kernelscope_web.api.errors import validated
from kernelscope_web.api.pagination import Paging
from kernelscope_web.projects.models import Project
from kernelscope_web.runs import lifecycle
from kernelscope_web.runs.api.base import find_run, router, runs_to_show
from kernelscope_web.runs.api.schemas import RunFields, RunOut
from kernelscope_web.runs.forms import RunForm
from kernelscope_web.runs.models import Run, Runs
from kernelscope_web.runs.search import RunFilter
from kernelscope_web.teams.api_access import caller, find
from kernelscope_web.teams.models import Right


class RunQuery(Schema):
    q: str = Field("", description="Words that must each be in the name, a label or the GPU's name.")
    benchmark: str = ""
    branch: str = ""
    commit: str = Field("", description="A commit, or its start.")
    gpu: str = Field("", description="As `summary.device` has it.")
    tag: str = ""
    state: Literal["", "pending", "done", "failed"] = Field(
        "", description="`pending` is queued or running. A run that has an earlier report is never `failed`."
    )

    def apply(self, runs: Runs) -> Runs:
        return validated(RunFilter(self.dict())).apply(runs)


class RunPaging(Paging):
    def paginate_queryset(self, queryset: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        page = super().paginate_queryset(queryset, *arguments, **options)
        return page | {"items": runs_to_show().page_of(page["items"])}


@router.get("/runs", response=list[RunOut])
@paginate(RunPaging)
def list_runs(request: HttpRequest, query: Query[RunQuery]) -> Runs:
    """Return the runs of all the team's projects, newest first."""
    return query.apply(runs_to_show().of_team(caller(request, Right.READ).membership.team_id))


@router.get("/projects/{project_id}/runs", response=list[RunOut])
@paginate(RunPaging)
def list_project_runs(request: HttpRequest, project_id: int, query: Query[RunQuery]) -> Runs:
    """Return the project's runs, newest first."""
    return query.apply(runs_to_show().filter(project=find(request, Project.objects.all(), Right.READ, pk=project_id)))


@router.get("/runs/{run_id}", response=RunOut)
def get_run(request: HttpRequest, run_id: UUID) -> Run:
    """Return one run. Poll until `analysis.state` is `done` or `failed`."""
    return find_run(request, run_id)


@router.patch("/runs/{run_id}", response=RunOut)
def change_run(request: HttpRequest, run_id: UUID, body: RunFields) -> Run:
    """A field that is not sent keeps its value. A new step time or GPU rate queues another analysis."""
    validated(RunForm(body.dict(exclude_unset=True), instance=find_run(request, run_id, Right.WRITE))).apply()
    return find_run(request, run_id, Right.WRITE)


@router.delete("/runs/{run_id}", response={204: None})
def delete_run(request: HttpRequest, run_id: UUID) -> Status[None]:
    """Delete the run with its files and its report."""
    find_run(request, run_id, Right.WRITE).delete()
    return Status(204, None)


@router.post("/runs/{run_id}/analyses", response={202: RunOut})
def analyze_again(request: HttpRequest, run_id: UUID) -> Status[Run]:
    """Queue another analysis. The present report stays until it succeeds."""
    lifecycle.analyze_again(find_run(request, run_id, Right.WRITE))
    return Status(202, find_run(request, run_id, Right.WRITE))

"""Every view finds a run through these. Another team's run gives a 404, like one that does not exist."""

from uuid import UUID

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from kernelscope_analysis import InputError
from kernelscope_analysis.report import Hotspot, Report
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import Run, RunFile
from kernelscope_web.teams.access import own_membership, require, teams_allowing
from kernelscope_web.teams.models import Right


def get_run(request: HttpRequest, run_id: UUID, right: Right = Right.READ) -> Run:
    if right == Right.READ and (shared := vars(request).get("shared_run")):
        return shared
    runs = Run.objects.visible_to(request.user).select_related("job", "project", "created_by")
    run = get_object_or_404(runs, pk=run_id)
    require(request, run.project.team_id, right)
    run.may_change = run.project.team_id in teams_allowing(request, Right.WRITE)
    return run


def get_report(request: HttpRequest, run_id: UUID) -> tuple[Run, Report]:
    run = get_run(request, run_id)
    if not run.results_folder:
        raise Http404("The run has no report yet.")
    return run, report_of(request, run)


def report_of(request: HttpRequest, run: Run) -> Report:
    """Return the run's report, or that of the kind of step that the address names."""
    report, run.step_kind = storage.read_report(run), vars(request).get("step_kind", "")
    try:
        return report.of_kind(run.step_kind) if run.step_kind else report
    except InputError as error:
        raise Http404(str(error)) from error


def kernel_of(report: Report, kernel_id: str) -> Hotspot:
    if spot := report.hotspot(kernel_id):
        return spot
    raise Http404("The run has no such kernel.")


def may_download(request: HttpRequest, file: RunFile) -> bool:
    return file.may_be_downloaded_by(request.user.pk, own_membership(request, file.run.project.team_id).rights)

"""These views upload, edit and delete runs, and change their files."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from kernelscope_web.accounts.session import current_user
from kernelscope_web.projects.access import get_project
from kernelscope_web.runs import lifecycle, splitting
from kernelscope_web.runs.access import get_run
from kernelscope_web.runs.forms import FilesForm, RunForm, UploadForm
from kernelscope_web.teams.models import Right
from kernelscope_web.ui.forms import posted


@require_POST
def upload(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_project(request, project_id, Right.WRITE)
    form = UploadForm(request.POST, request.FILES)
    runs = form.create_runs(project, current_user(request)) if form.is_valid() else []
    if runs and form.parts.warning:
        messages.warning(request, form.parts.warning)
    return _answer_upload(request, form, (runs[0] if len(runs) == 1 else project).get_absolute_url())


def files(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    if request.method != "POST":
        return render(request, "runs/files.html", {"run": run, "form": FilesForm()})
    form = FilesForm(request.POST, request.FILES)
    if form.is_valid():
        lifecycle.add_files(run, form.uploads, current_user(request))
    return _answer_upload(request, form, run.get_absolute_url())


@require_POST
def remove_file(request: HttpRequest, run_id: UUID, file_id: int) -> HttpResponse:
    """A file that came in a folder goes with its whole folder."""
    run = get_run(request, run_id, Right.WRITE)
    entry = get_object_or_404(run.files, pk=file_id, is_added=True).entry
    lifecycle.remove_entry(run, entry)
    return redirect(run)


def edit(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    form = RunForm(posted(request), instance=run)
    if form.is_valid():
        form.apply()
        return redirect(run)
    return render(request, "runs/edit.html", {"run": run, "form": form})


@require_POST
def analyze_again(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    lifecycle.analyze_again(run)
    return redirect(run)


@require_POST
def split(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    try:
        parts = splitting.split(run)
    except ValidationError as error:
        messages.error(request, error.message)
        return redirect(run)
    messages.success(request, f"Split “{run}” into {len(parts.batches)} runs. {parts.warning}")
    return redirect(run.project)


def delete(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_run(request, run_id, Right.WRITE)
    if request.method != "POST":
        return render(request, "runs/delete.html", {"run": run, "points": run.sweep_points.select_related("sweep")})
    run.delete()
    messages.success(request, f"Deleted the run “{run}”.")
    return redirect(run.project)


def _answer_upload(request: HttpRequest, form: FilesForm, url: str) -> HttpResponse:
    """Answer the page's script in JSON, and a plain form with a redirect."""
    error = form.error_text
    if not request.accepts("text/html"):
        return JsonResponse({"error": error}, status=400) if error else JsonResponse({"url": url}, status=201)
    if error:
        messages.error(request, error)
    return redirect(url)

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from kernelscope.examples import EXAMPLES
from kernelscope_web.accounts.session import current_user
from kernelscope_web.projects.access import get_project
from kernelscope_web.projects.models import Project
from kernelscope_web.submissions import files, forms, leaderboards, lifecycle, logs, matching
from kernelscope_web.submissions.actions import OFFERED
from kernelscope_web.submissions.contents import task_text
from kernelscope_web.submissions.models import PENDING, Kind, State, Submission, Task
from kernelscope_web.submissions.sources import task_file
from kernelscope_web.teams.access import require
from kernelscope_web.teams.models import Right
from kernelscope_web.ui.forms import posted

PER_PAGE = 50
LOG_SHOWN = 200_000  # characters; the whole log is a download


def submission_list(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_project(request, project_id)
    submissions = project.submissions.all().listed().select_related("created_by", "run")
    boards = leaderboards.boards(project.submissions.all())
    context = {
        "project": project,
        "queue": matching.with_waits(submissions.pending(), project.team_id),
        "past": Paginator(submissions.exclude(state__in=PENDING), PER_PAGE).get_page(request.GET.get("page")),
        "boards": boards,
        "scores": leaderboards.scores(boards),
        "examples": EXAMPLES.values(),
    }
    return render(request, "submissions/list.html", context)


def new(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_project(request, project_id, Right.SUBMIT)
    initial = _starting_point(request, project)
    form = forms.SubmissionForm(project, posted(request), request.FILES or None, initial=initial)
    if "preview" in request.POST:
        return render(request, "submissions/_plan.html", {"form": form, **(form.preview() or {})})
    if submission := form.submit(current_user(request)):
        return redirect(submission)
    context = {
        "project": project,
        "form": form,
        "kind": initial["kind"],
        "kinds": Kind.choices,
        "actions": OFFERED[initial["kind"]],
        "examples": EXAMPLES.values(),
        "kept": project.submissions.filter(pk=initial.get("based_on", 0)).first(),
        "task": project.tasks.filter(pk=initial.get("task", 0)).first(),
        "archives": files.ARCHIVES,
        "online": [worker for worker in form.workers if worker.is_online],
    }
    return render(request, "submissions/new.html", context)


def detail(request: HttpRequest, submission_id: int) -> HttpResponse:
    submission = _get(request, submission_id)
    all_files = list(submission.files.all())
    context = _progress(submission, max(0, submission.log_length - LOG_SHOWN)) | {
        "is_log_cut": submission.log_length > LOG_SHOWN,
        "files": all_files,
        "sources": [file for file in all_files if file.path in (submission.entry, submission.reference)],
    }
    return render(request, "submissions/detail.html", context)


def progress(request: HttpRequest, submission_id: int) -> HttpResponse:
    submission = _get(request, submission_id)
    if not submission.is_settled:
        return render(request, "submissions/_update.html", _progress(submission, _number(request, "offset")))
    if submission.sweep and not any(point.reason for point in submission.result.points):
        return HttpResponseClientRedirect(submission.sweep.get_absolute_url())
    has_more_to_read = submission.evaluation or submission.result
    if submission.run and submission.run.results_folder and not has_more_to_read:
        return HttpResponseClientRedirect(submission.run.get_absolute_url())
    return HttpResponseClientRefresh()


def log(request: HttpRequest, submission_id: int) -> HttpResponse:
    return HttpResponse(logs.read(_get(request, submission_id)), content_type="text/plain; charset=utf-8")


def file(request: HttpRequest, submission_id: int, file_id: int) -> FileResponse:
    return files.download(get_object_or_404(_get(request, submission_id).files, pk=file_id))


@require_POST
def cancel(request: HttpRequest, submission_id: int) -> HttpResponse:
    submission = _get(request, submission_id, Right.SUBMIT)
    lifecycle.cancel(submission)
    return redirect(submission)


@require_POST
def rerun(request: HttpRequest, submission_id: int) -> HttpResponse:
    return redirect(lifecycle.rerun(_get(request, submission_id, Right.SUBMIT), current_user(request)))


@require_POST
def move_to_cpu(request: HttpRequest, submission_id: int) -> HttpResponse:
    submission = _get(request, submission_id, Right.SUBMIT)
    wait = matching.waits(submission.project.team_id).get(submission.pk)
    if wait and wait.cpu_worker:
        lifecycle.move_to_cpu(submission)
    else:
        messages.warning(request, "It was not moved: it no longer waits for a GPU, or the CPU worker has gone.")
    return redirect(submission)


def delete(request: HttpRequest, submission_id: int) -> HttpResponse:
    submission = _get(request, submission_id, Right.SUBMIT)
    if request.method != "POST":
        return render(request, "submissions/delete.html", {"submission": submission})
    submission.delete()
    messages.success(request, f"Deleted the submission “{submission}”.")
    return redirect("submissions:list", submission.project_id)


def leaderboard(request: HttpRequest, task_id: int) -> HttpResponse:
    task = get_object_or_404(Task.objects.visible_to(request.user).select_related("project"), pk=task_id)
    file = task_file(task)
    context = {"task": task, "boards": leaderboards.boards(task.submissions.all()), "source": file and task_text(file)}
    return render(request, "submissions/leaderboard.html", context)


def _get(request: HttpRequest, submission_id: int, right: Right = Right.READ) -> Submission:
    rows = Submission.objects.visible_to(request.user).select_related(
        "project", "created_by", "task", "worker", "run__job"
    )
    submission = get_object_or_404(rows, pk=submission_id)
    require(request, submission.project.team_id, right)
    return submission


def _progress(submission: Submission, offset: int) -> dict[str, Any]:
    waits = matching.waits(submission.project.team_id) if submission.state == State.QUEUED else {}
    return {"submission": submission, "wait": waits.get(submission.pk), "log": logs.read(submission, offset)}


def _starting_point(request: HttpRequest, project: Project) -> dict[str, Any]:
    if "from" in request.GET:
        return forms.initial_from_submission(get_object_or_404(project.submissions, pk=_number(request, "from")))
    if "task" in request.GET:
        return forms.initial_from_task(get_object_or_404(project.tasks, pk=_number(request, "task")))
    if example := EXAMPLES.get(request.GET.get("example", "")):
        return forms.initial_from_example(example)
    return {"kind": kind if (kind := request.GET.get("kind")) in Kind.values else Kind.MODEL}


def _number(request: HttpRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0

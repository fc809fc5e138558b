from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render

from kernelscope_web.projects.access import get_project
from kernelscope_web.sweeps.forms import SweepForm
from kernelscope_web.sweeps.models import Sweep
from kernelscope_web.sweeps.results import results_of
from kernelscope_web.teams.access import require
from kernelscope_web.teams.models import Right
from kernelscope_web.ui.forms import posted


def detail(request: HttpRequest, sweep_id: int) -> HttpResponse:
    sweep = _get_sweep(request, sweep_id, Right.READ)
    return render(request, "sweeps/detail.html", {"sweep": sweep, **results_of(sweep)})


def new(request: HttpRequest, project_id: int) -> HttpResponse:
    return _form_page(request, Sweep(project=get_project(request, project_id, Right.WRITE)))


def edit(request: HttpRequest, sweep_id: int) -> HttpResponse:
    return _form_page(request, _get_sweep(request, sweep_id, Right.WRITE))


def delete(request: HttpRequest, sweep_id: int) -> HttpResponse:
    sweep = _get_sweep(request, sweep_id, Right.WRITE)
    if request.method != "POST":
        return render(request, "sweeps/delete.html", {"sweep": sweep})
    sweep.delete()
    messages.success(request, f"Deleted the sweep “{sweep}”.")
    return redirect(sweep.project)


def _get_sweep(request: HttpRequest, sweep_id: int, right: Right) -> Sweep:
    sweep = get_object_or_404(Sweep.objects.visible_to(request.user).select_related("project"), pk=sweep_id)
    require(request, sweep.project.team_id, right)
    return sweep


def _form_page(request: HttpRequest, sweep: Sweep) -> HttpResponse:
    form = SweepForm(posted(request), instance=sweep)
    if "propose" in request.POST:
        return JsonResponse(form.propose(request.POST.getlist("propose")))
    if form.is_valid():
        return redirect(form.save_with_points())
    return render(request, "sweeps/form.html", {"sweep": sweep, "form": form})

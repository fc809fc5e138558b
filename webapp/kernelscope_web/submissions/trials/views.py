from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from kernelscope.trials.registry import FIXES, fix_for
from kernelscope.trials.result import Optimization
from kernelscope_analysis.report import Finding
from kernelscope_web.accounts.session import current_user
from kernelscope_web.runs.access import get_run
from kernelscope_web.runs.models import Run
from kernelscope_web.submissions.actions import BudgetForm
from kernelscope_web.submissions.models import Action, Submission, TrialRecord
from kernelscope_web.submissions.trials import charts, offers, record
from kernelscope_web.submissions.trials.cards import Cards
from kernelscope_web.teams.access import own_membership
from kernelscope_web.teams.models import Right
from kernelscope_web.ui.forms import posted

MAX_SHOWN = 50


def card(request: HttpRequest, run_id: UUID, cause: str) -> HttpResponse:
    run = get_run(request, run_id)
    return render(request, "trials/_card.html", Cards(request, run).of(_finding(run, cause)))


@require_POST
def try_it(request: HttpRequest, run_id: UUID, cause: str) -> HttpResponse:
    run = get_run(request, run_id, Right.SUBMIT)
    finding, fix = _finding(run, cause), fix_for(cause)
    try:
        offers.try_fix(run, current_user(request), fix.name if fix else "")
    except ValidationError as error:
        raise Http404(error.message) from error
    if request.headers.get("HX-Request"):
        return render(request, "trials/_card.html", Cards(request, run).of(finding))
    return redirect(f"{run.get_absolute_url()}?tab=findings#finding-{cause}")


def optimize(request: HttpRequest, run_id: UUID) -> HttpResponse:
    """Show the form, and offer each fix by itself: a report has findings only for the gains that it can predict."""
    run, form = get_run(request, run_id, Right.SUBMIT), BudgetForm(posted(request))
    if not (source := offers.source_of(run)):
        raise Http404(offers.NO_MODEL)
    fixes = {name: fix for name, fix in FIXES.items() if not offers.obstacle(source, fix)}
    if request.POST.get("fix") in fixes:
        return redirect(offers.try_fix(run, current_user(request), request.POST["fix"]))
    if "fix" not in request.POST and form.is_valid():
        return redirect(offers.optimize(run, current_user(request), **form.cleaned_data))
    earlier = run.follow_ups.select_related("created_by", "run")[:MAX_SHOWN]
    context = {"run": run, "source": source, "form": form, "fixes": fixes.values(), "earlier": earlier}
    return render(request, "trials/optimize.html", context)


def script(request: HttpRequest, submission_id: int) -> HttpResponse:
    """Send the script that applies a model's best fixes, or the patch that applies a script's."""
    tried = Submission.objects.visible_to(request.user).filter(action__in=[Action.OPTIMIZE, Action.TRY])
    result = get_object_or_404(tried, pk=submission_id, result_json__isnull=False).result
    if result.code and result.code.patch:
        name, text, content_type = "fixes.patch", result.code.patch, "text/x-diff"
    elif isinstance(result, Optimization) and not (result.code and result.code.command):
        name, text, content_type = "optimized.py", result.script, "text/x-python"
    else:
        raise Http404("This trial has no changes to download.")
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(text, content_type=f"{content_type}; charset=utf-8", headers=headers)


def team_record(request: HttpRequest, team_id: int) -> HttpResponse:
    team = own_membership(request, team_id).team
    records = record.newest(team.pk)
    context = {
        "team": team,
        "tallies": record.tallies(records),
        "tried": len(records),
        "is_cut": len(records) == record.MAX_RECORDS,
        "faster": sum(one.is_faster for one in records),
        "prediction_error": record.prediction_error(records),
        "predictions": charts.predictions(records),
        "latest": TrialRecord.objects.of_team(team.pk).select_related("submission")[:MAX_SHOWN],
    }
    return render(request, "trials/record.html", context)


def _finding(run: Run, cause: str) -> Finding:
    if run.results_folder and (finding := offers.findings_of(run).get(cause)):
        return finding
    raise Http404("The run has no such finding.")

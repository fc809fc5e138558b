"""These find which fixes can be tried on a run, and queue them."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from kernelscope.trials import predictions
from kernelscope.trials.registry import FIXES, Fix
from kernelscope_analysis.report import Finding
from kernelscope_web.accounts.models import User
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import MAX_NAME_LENGTH, Run
from kernelscope_web.runs.templatetags.reports import all_findings
from kernelscope_web.submissions import lifecycle
from kernelscope_web.submissions.models import CPU, Action, Kind, Mode, Submission

NO_MODEL = "Fixes can be tried only on a run that came from a submitted model or script, while that is kept."


def source_of(run: Run) -> Submission | None:
    """Return the submission that made the run. A trial's run has none, since its files lack the fix."""
    return Submission.objects.filter(run=run, kind__in=[Kind.MODEL, Kind.SCRIPT], action=Action.PROFILE).first()


def obstacle(source: Submission, fix: Fix) -> str | None:
    if fix.needs_gpu and source.target == CPU:
        return f"The fix “{fix.title}” needs a GPU, and this run is of the CPU."
    if fix.scripts_only and source.kind != Kind.SCRIPT:
        return f"The fix “{fix.title}” is for a script, and this run is of a model."
    if fix.training_only and source.kind == Kind.MODEL and source.mode != Mode.TRAINING:
        return f"The fix “{fix.title}” is for a training step, and this run is of inference."
    return None


def findings_of(run: Run) -> dict[str, Finding]:
    report = storage.read_report(run)
    return {finding.cause: finding for finding in all_findings(report)}


def finding_for(run: Run | None, fix: str) -> Finding | None:
    if not (run and run.results_folder and fix in FIXES):
        return None
    finding = predictions.finding_for(FIXES[fix], storage.read_report(run))
    return finding if finding and predictions.can_be_followed(finding) else None


@transaction.atomic
def try_fix(run: Run, user: User, name: str) -> Submission:
    """Queue a trial of the fix, or return the one that is already pending."""
    if name not in FIXES:
        raise ValidationError(f"There is no such fix. Choose from {', '.join(FIXES)}.")
    source, fix = _required_source(run), FIXES[name]
    if reason := obstacle(source, fix):
        raise ValidationError(reason)
    Submission.objects.select_for_update().get(pk=source.pk)
    pending = run.follow_ups.filter(fix=name).pending().first()
    return pending or _follow_up(source, user, f" with {fix.title}", action=Action.TRY, fix=name)


def optimize(run: Run, user: User, budget: int, allow_numerics: bool) -> Submission:
    options = {"budget": budget, "allow_numerics": allow_numerics}
    return _follow_up(_required_source(run), user, ", optimized", action=Action.OPTIMIZE, **options)


def _required_source(run: Run) -> Submission:
    if not (source := source_of(run)):
        raise ValidationError(NO_MODEL)
    return source


def _follow_up(source: Submission, user: User, suffix: str, **request: Any) -> Submission:
    """Queue a submission on the run's own GPU model, outside its benchmark's history."""
    name = source.name[: MAX_NAME_LENGTH - len(suffix)] + suffix
    target = CPU if source.target == CPU else source.device
    if source.kind == Kind.SCRIPT and source.run and source.run.results_folder:  # the steps must be the report's
        is_training = any(phase.key == "optimizer" for phase in storage.read_report(source.run).phases)
        request["mode"] = Mode.TRAINING if is_training else Mode.INFERENCE
    return lifecycle.rerun(source, user, name=name, origin=source.run, target=target, benchmark="", **request)

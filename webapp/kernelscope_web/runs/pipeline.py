"""This job turns a run's upload into its report."""

import logging
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.utils import timezone

from kernelscope_analysis import Analysis, InputError, Options, Report, analyze
from kernelscope_analysis.task_export import exportable_kernels
from kernelscope_web.common import logs, outages
from kernelscope_web.jobs.attempts import JobAttempt, JobError, LeaseLostError
from kernelscope_web.runs import storage
from kernelscope_web.runs.models import KernelTotal, Run
from kernelscope_web.runs.signals import run_analyzed

logger = logging.getLogger(__name__)


def analyze_run(attempt: JobAttempt) -> None:
    run = Run.objects.filter(job=attempt.job).first()
    if run is None:
        raise JobError("The run was deleted, or is being analysed again.")
    with logs.context(run_id=run.pk):
        _analyze_and_commit(run, attempt)


def _analyze_and_commit(run: Run, attempt: JobAttempt) -> None:
    logger.info("Analysing run %s", run.pk)
    folder = storage.results_folder(run, attempt.job)
    try:
        analysis = _analyze_into(folder, run, attempt)
        report = analysis.report
        with attempt.commit():
            if not Run.objects.filter(job=attempt.job).update(results_folder=folder, **_summary(report)):
                raise LeaseLostError
            run.kernel_totals.all().delete()
            KernelTotal.objects.bulk_create(_kernel_totals(run, report), batch_size=500)
            run.refresh_from_db()
            run_analyzed.send(Run, run=run, analysis=analysis)
    except LeaseLostError:
        storage.delete_folder(folder if Run.objects.filter(pk=run.pk).exists() else run.folder)
        raise
    storage.delete_results_before(folder)


def _analyze_into(folder: str, run: Run, attempt: JobAttempt) -> Analysis:
    with TemporaryDirectory() as inputs, TemporaryDirectory() as outputs:
        try:
            options = Options(**{name: getattr(run, name) or None for name in Options.__struct_fields__})
            analysis = analyze(storage.local_upload(run, Path(inputs)), options, progress=attempt.report_progress)
        except InputError as error:
            if error.__cause__ and outages.from_error(error.__cause__):  # no fault of the input
                raise error.__cause__ from None
            raise JobError(str(error)) from error
        attempt.report_progress("Saving the report", 1)
        _mark_tasks(analysis)
        storage.save_results(folder, Path(outputs), analysis.save(Path(outputs)))
    return analysis


def _mark_tasks(analysis: Analysis) -> None:
    """Note which kernels can be exported as tasks, so that a page offers only those without reading the tables."""
    report = analysis.report
    rank = report.ranks and report.ranks.analysed_rank
    profile = max(analysis.profiles, key=lambda each: (each.rank == rank, len(each.gpu)), default=None)
    names = exportable_kernels(profile) if profile else set()
    for spot in chain(report.hotspots, *(kind.details.hotspots for kind in report.step_kinds)):
        spot.has_task = spot.name in names


def _summary(report: Report) -> dict[str, Any]:
    step, best = report.step, next(iter(report.findings), None)
    return {
        "analysis_version": report.analysis_version,
        "analyzed_at": timezone.now(),
        "device": _storable(report.device),
        "headline": _storable(report.headline),
        "real_ms": step.real_ms if step else None,
        "real_is_measured": step.real_is_measured if step else False,
        "bound": step.bound if step else "",
        "best_fix": _storable(best.fix) if best else "",
        "best_speedup": best.speedup if best else None,
    }


def _kernel_totals(run: Run, report: Report) -> list[KernelTotal]:
    return [
        KernelTotal(
            run=run,
            kernel_id=spot.id,
            short_name=_storable(spot.short_name),
            kind=spot.kind,
            calls=spot.calls,
            total_ns=spot.total_ns,
            calls_per_step=spot.calls_per_step,
            ms_per_step=spot.ms_per_step,
        )
        for spot in report.hotspots
    ]


def _storable(text: str) -> str:
    return text.replace("\0", "")  # Postgres refuses it

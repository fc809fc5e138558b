"""Trials, Optimize and batch sweeps of a submitted model or script."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from kernelscope import trials
from kernelscope.trials.pool import TrialOptions
from kernelscope.trials.result import STATE_TITLES, Trial
from kernelscope.worker.lease import Lease, Results
from kernelscope.worker.workspace import Workspace
from kernelscope_analysis.formatting import speedup


def try_fix(workspace: Workspace, results: Results) -> None:
    lease = workspace.lease
    found = trials.try_fixes(
        _subject(workspace), [lease.assignment.fix], on_trial=partial(_tell, lease), **_options(workspace)
    )
    results.result, results.bundles = found, _bundles(workspace, (trial.bundle for trial in found.trials))


def optimize(workspace: Workspace, results: Results) -> None:
    job = workspace.lease.assignment
    found = trials.optimize(
        _subject(workspace),
        budget=workspace.budget(),
        allow_numerics=job.allow_numerics,
        past_gains=job.past_gains,
        on_trial=partial(_tell, workspace.lease),
        **_options(workspace),
    )
    best = [attempt.bundle for attempt in found.attempts if {*attempt.on_top_of, attempt.fix} == set(found.fixes)]
    results.result, results.bundles = found, _bundles(workspace, best)[-1:]


def sweep(workspace: Workspace, results: Results) -> None:
    found = trials.batch_sweep(_model(workspace), workspace.lease.assignment.batch_sizes, **_options(workspace))
    results.result, results.bundles = found, _bundles(workspace, (point.bundle for point in found.points))


def _subject(workspace: Workspace) -> Path | trials.Script:
    if workspace.lease.assignment.kind == "script":
        return trials.Script(workspace.script_command, workspace.files)
    return _model(workspace)


def _model(workspace: Workspace) -> Path:
    return workspace.files / workspace.lease.assignment.entry


def _options(workspace: Workspace) -> TrialOptions:
    lease = workspace.lease
    options = TrialOptions(
        device=workspace.device.torch_name,
        bundles=workspace.kept,
        sandbox=workspace.sandbox(workspace.files, time_factor=3),  # the original's process outlasts the budget
        python=str(workspace.environment.python),
        progress=lambda stage, share: lease.begin(stage),
        log=lease.log,
        cancelled=lease.abandoned,
    )
    if lease.assignment.mode == "training":  # else a model infers, and a script does whatever it does
        options["mode"] = "training"
    return options


def _bundles(workspace: Workspace, names: Iterable[str | None]) -> list[Path]:
    return [workspace.kept / name for name in names if name]


def _tell(lease: Lease, trial: Trial) -> None:
    outcome = speedup(trial.measured_speedup) if trial.measured_speedup else STATE_TITLES[trial.state]
    lease.log(f"{trial.title}: {outcome}. {trial.reason}".strip() + "\n")

"""One fix, from its prediction to its measurement."""

import math
from collections.abc import Sequence

from kernelscope.harness.child_process import ChildDied, ChildError
from kernelscope.trials.checker import Checker, ScriptChecker
from kernelscope.trials.pool import DoesNotApply, Profiled, VariantPool
from kernelscope.trials.predictions import Gains, can_be_followed, finding_for, predict
from kernelscope.trials.registry import Fix, in_order
from kernelscope.trials.result import Trial
from kernelscope.trials.scripts import ScriptPool
from kernelscope.trials.timing import Fixes, StepTimes
from kernelscope_analysis import Report


def study_original(pool: VariantPool) -> tuple[Checker, Profiled]:
    pool.progress("Running the original", 0)
    checker = ScriptChecker(pool) if isinstance(pool, ScriptPool) else Checker(pool)
    original = pool.profile((), "original")
    if original.failure:
        pool.notes.append(f"Nothing is predicted. {original.failure}")
    return checker, original


def why_not(fix: Fix, pool: VariantPool) -> str | None:
    """Returns why the fix cannot apply, if that is known without starting a process."""
    if fix.needs_gpu and pool.device.kind != "cuda":
        return "It needs a GPU."
    if fix.scripts_only and not pool.is_script:
        return "It is for scripts."
    if fix.training_only and pool.mode != "training":
        return "It is for training."
    return pool.refusals.get(fix.name)


def attempt(
    checker: Checker, fix: Fix, report: Report | None, kept: Sequence[str] = (), gains: Gains | None = None
) -> tuple[Trial, StepTimes | None]:
    """Tries a fix on top of those kept, which `report` is of. The new process is left running if it was measured."""
    before, after = in_order(kept), in_order([*kept, fix.name])
    pool, finding = checker.pool, predict(fix, report, gains)
    trial = Trial(
        fix=fix.name,
        cause=finding.cause if finding else fix.causes[0],
        kernel_kind=fix.kernel_kind,
        changes_numerics=fix.changes_numerics,
        state="not_applicable",
        predicted_speedup=finding.speedup if finding else None,
    )
    if (advice := finding_for(fix, report)) and not can_be_followed(advice):
        trial.predicted_speedup = None
    if reason := why_not(fix, pool):
        trial.reason = reason
        return trial, None
    try:
        times = _measure(checker, trial, before, after)
    except DoesNotApply as refusal:
        trial.reason, times = str(refusal), None
    except (ChildError, ChildDied) as error:
        trial.state, trial.reason, times = "failed", str(error), None
    if not times:
        pool.end(after)
    return trial, times


def _measure(checker: Checker, trial: Trial, before: Fixes, after: Fixes) -> StepTimes | None:
    checker.prepare(before)
    checker.pool.start(after)
    verdict = checker.check(after)
    trial.correct, trial.error, trial.reason = not verdict.fault, verdict.error, verdict.fault or verdict.remark
    if verdict.fault:
        trial.state = "wrong"
        return None
    checker.pool.stop.deadline = math.inf  # the timing is short, and cutting it would waste all the rest
    code, times = checker.pool.code(after), checker.pool.time(after, over=before)
    trial.code = code
    times.fill(trial, after, over=before)
    return times

"""Optimize: fix upon fix, the largest expected gain first."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import asdict, replace

from kernelscope.harness.child_process import Cancelled, ChildDied, ChildError
from kernelscope.trials.measurement import attempt, study_original, why_not
from kernelscope.trials.pool import DoesNotApply, TrialOptions, VariantPool, as_task_error
from kernelscope.trials.predictions import Gains, gains_behind_a_graph
from kernelscope.trials.ranking import next_fix
from kernelscope.trials.registry import COMPILE_GRAPHS, FIXES, Fix, in_order
from kernelscope.trials.result import FixAttempt, Optimization, Trial
from kernelscope.trials.scripts import Script, open_pool
from kernelscope.trials.task_script import script_for
from kernelscope.trials.timing import Fixes, StepTimes

BUDGET_SECONDS = 300
BASELINES = (FIXES["torch_compile"], COMPILE_GRAPHS)
MAX_IDLE_MEMORY = 0.1  # of the GPU's; a baseline that holds more is started again for the last timing


def optimize(
    model: Path | str | Script,
    *,
    budget: float = BUDGET_SECONDS,
    allow_numerics: bool = False,
    past_gains: Mapping[str, float] | None = None,
    on_trial: Callable[[FixAttempt], None] | None = None,
    **options: Unpack[TrialOptions],
) -> Optimization:
    """Stacks fixes on a model or a script. `past_gains`, the usual speedup by fix, helps to order the attempts."""
    with open_pool(model, **options) as pool:
        return FixSearch(pool, budget, on_trial).run(allow_numerics, past_gains or {})


class FixSearch:
    def __init__(self, pool: VariantPool, budget: float, on_trial: Callable[[FixAttempt], None] | None = None) -> None:
        if not budget > 0:
            raise ValueError(f"The budget must be a positive number of seconds, not {budget}.")
        self._pool, self._budget, self._on_trial = pool, budget, on_trial or (lambda attempt: None)
        self._began = time.monotonic()
        self._attempts: list[FixAttempt] = []
        self._kept: Fixes = ()
        self._plain: dict[Fixes, StepTimes] = {}  # the baselines that are correct

    def run(self, allow_numerics: bool, past_gains: Mapping[str, float]) -> Optimization:
        pool = self._pool
        self._checker, self._original = study_original(pool)
        self._report = self._first_report = self._original.report
        self._checker.prepare(*((fix.name,) for fix in self._pending))
        return self.go_on(self._budget, allow_numerics, past_gains)

    def go_on(self, budget: float, allow_numerics: bool, past_gains: Mapping[str, float]) -> Optimization:
        """Searches on from the fixes that are kept, until `budget` seconds after the first search began."""
        pool, self._budget = self._pool, budget
        allowed = [fix for fix in FIXES.values() if allow_numerics or not fix.changes_numerics]
        compiling = ["torch_compile", *["cuda_graphs"] * pool.is_script]  # a script's graphs are torch.compile's
        while True:
            is_compiled = any(name in self._kept for name in compiling)
            fixes = [
                fix for fix in allowed if not (why_not(fix, pool) or (is_compiled and fix.name == "torch_compile"))
            ]
            self._try_baselines([fix for fix in self._pending if not pool.is_warming((fix.name,))])
            gains = gains_behind_a_graph([each.fix for each in self._attempts if each.kept], pool.scenarios)
            if not (choice := next_fix(fixes, self._attempts, self._report, past_gains, gains, compiling)):
                break
            if self._seconds > self._budget or not self._try_on_top(choice, gains):
                break
            pool.keep_only((), self._kept, *self._plain, *((fix.name,) for fix in self._pending))
        self._try_baselines(self._pending)
        if choice:
            tried = {each.fix for each in self._attempts if not (each.is_baseline and self._kept)}
            untouched = [fix.title for fix in fixes if fix.name not in tried]
            pool.notes.append("The budget ran out." + f" Not tried: {', '.join(untouched)}." * bool(untouched))
        result = self._conclude(self._original.bundle)
        refused = [
            fix for fix in allowed if fix.name in pool.refusals and why_not(fix, pool) == pool.refusals[fix.name]
        ]
        for fix in refused:
            result.attempts.append(FixAttempt(**asdict(attempt(self._checker, fix, self._first_report)[0])))
        return result

    @property
    def _pending(self) -> list[Fix]:
        """Returns the baselines that are yet to be measured."""
        done = {each.fix for each in self._attempts if each.is_baseline}
        return [fix for fix in BASELINES if fix.name not in done and not why_not(fix, self._pool)]

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _announce(self, stage: str) -> None:
        self._pool.progress(stage, 0.95 * min(self._seconds / self._budget, 1))

    def _try_baselines(self, fixes: Sequence[Fix]) -> None:
        for fix in fixes:
            self._announce(f"Trying plain {fix.title}")
            trial, times = attempt(self._checker, fix, self._first_report)
            if fix is COMPILE_GRAPHS:
                trial.predicted_speedup = None  # no one finding prices both of its effects
            if times:
                self._plain[fix.name,] = times
                if self._pool.running((fix.name,)).memory_share > MAX_IDLE_MEMORY:
                    self._pool.end((fix.name,))
            self._record(FixAttempt(**asdict(trial), is_baseline=True, total_speedup=trial.measured_speedup))

    def _try_on_top(self, fix: Fix, gains: Gains) -> bool:
        """Tries a fix on top of those kept. Returns False if the budget cut it short."""
        self._announce(f"Trying {fix.title}")
        before, after = self._kept, in_order([*self._kept, fix.name])
        if not (outcome := self._within_budget(fix, after, gains)):
            return False
        trial, times = outcome
        result = FixAttempt(**asdict(trial), on_top_of=list(before))
        if times:
            # A host-bound original's own time drifts from one timing to the next, so the gains are multiplied.
            chain = [*(each for each in self._attempts if each.kept), result]
            result.total_speedup = math.prod(each.measured_speedup or 1 for each in chain)
            result.kept = result.is_faster
        if result.kept:
            self._kept = after
            name = f"{len(self._attempts) + 1}-{fix.name}"
            self._report, result.bundle, failure = self._pool.profile(after, name)
            result.reason = f"{result.reason} {failure}".strip()
        self._record(result)
        return True

    def _within_budget(self, fix: Fix, after: Fixes, gains: Gains) -> tuple[Trial, StepTimes | None] | None:
        pool = self._pool
        if not self._kept and fix in BASELINES:  # that very thing is tried anyway
            self._try_baselines([fix] if fix in self._pending else [])
            plain = asdict(next(each for each in self._attempts if each.fix == fix.name))
            return Trial(**{name: plain[name] for name in Trial.__struct_fields__}), self._plain.get(after)
        pool.stop.deadline = self._began + self._budget
        try:
            return attempt(self._checker, fix, self._report, self._kept, gains)
        except Cancelled:
            if pool.stop.cancelled.is_set():
                raise
            pool.end(after)
            return None
        finally:
            pool.stop.deadline = float("inf")

    def _record(self, result: FixAttempt) -> None:
        result.seconds = self._seconds
        self._attempts.append(result)
        self._on_trial(result)

    def _conclude(self, bundle: str | None) -> Optimization:
        """The timings that chose a fix flatter it, so the winner is picked and measured on new ones."""
        pool = self._pool
        pool.progress("Confirming the best", 0.95)
        self._checker.prepare((), *self._plain, self._kept)
        finalists = [fixes for fixes in dict.fromkeys([*self._plain, self._kept]) if fixes and self._can_run(fixes)]
        with as_task_error():
            times = pool.time(*finalists)
        best = min((fixes for fixes in finalists if times.is_faster(fixes)), key=times.step_ms, default=())
        attempts = [replace(each) for each in self._attempts]
        if best != self._kept:
            if self._kept:
                pool.notes.append(
                    f"On fresh timings, what was kept did not beat {'plain torch.compile' if best else 'the original'}."
                )
            for each in attempts:
                each.kept = each.is_baseline and (each.fix,) == best
                if each.state == "measured" and not each.on_top_of and (each.fix,) in times.ms:
                    times.fill(each, (each.fix,))  # its figures must be those that decided
                    each.total_speedup = each.measured_speedup
        plain = [times.speedup((fix.name,)).value if (fix.name,) in times.ms else None for fix in BASELINES]
        speedup = times.speedup(best)
        result = Optimization(
            device=pool.device.name,
            mode=pool.mode,
            notes=list(pool.notes),
            attempts=attempts,
            fixes=list(best),
            speedup=speedup.value,
            speedup_range=(speedup.low, speedup.high),
            compile_speedup=plain[0],
            compile_graphs_speedup=plain[1],
            step_ms_before=times.step_ms(()),
            step_ms=times.step_ms(best),
            seconds=self._seconds,
            script="",
            bundle=bundle,
        )
        tried = (each for each in self._attempts if each.code and in_order([*each.on_top_of, each.fix]) == best)
        result.code = next((each.code for each in tried), None)
        result.script = "" if pool.is_script else script_for(result, pool.path.name)
        return result

    def _can_run(self, fixes: Fixes) -> bool:
        try:
            self._pool.running(fixes)
        except (ChildError, ChildDied, DoesNotApply) as error:
            self._pool.notes.append(f"{' + '.join(fixes)} could not be run again. {error}")
            self._pool.end(fixes)
            return False
        return True

"""Each fix by itself, against the original."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Unpack

from kernelscope.trials.measurement import attempt, study_original
from kernelscope.trials.pool import TrialOptions
from kernelscope.trials.registry import FIXES
from kernelscope.trials.result import Trial, Trials
from kernelscope.trials.scripts import Script, open_pool


def try_fixes(
    model: Path | str | Script,
    only: Sequence[str] = (),
    *,
    on_trial: Callable[[Trial], None] | None = None,
    **options: Unpack[TrialOptions],
) -> Trials:
    """Tries the fixes named, or all. `on_trial` is called as each ends."""
    if unknown := [name for name in only if name not in FIXES]:
        raise ValueError(f"There is no fix called {unknown[0]!r}. The fixes are {', '.join(FIXES)}.")
    every = [name for name, fix in FIXES.items() if isinstance(model, Script) or not fix.scripts_only]
    fixes, trials = [FIXES[name] for name in dict.fromkeys(only or every)], []
    with open_pool(model, **options) as pool:
        checker, original = study_original(pool)
        for number, fix in enumerate(fixes, 1):
            pool.progress(f"Trying {fix.title}", number / (len(fixes) + 1))
            trial, times = attempt(checker, fix, original.report)
            if times and options.get("bundles"):
                _, trial.bundle, failure = pool.profile((fix.name,), fix.name)
                trial.reason = f"{trial.reason} {failure}".strip()
            pool.keep_only(())
            trials.append(trial)
            if on_trial:
                on_trial(trial)
        profiled_ms = original.report.step.real_ms if original.report and original.report.step else None
        step_ms = next((trial.step_ms_before for trial in trials if trial.step_ms_before), profiled_ms)
        device, bundle = pool.device.name, original.bundle
        return Trials(device=device, mode=pool.mode, notes=pool.notes, trials=trials, step_ms=step_ms, bundle=bundle)

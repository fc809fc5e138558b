"""Trials and an Optimization on the terminal."""

import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Group
from rich.table import Table
from rich.text import Text

from kernelscope.cli.console import figure_table, open_console, plain, print_sections
from kernelscope.trials.registry import EVERY_FIX
from kernelscope.trials.result import STATE_TITLES, Code, FixAttempt, Optimization, Trial, Trials
from kernelscope_analysis.formatting import duration, speedup

_STYLES = {"measured": "", "not_applicable": "dim", "failed": "red", "wrong": "red"}


def print_result(result: Trials | Optimization, written: Path | None = None) -> None:
    """`written` is the file that was asked for, with a model's script or a script's patch."""
    head, code = [plain(f"{result.device} · {result.mode}", "dim")], result.code
    notes = list(result.notes)
    rows: Sequence[Trial]
    if isinstance(result, Trials):
        rows = sorted(
            result.trials, key=lambda trial: (-(trial.measured_speedup or 0), trial.state == "not_applicable")
        )
        head += [plain(f"The original takes {duration(result.step_ms)} per step.")] if result.step_ms else []
        if best := result.best:
            head += [_gain(best.measured_speedup or 1, best.speedup_range or (1, 1), [best.fix], result)]
        notes += ["Each fix was tried by itself. --optimize combines them."] * (len(rows) > 1)
    else:
        rows, head = result.attempts, head + _verdict(result)
        notes.append("Each speedup is over the fixes kept until then.")
        if result.script:
            notes.append(
                f"To reproduce it: python {written}" if written else "--script FILE writes the best as Python."
            )
    changes = _changes(code, written) if code and code.command else None
    print_sections(Group(*head), changes, _table(rows), Group(*(plain(note, "dim") for note in notes)))
    if code and code.command:  # on one line, whatever the width, so that it can be copied
        open_console().print(plain(f"Or, with no edit: {code.command}"), soft_wrap=True)


def _gain(value: float, interval: tuple[float, float], fixes: Sequence[str], result: Trials | Optimization) -> Text:
    titles, (low, high) = " + ".join(EVERY_FIX[name].title for name in fixes), map(speedup, interval)
    same = "loss and weights" if result.mode == "training" else "outputs"
    return plain(f"{speedup(value)} with {titles} (95% interval: {low} to {high}), and the same {same}.", "bold green")


def _changes(code: Code, written: Path | None) -> Group:
    if not code.patch:
        title = "These changes have no place in your own files, since a library makes what they change:"
        return Group(plain(title), *(plain(f"  {line}", "green") for line in code.lines))
    lines = [plain(f"Make these changes{f', which `patch -p1 < {written}` does' if written else ''}:")]
    path = ""
    for line in code.patch.expandtabs(4).splitlines():
        if line.startswith("+++ b/"):
            path = line.removeprefix("+++ b/")
        elif start := re.match(r"@@ -(\d+)", line):
            lines += [plain(""), plain(f"{path}, from line {start[1]}", "bold")]
        elif not line.startswith(("--- a/", "\\")):
            lines.append(plain(line, {"+": "green", "-": "red"}.get(line[:1], "dim")))
    if "from kernelscope" in code.patch:
        lines += [plain(""), plain("These need Kernelscope beside PyTorch. `pip install --no-deps` is enough.", "dim")]
    return Group(*lines)


def _verdict(best: Optimization) -> list[Text]:
    if not best.fixes:
        lines = [plain(f"Nothing beat the original's {duration(best.step_ms)} per step beyond the noise.", "bold")]
    else:
        lines = [
            _gain(best.speedup, best.speedup_range, best.fixes, best),
            plain(f"A step goes from {duration(best.step_ms_before)} to {duration(best.step_ms)}."),
        ]
    baselines = {"Plain torch.compile": best.compile_speedup, "With reduce-overhead": best.compile_graphs_speedup}
    return lines + [plain(f"{label}: {speedup(value)}.") for label, value in baselines.items() if value]


def _table(trials: Sequence[Trial]) -> Table:
    table = figure_table("Fix", "Predicted", "Measured", "95% interval", "Step")
    table.add_column("Result")
    for trial in trials:
        table.add_row(
            trial.label if isinstance(trial, FixAttempt) else trial.title,
            speedup(trial.predicted_speedup) if trial.predicted_speedup else "",
            speedup(trial.measured_speedup) if trial.measured_speedup else "",
            " to ".join(map(speedup, trial.speedup_range or ())),
            duration(trial.step_ms) if trial.step_ms else "",
            plain(f"{_outcome(trial)} {trial.reason}".strip()),
            style="green" if isinstance(trial, FixAttempt) and trial.kept else _STYLES[trial.state],
        )
    return table


def _outcome(trial: Trial) -> str:
    if trial.state != "measured":
        return f"{STATE_TITLES[trial.state]}."
    if isinstance(trial, FixAttempt):
        return "Kept." if trial.kept else "To beat." if trial.is_baseline else "Reverted."
    return f"Outputs match to {trial.error:.0e}." if trial.error else "Outputs match."

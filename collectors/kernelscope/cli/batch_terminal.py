"""The verdicts on folders of candidates, on the terminal."""

from rich.console import Group
from rich.text import Text

from kernelscope.cli.console import figure_table, plain, print_sections
from kernelscope.evaluation.batch.rows import BatchResult, Row
from kernelscope_analysis.formatting import percent, plural, speedup

MAX_REASON_LENGTH = 200
_MEANINGS = {0: "passed", 1: "beat PyTorch", 2: "are over twice as fast"}
_STYLES = {"passed": "green", "failed": "red", "no verdict": "yellow"}


def print_batch(result: BatchResult) -> None:
    table = figure_table("Candidate", "Verdict", "Speedup", "95% interval")
    table.columns[0].no_wrap, table.columns[0].overflow = False, "fold"
    for row in result.rows:
        figures = ["", ""]
        if row.evaluation and row.evaluation.speedup and row.evaluation.speedup_range:
            figures = [speedup(row.evaluation.speedup), " to ".join(map(speedup, row.evaluation.speedup_range))]
        table.add_row(plain(row.candidate), Text(_verdict(row), _STYLES[_verdict(row)]), *figures)
    reasons = [plain(f"{row.candidate}: {reason}", "dim") for row in result.rows if (reason := _reason(row))]
    reasons += [
        plain(f"{path}: It was left out: it cannot be read, or its task cannot be told.", "yellow")
        for path in result.unmatched
    ]

    lines = [
        plain(f"fast_{p} = {percent(share)} of tasks {_MEANINGS[p]}", "bold") for p, share in result.fast_p.items()
    ]
    counted = f"That is over {plural(result.tasks, 'task')}, each with its best candidate."
    if unjudged := result.tasks - len({row.task for row in result.rows if row.evaluation}):
        counted += f" It counts {unjudged} without a candidate or a verdict as unsolved."
    print_sections(table, Group(*reasons) if reasons else None, Group(*lines, plain(counted)))


def outcome_of(row: Row) -> str:
    factor = row.evaluation.speedup if row.evaluation else None
    return f"{_verdict(row)}, {speedup(factor)}" if factor else _verdict(row)


def _verdict(row: Row) -> str:
    return row.evaluation.verdict if row.evaluation else "no verdict"


def _reason(row: Row) -> str:
    reasons = row.evaluation.reasons if row.evaluation else [row.error or ""]
    return " ".join(" ".join(reasons).split())[:MAX_REASON_LENGTH]

"""A Report's memory on the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from kernelscope.cli.console import figure_table, plain, prose
from kernelscope_analysis.formatting import duration, percent, size
from kernelscope_analysis.report.memory import BatchLimit, Memory, MemoryFinding, MemoryShare

CARDS, PLACES = 2, 6


def memory_sections(memory: Memory) -> list[RenderableType]:
    parts: list[RenderableType] = [_shares(f"At the peak of {size(memory.peak_bytes)}", memory.at_peak)]
    if places := memory.by_source or memory.by_module:
        parts.append(_shares("By source line" if memory.by_source else "By module", places[:PLACES]))
    if memory.findings:
        cards = [_card(number, finding) for number, finding in enumerate(memory.findings[:CARDS], 1)]
        rest = [prose(f"  {_saving(each)}: {each.fix}") for each in memory.findings[CARDS:]]
        parts.append(Group(prose("How to need less memory", "bold"), *cards, *rest))
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    if failed := memory.out_of_memory:
        grid.add_row("Failed at", prose(failed.source or "a place with no Python stack"))
    if memory.peak_reserved_bytes:
        usable = f", of {size(memory.usable_bytes)} usable" if memory.usable_bytes else ""
        grid.add_row("Reserved", f"{size(memory.peak_reserved_bytes)} at the most{usable}")
    if len(memory.plan) > 1:
        grid.add_row("Together", prose("; then ".join(f"{each.fix}, {size(each.peak_bytes)}" for each in memory.plan)))
    if memory.largest_batch:
        grid.add_row("Largest batch", prose("\n".join(map(_batch, memory.largest_batch))))
    if memory.snapshots:
        peaks = (f"{each.label}: {size(each.peak_bytes)}{' (ran out)' * each.ran_out}" for each in memory.snapshots)
        grid.add_row("Snapshots", prose("; ".join(peaks)))
    return [*parts, Group(grid, *(prose(note, "dim") for note in memory.notes))]


def _batch(limit: BatchLimit) -> str:
    return f"{limit.gpu}{' (this one)' * limit.is_this_gpu}: {limit.words}"


def _shares(title: str, shares: Sequence[MemoryShare]) -> RenderableType:
    table = figure_table(title, "Size", "Share", max_width=100)
    for each in shares:
        table.add_row(plain(each.label), size(each.bytes), percent(each.share))
    return table


def _saving(finding: MemoryFinding) -> str:
    if finding.cause == "fragmentation":
        return f"Frees {size(finding.saved_bytes)}"
    return f"Saves {size(finding.saved_bytes)} → {size(finding.peak_bytes_after)}"


def _card(number: int, finding: MemoryFinding) -> RenderableType:
    facts = [
        {True: "fits", False: "still too much", None: ""}[finding.fits],
        f"step of {duration(finding.step_ms_after)}" if finding.step_ms_after else "",
        f"{finding.effort} effort",
        "changes the numerics" if finding.changes_numerics else "same numerics",
    ]
    lines = [
        Text.assemble((_saving(finding), "bold green"), (f"  {' · '.join(filter(None, facts))}", "dim")),
        *(prose(f"• {fact}") for fact in finding.evidence),
        Text(),
        prose(f"{finding.fix}. {finding.advice}"),
    ]
    code = Padding(Syntax(finding.code, "python", theme="ansi_dark", word_wrap=True), (1, 0, 0, 2))
    title = prose(f"{number}. {finding.title}", "bold")
    return Panel(Group(*lines, code), title=title, title_align="left", border_style="dim")

"""A Comparison on the terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from kernelscope.cli.console import plain, print_sections
from kernelscope_analysis.comparison import Comparison, KernelChange
from kernelscope_analysis.comparison.wording import memory_holders, memory_summary, signed_duration
from kernelscope_analysis.formatting import duration, plural

MAX_KERNELS = 12
BAR_WIDTH = 40
_COLOURS = {"regression": "red", "improvement": "green", "unchanged": "blue", "incomparable": "yellow"}


def print_comparison(comparison: Comparison) -> None:
    verdict = (f"{comparison.verdict.capitalize()}. ", f"bold {_COLOURS[comparison.verdict]}")
    environment = [
        f"{change.label}: {change.before or 'not recorded'} → {change.after or 'not recorded'}"
        for change in comparison.environment
    ]
    memory = comparison.memory
    parts: list[RenderableType | None] = [
        Group(Text.assemble(verdict, (comparison.headline, "bold")), *map(plain, comparison.reasons)),
        _waterfall(comparison) if any(bar.key != "noise" for bar in comparison.waterfall) else None,
        _kernels(comparison.kernels) if comparison.kernels else None,
        _section("Beyond the kernels", [change.summary for change in comparison.host]),
        _section("Peak memory", [memory_summary(memory), *memory_holders(memory)] if memory else []),
        _section("Environment", environment),
        _section("Suggested fix", [comparison.fix] if comparison.fix else []),
        Group(*(plain(note, "dim") for note in comparison.notes)) if comparison.notes else None,
    ]
    print_sections(*parts)


def _section(title: str, lines: list[str]) -> RenderableType | None:
    return Group(plain(title, "bold"), *map(plain, lines)) if lines else None


def _waterfall(comparison: Comparison) -> RenderableType:
    levels = [0.0]
    for bar in comparison.waterfall:
        levels.append(levels[-1] + bar.ms)
    columns = [round((level - min(levels)) / (max(levels) - min(levels) or 1) * BAR_WIDTH) for level in levels]
    grid = Table.grid(padding=(0, 2))
    grid.add_column(max_width=50, no_wrap=True)
    grid.add_column(justify="right", no_wrap=True)
    grid.add_row(f"Baseline, {plural(comparison.baseline_runs, 'run')}", duration(comparison.baseline_ms or 0))
    for bar, start, end in zip(comparison.waterfall, columns, columns[1:], strict=False):
        colour = "bright_black" if bar.key == "noise" else "red" if bar.ms > 0 else "green"
        drawn = Text(" " * min(start, end) + (("█" if bar.ms > 0 else "▒") * abs(end - start) or "▏"), colour)
        grid.add_row(plain(f"  {bar.label}"), signed_duration(bar.ms), drawn)
    grid.add_row("This run, measured" if comparison.is_measured else "This run", duration(comparison.run_ms or 0))
    return grid


def _kernels(kernels: list[KernelChange]) -> RenderableType:
    more = f"and {len(kernels) - MAX_KERNELS} more; --json lists them" if len(kernels) > MAX_KERNELS else None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption=more, caption_justify="left")
    for heading in ("Work", "Kernel", "Change"):
        table.add_column(heading, overflow="fold")
    table.add_column("GPU time", justify="right", no_wrap=True)
    for kernel in kernels[:MAX_KERNELS]:
        delta = signed_duration(kernel.delta_ns / 1e6)
        table.add_row(plain(kernel.description), plain(kernel.short_name, "dim"), kernel.summary, delta)
    return table

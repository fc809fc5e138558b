"""A Report on the terminal."""

from collections.abc import Callable
from typing import cast

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from kernelscope.cli.console import open_console, print_sections
from kernelscope.cli.console import prose as _text
from kernelscope.cli.memory_terminal import memory_sections
from kernelscope.cli.phases_terminal import module_table, phase_table
from kernelscope.cli.serving_terminal import serving_summary
from kernelscope.cli.text import printable
from kernelscope_analysis import snapshot
from kernelscope_analysis.formatting import duration, figure, percent, plural, size, speedup
from kernelscope_analysis.report import Caller, Finding, Grouping, Hotspot, Plan, Report, Step
from kernelscope_analysis.report.step import BOUND_LABELS

CARDS = 3  # findings that are shown in full
WORTH_A_LINE = 1.01
_BUSY_COLOURS = {"compute": "blue", "communication": "magenta", "copies": "cyan"}
_IDLE_COLOURS = {"idle_launch": "yellow", "idle_sync": "red", "idle_input": "green", "idle_host": "bright_yellow"}


def print_report(report: Report, by: str, top: int) -> None:
    parts: list[RenderableType] = [
        Group(_text(f"{report.device} · {', '.join(report.formats)}", "dim"), _text(report.headline, "bold"))
    ]
    if report.warnings:
        parts.append(Group(*(_text(f"! {warning}", "yellow") for warning in report.warnings)))
    if report.memory and report.leads_with_memory:
        parts += memory_sections(report.memory)
    if report.serving and not report.kind:
        parts.append(serving_summary(report.serving, report.step_kinds))
        parts.append(_text(f"A {report.serving.kind} step" if report.serving.kind else "The whole step", "bold"))
    if report.step:
        parts += [_breakdown(report.step, open_console().width), _figures(report, report.step)]
    if len(report.phases) > 1:
        parts.append(phase_table(report.phases, report.hardware))
    if report.modules:
        parts.append(module_table(report.modules, report.hardware))
    if report.findings:
        parts.append(
            Group(_text("What to fix", "bold"), *(_card(n, f) for n, f in enumerate(report.findings[:CARDS], 1)))
        )
    if report.plan:
        parts.append(_plan(report.plan))
    others = [*report.findings[CARDS:], *(each for each in report.minor_findings if each.speedup >= WORTH_A_LINE)]
    for title, findings in (("Also", others), ("Bolder options", report.options)):
        if findings:
            parts.append(
                Group(_text(title, "bold"), *(_text(f"  {speedup(f.speedup)}  {f.title}: {f.fix}") for f in findings))
            )
    if report.ruled_out:
        lines = (_text(f"  {each.fix}: {each.reason}") for each in report.ruled_out)
        parts.append(Group(_text("Ruled out", "bold"), *lines))
    spots = report.hotspots if by == "kernel" else report.groups.get(cast(Grouping, by), [])
    if top and report.hotspots:
        parts.append(_hotspots(spots, by, top) if spots else _text(f"This input cannot be grouped by {by}.", "yellow"))
    if report.memory and snapshot.FORMAT in report.formats and not report.leads_with_memory:
        parts += memory_sections(report.memory)
    if report.missing:
        parts.append(Group(*(_text(f"Not recorded: {lack.what}. {lack.how}", "dim") for lack in report.missing)))
    print_sections(*parts)


def _breakdown(step: Step, width: int) -> RenderableType:
    bar, legend, drawn, share = Text(), Table.grid(padding=(0, 2)), 0, 0.0
    for justify in ("left", "right", "right"):
        legend.add_column(justify=justify)
    for part in step.breakdown:
        mark = "█" if part.key in _BUSY_COLOURS else "░"
        colour = (_BUSY_COLOURS | _IDLE_COLOURS).get(part.key, "bright_black")
        share += part.share
        bar.append(mark * (round(share * width) - drawn), colour)
        drawn = round(share * width)
        if part.share >= 0.005:
            legend.add_row(Text.assemble((mark, colour), f" {part.label}"), duration(part.ms), percent(part.share))
    return Group(bar, legend)


def _figures(report: Report, step: Step) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    low, high = map(duration, step.real_range_ms)
    spread = "" if low == high else f" ({low} to {high})"
    bound = report.hardware.platform.label(BOUND_LABELS[step.bound])
    grid.add_row("Real step", _text(f"{duration(step.real_ms)}{spread}. {bound}. {step.real_note}"))
    grid.add_row(
        "Profiled step",
        _text(f"{duration(step.profiled_ms)}. {step.note}"),
    )
    if launch := report.launch:
        grid.add_row(
            "Launches",
            f"{plural(launch.kernels_per_step, 'kernel')} per step, "
            f"of {duration(launch.average_kernel_ns / 1e6)} on average.",
        )
    if report.ranks:
        caveats = report.ranks.caveats if len(report.ranks.ranks) > 1 else []  # the summary of one rank holds its own
        grid.add_row(
            "Ranks", " ".join([report.ranks.summary, *caveats, f"The rest is of rank {report.ranks.analysed_rank}."])
        )
    if report.memory and not report.leads_with_memory:
        grid.add_row("Memory", _text(report.memory.summary or f"{size(report.memory.peak_bytes)} at the peak."))
    if report.modelled_share:
        mfu = f"MFU {percent(step.mfu)} ({figure(step.tflops)} TFLOP/s). " if step.mfu and step.tflops else ""
        grid.add_row(
            "Roofline",
            _text(f"{mfu}{percent(report.modelled_share)} of kernel time is modelled. {report.hardware.note}"),
        )
    return grid


def _plan(plan: Plan) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for justify in ("right", "right", "left"):
        grid.add_column(justify=justify)
    for number, fix in enumerate(plan.fixes, 1):
        notes = f", for {fix.scope}" * bool(fix.scope) + " (changes the numerics)" * fix.changes_numerics
        grid.add_row(f"  {duration(fix.step_ms)}", speedup(fix.speedup), _text(f"{number}. {fix.fix}{notes}"))
    title = Text.assemble(("Plan", "bold"), ("  the step after each fix and those before it", "dim"))
    after = [Text.assemble(("  After the plan", "bold"), "  ", _text(plan.next_limit))] if plan.next_limit else []
    return Group(title, grid, *after)


def _card(number: int, finding: Finding) -> RenderableType:
    low, high = map(speedup, finding.speedup_range)
    after = f" → {duration(finding.step_ms_after)}" if finding.step_ms_after else ""
    after += f", and the whole run {speedup(finding.run_speedup)}" if finding.run_speedup else ""
    numerics = "changes the numerics" if finding.changes_numerics else "same numerics"
    lines = [
        Text.assemble(
            (f"{speedup(finding.speedup)} faster{after}", "bold green"),
            (f"  ({low} to {high}) · {finding.effort} effort · {numerics}", "dim"),
        ),
        *([_text(f"• Covers only {finding.scope}.")] if finding.scope else []),
        *(_text(f"• {fact}") for fact in finding.evidence),
        *(_text(f"• Where: {_place(place)}") for place in finding.where[:2]),
        Text(),
        _text(finding.advice),
    ]
    code = Padding(Syntax(printable(finding.code), "python", theme="ansi_dark", word_wrap=True), (1, 0, 0, 2))
    title = _text(f"{number}. {finding.title}", "bold")
    return Panel(Group(*lines, code), title=title, title_align="left", border_style="dim")


def _place(caller: Caller) -> str:
    backward = f"backward of {caller.forward_operator}" if caller.forward_operator else None
    operator = " ".join(filter(None, (caller.operator, caller.shapes, "(inferred)" * caller.is_inferred)))
    return ", ".join(filter(None, (operator, backward, caller.module or caller.annotation, caller.source)))


def _hotspots(spots: list[Hotspot], by: str, top: int) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, expand=True, pad_edge=False, show_edge=False)
    table.add_column(f"Hotspots by {by}", ratio=3, no_wrap=True)
    per_step = spots[0].ms_per_step is not None
    has_roofs = per_step or any(spot.roof for spot in spots)
    if has_operators := any(spot.operator for spot in spots):
        table.add_column("Operator" if by != "operator" else "Shapes", ratio=2, no_wrap=True, style="dim")
    for title in (
        "Calls",
        "Per step" if per_step else "Time",
        "Share",
        *["Of roofline"] * has_roofs,
        *(("Max speedup", "At roofline") if per_step else ()),
    ):
        table.add_column(title, justify="right", no_wrap=True)
    if has_counters := any(spot.counters for spot in spots[:top]):
        table.add_column("Counters say", ratio=2, no_wrap=True)
    for spot in spots[:top]:
        time = spot.ms_per_step if per_step else spot.total_ns and spot.total_ns / 1e6
        cells = [
            f"{(spot.calls_per_step if per_step else spot.calls) or 0:,.0f}",
            _or_dash(duration, time),
            _or_dash(percent, spot.share),
        ]
        if has_roofs:
            cells.append(_or_dash(percent, spot.roof.of_roof if spot.roof else None))
        if per_step:
            cells += [_or_dash(speedup, gain) for gain in (spot.gain_if_free, spot.gain_at_roof)]
        operator = " ".join(
            filter(None, ("" if by == "operator" else (spot.operator or "").removeprefix("aten::"), spot.shapes))
        )
        operator = "~" * spot.is_inferred + operator
        table.add_row(
            _text(spot.short_name),
            *([_text(operator)] if has_operators else []),
            *cells,
            *([_text(_verdict(spot))] if has_counters else []),
        )
    notes = [f"{len(spots) - top} more: use --top or --json."] if len(spots) > top else []
    if per_step:
        notes.append("Max speedup, At roofline: the step's speedup if this took no time, or ran at its roofline.")
    if has_operators and any(spot.is_inferred for spot in spots[:top]):
        notes.append("~: inferred, for a kernel that a graph replays.")
    return Group(table, _text(" ".join(notes), "dim"))


def _verdict(spot: Hotspot) -> str:
    if not (counters := spot.counters):
        return ""
    return counters.causes[0].title if counters.causes else counters.bottleneck.label if counters.bottleneck else ""


def _or_dash(style: Callable[[float], str], value: float | None) -> str:
    return "–" if value is None else style(value)

"""A step's phases and modules on the terminal."""

from rich.table import Table
from rich.text import Text

from kernelscope.cli.console import figure_table
from kernelscope.cli.text import printable
from kernelscope_analysis.formatting import duration, percent
from kernelscope_analysis.report import Hardware, Module, Phase

NAME_WIDTH = 64
MIN_MODULE_SHARE = 0.02  # the JSON and the page have the smaller ones


def phase_table(phases: list[Phase], hardware: Hardware) -> Table:
    table = figure_table(
        "Phase", hardware.platform.label("GPU time"), "Share", "Host time", "Launches", max_width=NAME_WIDTH
    )
    for phase in phases:
        name = Text.assemble(printable(phase.label), (" (your range)" * phase.is_range, "dim"))
        table.add_row(name, duration(phase.ms), percent(phase.share), duration(phase.host_ms), f"{phase.launches:,.0f}")
    return table


def module_table(modules: list[Module], hardware: Hardware) -> Table:
    table = figure_table("Module", hardware.platform.label("GPU time"), "Share", "Backward", max_width=NAME_WIDTH)
    for module in (module for module in modules if module.share >= MIN_MODULE_SHARE):
        count = f" ×{module.instances:,}" * (module.instances > 1) + " (inferred)" * module.is_inferred
        name = Text.assemble("  " * module.depth, printable(module.name), (count, "dim"))
        backward = duration(module.backward_ms) if module.backward_ms else "–"
        table.add_row(name, duration(module.ms), percent(module.share), backward)
    return table

"""`kernelscope run`: an unedited script, with fixes."""

import os

import click

from kernelscope.cli.errors import require_program
from kernelscope.trials.registry import EVERY_FIX, in_order


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--fix", "fixes", type=click.Choice(list(EVERY_FIX)), multiple=True, required=True, help="May repeat.")
@click.option("--min-workers", type=click.IntRange(0), default=0, help="The fewest that loader_workers gives a loader.")
def command(program: tuple[str, ...], fixes: tuple[str, ...], min_workers: int) -> None:
    """Run a PyTorch script with the fixes that `kernelscope try` found, and no edit.

    This is the real run: it has no sandbox, and it writes and logs as usual.
    """
    from kernelscope.harness.injection import injected

    require_program(program[0])
    function, path = "kernelscope.trials.child.script_fixes:start", os.environ.get("PYTHONPATH", "")
    words = injected(program, function, {"names": in_order(fixes), "min_workers": min_workers}, path)
    os.execvp(words[0], words)

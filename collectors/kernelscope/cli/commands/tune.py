"""`kernelscope tune`: the best values of the parameters that a kernel declares."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelscope.cli.errors import BadInput, as_bad_input, interrupted_by_sigterm
from kernelscope.cli.text import log, printable

if TYPE_CHECKING:
    from kernelscope.tuning.result import Tuning

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SECONDS = click.IntRange(min=1)


@click.command("tune")
@click.argument("task", type=FILE)
@click.argument("submission", type=FILE)
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="By default, a GPU if there is one.")
@click.option("--budget", type=SECONDS, default=300, show_default=True, help="The seconds to search for.")
@click.option("--timeout", type=SECONDS, default=60, show_default=True, help="The seconds that one call may take.")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write the file with the best values here."
)
@click.option("--sandbox/--no-sandbox", default=True, help="Run both files in bubblewrap, where it works.")
@click.option("--verbose", is_flag=True, help="Show what the two files print, on stderr.")
@click.option("--json", "as_json", is_flag=True, help="Print every candidate and both evaluations as JSON.")
@interrupted_by_sigterm()
def command(task: Path, submission: Path, output: Path | None, verbose: bool, as_json: bool, **options: Any) -> None:
    """Search the parameters that a kernel declares, as in TUNE = {"BLOCK": [16, 32, 64]}.

    Each candidate is checked and timed, and the winner is evaluated in full. Exits with 1 where none passes.
    """
    import msgspec

    from kernelscope.harness.task import TaskError
    from kernelscope.tuning.parameters import ParameterError
    from kernelscope.tuning.run import tune

    if output and not output.parent.is_dir():
        raise BadInput(f"There is no folder {output.parent} for --output.")
    with (
        as_bad_input(TaskError, prefix="The task cannot be run. "),
        as_bad_input(ParameterError, prefix=f"{submission.name} cannot be tuned. "),
    ):
        tuning, code = tune(
            task, submission, tell=lambda line: log(f"{line}\n"), log=log if verbose else None, **options
        )
    sys.stdout.buffer.write((msgspec.json.encode(tuning) if as_json else printable(_report(tuning)).encode()) + b"\n")
    if tuning.evaluation.verdict != "passed":
        sys.exit(1)
    try:
        if output:
            output.write_bytes(code.encode())
    except OSError as error:
        raise BadInput(f"{output} cannot be written: {error.strerror}.") from error


def _report(tuning: "Tuning") -> str:
    from kernelscope.tuning.result import best_by_value, headline
    from kernelscope.tuning.search import grid_size
    from kernelscope_analysis.formatting import speedup

    failed = sum(not point.speedup for point in tuning.points)
    lines = [headline(tuning), *tuning.evaluation.reasons, *tuning.notes, ""]
    lines += [f"Tried {len(tuning.points)} of {grid_size(tuning.parameters):,} candidates, and {failed} failed."]
    lines += ["The best speedup over PyTorch at each value:"]
    for parameter in tuning.parameters:
        best = best_by_value(tuning.points, parameter)
        cells = (f"{value!r}: {speedup(one.speedup) if one.speedup else 'failed'}" for (value,), one in best.items())
        lines += [f"  {parameter.name}   {'   '.join(cells)}"]
    return "\n".join(lines)

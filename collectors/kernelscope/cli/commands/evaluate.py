"""`kernelscope evaluate`: whether a kernel is right, and how much faster it is."""

import sys
from pathlib import Path
from typing import Any

import click

from kernelscope.cli.errors import as_bad_input, interrupted_by_sigterm
from kernelscope.cli.text import log, printable

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
RESULTS = Path("kernelscope-results.jsonl")


@click.command("evaluate")
@click.argument("task", type=click.Path(exists=True, path_type=Path))
@click.argument("submission", type=click.Path(exists=True, path_type=Path))
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="By default, a GPU if there is one.")
@click.option(
    "--compile/--no-compile",
    "compile_baseline",
    default=None,
    help="Also time torch.compile. By default, only on a GPU.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    help="The seconds that one step of the submission may take; ten times that while a compiler runs.",
)
@click.option("--sandbox/--no-sandbox", default=True, help="Run both files in bubblewrap, where it works.")
@click.option(
    "--results",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"With folders, the file that keeps each verdict, and from which a run resumes. By default, {RESULTS}.",
)
@click.option("--verbose", is_flag=True, help="Show what the two files print, on stderr.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole evaluation as JSON.")
@interrupted_by_sigterm()
def command(task: Path, submission: Path, results: Path | None, verbose: bool, as_json: bool, **options: Any) -> None:
    """Check a kernel against its task, and time it. Both files follow KernelBench's convention.

    Either may be a folder. Each candidate is then judged against the task that its name or its folder's name begins
    with, on every GPU, and the command ends with fast_p.
    """
    options["log"] = log if verbose else None
    if results or task.is_dir() or submission.is_dir():
        sys.exit(_judge_folders(task, submission, results or RESULTS, as_json, options))
    sys.exit(_judge_pair(task, submission, as_json, options))


def _judge_pair(task: Path, submission: Path, as_json: bool, options: dict[str, Any]) -> int:
    from kernelscope.cli.progress import progress_bar
    from kernelscope.evaluation import evaluate
    from kernelscope.harness.task import TaskError

    with as_bad_input(TaskError, prefix="The task cannot be run. "), progress_bar() as progress:
        evaluation = evaluate(task, submission, progress=progress, **options)
    if as_json:
        sys.stdout.buffer.write(evaluation.to_json() + b"\n")
    else:
        from kernelscope.cli.evaluation_terminal import print_evaluation

        print_evaluation(evaluation)
    return 0 if evaluation.verdict == "passed" else 1


def _judge_folders(tasks: Path, candidates: Path, results: Path, as_json: bool, options: dict[str, Any]) -> int:
    import msgspec

    from kernelscope.cli.batch_terminal import outcome_of, print_batch
    from kernelscope.evaluation.batch.pairs import find_pairs
    from kernelscope.evaluation.batch.rows import Row
    from kernelscope.evaluation.batch.run import Batch, BatchOptions
    from kernelscope_analysis import InputError

    def tell(row: Row, done: int) -> None:
        click.echo(printable(f"[{done}/{len(pairing.pairs)}] {row.candidate}: {outcome_of(row)}"), err=True)

    with as_bad_input(InputError, OSError):
        pairing = find_pairs(tasks, candidates)
        batch = Batch(pairing, results, BatchOptions(**options), tell)
        left = len(pairing.pairs) - len(batch.rows)
        click.echo(
            printable(f"Judging {left} of {len(pairing.pairs)} candidates. {results} keeps each verdict."), err=True
        )
        result = batch.run()
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        print_batch(result)
    return max(2 if not row.evaluation else int(row.evaluation.verdict == "failed") for row in result.rows)

"""`kernelscope try`: applies fixes to a script or a model, and measures them."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from kernelscope.cli.errors import BadInput, as_bad_input, make_folder, require_program
from kernelscope.cli.text import log
from kernelscope.trials.registry import FIXES

SECONDS = click.FloatRange(0, 1e6, min_open=True)


@click.command("try")
@click.argument("words", nargs=-1, required=True, metavar="(-- COMMAND... | MODEL.py)")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="By default, a GPU if there is one.")
@click.option(
    "--mode",
    type=click.Choice(["inference", "training"]),
    help="By default, what a script does, and a model's inference.",
)
@click.option(
    "--only", type=click.Choice(list(FIXES)), multiple=True, help="A fix to try; may repeat. By default, all."
)
@click.option("--optimize", "is_search", is_flag=True, help="Combine fixes, and keep those that gain.")
@click.option("--budget", type=SECONDS, metavar="SECONDS", help="For --optimize. By default, 300.")
@click.option("--allow-numerics", is_flag=True, help="Let --optimize use TF32 and BF16.")
@click.option(
    "--script",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where --optimize writes the Python file that reproduces a model's best.",
)
@click.option(
    "--patch", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Where to write a script's changes."
)
@click.option(
    "--bundles", type=click.Path(file_okay=False, writable=True, path_type=Path), help="A folder for the profiles."
)
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="SECONDS",
    default=300,
    show_default=True,
    help="For one stage of a trial; ten times that while a compiler runs.",
)
@click.option(
    "--sandbox/--no-sandbox", default=True, help="Run a model in bubblewrap, where it works. A script always needs it."
)
@click.option("--verbose", is_flag=True, help="Show what the script or the model prints, on stderr.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
def command(
    words: tuple[str, ...],
    only: tuple[str, ...],
    is_search: bool,
    budget: float | None,
    allow_numerics: bool,
    script: Path | None,
    patch: Path | None,
    verbose: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Apply fixes to a PyTorch script as it is, check them and time them.

    The script runs in a sandbox, without a network, and changes none of your files. In place of a command, you can
    give a model's file in KernelBench's convention for a task.
    """
    from kernelscope import trials
    from kernelscope.cli.progress import progress_bar
    from kernelscope.cli.trials_terminal import print_result
    from kernelscope.harness.task import TaskError
    from kernelscope.trials.optimization import BUDGET_SECONDS
    from kernelscope.trials.result import Optimization, Trials
    from kernelscope.trials.task_script import script_for

    model = _model_in(words)
    if not model:
        require_program(words[0])
    if (script and not model) or (patch and model):
        raise BadInput("--script is for a model's file, and --patch for a command.")
    if patch and patch.suffix == ".py":
        raise BadInput("--patch writes a diff, which must not replace a script. Name it like fixes.patch.")
    if is_search and only:
        raise BadInput("--optimize chooses its own fixes, so it does not go with --only.")
    if not is_search and (budget or allow_numerics or script):
        raise BadInput("--budget, --allow-numerics and --script need --optimize.")
    if script and model and script.exists() and script.samefile(model):
        raise BadInput("--script would overwrite the model.")
    if any(seconds != seconds for seconds in (budget, options["timeout"])):
        raise BadInput("--budget and --timeout must be numbers.")
    for folder in filter(None, (script and script.parent, patch and patch.parent, options["bundles"])):
        make_folder(folder)  # now, and not after minutes of measuring
        if not os.access(folder, os.W_OK):
            raise BadInput(f"{folder} cannot be written to.")
    options["log"] = log if verbose else None

    if not options["mode"]:
        del options["mode"]

    result: Optimization | Trials
    subject, prefix = (
        model or trials.Script(words),
        "The model cannot be run. " if model else "The script cannot be tried. ",
    )
    with as_bad_input(TaskError, prefix=prefix), progress_bar() as options["progress"]:
        if is_search:
            result = trials.optimize(subject, budget=budget or BUDGET_SECONDS, allow_numerics=allow_numerics, **options)
        else:
            result = trials.try_fixes(subject, only, **options)
    if patch and result.code and result.code.patch:
        patch.write_bytes(result.code.patch.encode())
    if script and model and isinstance(result, Optimization):
        result.script = script_for(result, os.path.relpath(model.resolve(), script.resolve().parent))
        script.write_text(result.script, encoding="utf-8")
    if as_json:
        sys.stdout.buffer.write(result.to_json() + b"\n")
    else:
        print_result(result, script or patch)
    if only and isinstance(result, Trials) and any(trial.state in ("failed", "wrong") for trial in result.trials):
        sys.exit(1)


def _model_in(words: tuple[str, ...]) -> Path | None:
    """Returns the model's file, or None if the words are a command."""
    path = Path(words[0])
    if len(words) > 1 or (not path.is_file() and path.suffix != ".py"):
        return None
    try:
        is_task = b"get_inputs" in path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    if not (is_task or os.access(path, os.X_OK)):
        raise BadInput(f"{path} defines no `get_inputs`. If it is a script, run: kernelscope try -- python {path}")
    return path if is_task else None

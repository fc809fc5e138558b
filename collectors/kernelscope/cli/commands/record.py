"""`kernelscope record`: any program's timeline and counters, with no profiler's flags to know."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from kernelscope.cli.commands.analyze import command as analyze
from kernelscope.cli.errors import BadInput, make_folder, require_program
from kernelscope.cli.progress import progress_bar
from kernelscope.cli.server_options import connected, label_options, project_option, server_option, with_revision
from kernelscope.cli.text import printable


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("-o", "--output", type=click.Path(path_type=Path), default=".", help="A .zip file, or a folder for one.")
@click.option(
    "--timeline",
    type=click.Choice(["auto", "program", "profiler"]),
    default="auto",
    help="From the program's own `kernelscope.profile`, or from the vendor's profiler. By default, a PyTorch "
    "program that does not call `profile` gets a recorder injected.",
)
@click.option("--let-run", is_flag=True, help="Let a PyTorch program run to its end, after its steps are recorded.")
@click.option("--memory", is_flag=True, help="Add a PyTorch program's memory snapshot, and one if it runs out.")
@click.option(
    "--wait",
    type=click.IntRange(1),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long a PyTorch program may work without a step, before a window of time is recorded instead.",
)
@click.option(
    "--counters",
    "top",
    type=click.IntRange(0, 100),
    default=5,
    show_default=True,
    metavar="N",
    help="How many of the top hotspots get counters. With 0, none do.",
)
@click.option(
    "--clock-control",
    type=click.Choice(["none", "base"]),
    default="none",
    show_default=True,
    help="With `base`, Nsight Compute locks the GPU's clocks while it measures.",
)
@server_option
@project_option(required=False)
@label_options
@click.option("--verbose", is_flag=True, help="Also show the profilers' own output.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
def command(
    program: tuple[str, ...],
    output: Path,
    timeline: str,
    let_run: bool,
    memory: bool,
    wait: int,
    top: int,
    clock_control: str,
    server: str | None,
    project: str | None,
    verbose: bool,
    as_json: bool,
    **labels: Any,
) -> None:
    """Record a program as it is, save one bundle, and print its report.

    The program runs once for the timeline and again for counters. A PyTorch program is stopped after a few steady
    steps; any other runs to its end, so keep it short. With --project, the bundle is also uploaded.
    """
    from kernelscope.collection.profilers import whole_run

    require_program(program[0])
    path = _writable(output)
    if project:  # a wrong token should not wait for the end of a long run
        with connected(server) as client:
            client.project(project)
    request = whole_run.RecordRequest(
        command=program,
        output=path,
        timeline=timeline,
        top=top,
        clock_control=clock_control,
        let_run=let_run,
        memory=memory,
        wait=wait,
        verbose=verbose,
    )
    try:
        with progress_bar() as progress:
            status = whole_run.record(request, _tell, progress)
    except whole_run.NothingRecorded as error:
        raise BadInput(error) from error
    except OSError as error:
        raise BadInput(f"The recording cannot be saved: {error.strerror}.") from error
    _tell(f"Saved {path}")
    click.get_current_context().invoke(analyze, paths=(path,), as_json=as_json)
    if project:
        _upload(path, server, project, labels)
    sys.exit(1 if status else 0)


def _writable(output: Path) -> Path:
    from kernelscope.collection import bundles

    path = output if output.suffix == ".zip" else bundles.unused(output, bundles.dated_name())
    make_folder(path.parent)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"{path} cannot be written. Name another place with --output.")
    return path


def _upload(path: Path, server: str | None, project: str, labels: dict[str, Any]) -> None:
    try:
        with connected(server) as client, progress_bar() as progress:
            _tell(f"Uploaded {client.upload([path], project, progress=progress, **with_revision(labels))['url']}")
    except BadInput as error:
        again = shlex.join(["kernelscope", "upload", str(path), "--project", project])
        raise BadInput(f"{error.message} The bundle is kept. To send it: {again}") from error


def _tell(text: str) -> None:
    click.echo(printable(text), err=True)

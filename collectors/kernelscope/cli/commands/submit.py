"""`kernelscope submit`: code goes to a worker, and its verdict and report come back."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelscope.cli.errors import BadInput
from kernelscope.cli.progress import progress_bar
from kernelscope.cli.server_options import connected, project_option, server_option, with_revision
from kernelscope.cli.text import printable
from kernelscope.examples import EXAMPLES

if TYPE_CHECKING:
    from kernelscope.client import Client


@click.command("submit")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--example", type=click.Choice(list(EXAMPLES)), help="Submit this, in place of files.")
@server_option
@project_option()
@click.option("--device", help="gpu, cpu or a GPU model. By default gpu, unless the team's workers have none.")
@click.option("--environment", help="A Python environment that a worker's operator has named.")
@click.option("--mode", type=click.Choice(["inference", "training"]), help="What to profile of a model.")
@click.option(
    "--action",
    type=click.Choice(["profile", "optimize", "sweep", "tune"]),
    help="By default profile. A script or a model may be optimized, a model swept, and a kernel tuned.",
)
@click.option("--budget", type=click.IntRange(min=1), metavar="SECONDS", help="To optimize or tune. By default 300.")
@click.option("--allow-numerics", is_flag=True, help="Optimizing may lower the precision.")
@click.option("--batch-sizes", help="To sweep, such as 1,8,64. By default, powers of two.")
@click.option("--kind", type=click.Choice(["script", "model", "kernel", "program"]), help="By default, from the code.")
@click.option("--entry", metavar="FILE", help="The script, or the file with Model, ModelNew or main, among several.")
@click.option("--reference", metavar="FILE", help="A kernel's task file, likewise.")
@click.option("--arguments", help="A script's or a program's, as one quoted string.")
@click.option("--compiler-flags", help="For nvcc or hipcc, likewise.")
@click.option("--name", help="By default, from its entry file.")
@click.option("--benchmark", help="Its run is judged against earlier runs of this benchmark.")
@click.option("--branch", help="By default, from the CI service or from git.")
@click.option("--commit", help="By default, from the CI service or from git.")
@click.option("--wait/--no-wait", default=True, help="Follow the log to the end, or return once it is queued.")
@click.option("--timeout", type=float, default=3600, show_default=True, metavar="SECONDS", help="How long to wait.")
@click.option("--json", "as_json", is_flag=True, help="Print the submission and its run as JSON.")
def command(
    paths: tuple[Path, ...],
    example: str | None,
    server: str | None,
    project: str,
    wait: bool,
    timeout: float,
    as_json: bool,
    **fields: Any,
) -> None:
    """Run a script, a model, a kernel with its task, or a CUDA or HIP program on a worker, and profile it.

    PATHS are its files, folders and archives. Exits with 1 where it fails or is cancelled.
    """
    from kernelscope.client.submissions import submit

    if bool(paths) == bool(example):
        raise BadInput("Give either the files to submit, or --example.")
    if not timeout >= 0:
        raise BadInput("--timeout must be zero or more seconds.")
    if example:
        fields["name"] = fields["name"] or EXAMPLES[example].title
        fields["action"] = fields["action"] or EXAMPLES[example].action
        fields["device"] = fields["device"] or ("gpu" if EXAMPLES[example].needs_gpu else None)
    with connected(server) as client:
        with progress_bar() as progress:
            files = EXAMPLES[example].paths if example else paths
            submission = submit(client, files, project, with_revision(fields), progress)
        submission, run = _follow(client, submission, timeout) if wait else (submission, None)
    output = json.dumps({"submission": submission, "run": run}) if as_json else _verdict(submission, run)
    sys.stdout.buffer.write(printable(output + "\n").encode())
    if submission["state"] in ("failed", "cancelled") or (run and run["analysis"]["state"] == "failed"):
        sys.exit(1)


def _follow(client: "Client", submission: dict[str, Any], timeout_s: float) -> tuple[dict[str, Any], Any]:
    from kernelscope.client.submissions import follow

    def show(text: str) -> None:
        click.echo("\t".join(map(printable, text.split("\t"))), err=True, nl=False)

    show(f"Submitted {submission['url']}\nCtrl-C stops following it. To cancel it, open that page.\n")
    submission = follow(client, submission["id"], timeout_s, show)
    return submission, submission["run_id"] and client.wait(submission["run_id"], timeout_s=timeout_s)


def _verdict(submission: dict[str, Any], run: dict[str, Any] | None) -> str:
    from kernelscope_analysis.formatting import speedup

    lines, evaluation = [], submission["evaluation"] or {}
    if evaluation.get("speedup"):
        interval = " to ".join(map(speedup, evaluation["speedup_range"] or ()))
        lines += [f"Passed, at {speedup(evaluation['speedup'])} the speed of PyTorch ({interval}, at 95%)."]
    if submission["action"] == "tune" and (result := submission["result"]):
        lines += ["The best values: " + ", ".join(f"{name}={value!r}" for name, value in result["values"].items())]
    if submission["action"] == "optimize" and (result := submission["result"]):
        fixes = ", ".join(result["fixes"])
        lines += [f"{speedup(result['speedup'])} faster with {fixes}." if fixes else "No fix beat the original."]
        lines += [result["code"]["patch"].rstrip()] if (result.get("code") or {}).get("patch") else []
    if submission["state"] in ("failed", "cancelled"):
        lines += [f"{submission['state'].capitalize()}. {submission['error']}".strip()]
    if run:
        lines += [run["summary"]["headline"] if run["summary"] else f"Its analysis failed. {run['analysis']['error']}"]
    return "\n".join([*lines, (run if run and not submission["result"] else submission)["url"]])

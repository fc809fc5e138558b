"""`kernelscope optimize`: a proposer writes kernels for a task, until one is as fast as it will get."""

import os
import sys
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernelscope.cli.errors import BadInput, as_bad_input, interrupted_by_sigterm
from kernelscope.cli.server_options import connected, project_option, server_option
from kernelscope.cli.text import printable

if TYPE_CHECKING:
    from kernelscope.agents.loop.proposers import Proposer
    from kernelscope.agents.loop.result import KernelCandidate, LoopResult

COUNT = click.IntRange(min=1)
STOPS = {
    "roof": "a candidate reached the GPU's roofline",
    "budget": "the budget was spent",
    "plateau": "the last attempts gained nothing",
    "exhausted": "the proposer had no more to offer",
    "error": "of an error",
}


@click.command("optimize")
@click.argument("task", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--proposer",
    required=True,
    metavar="COMMAND|URL",
    help="A command that reads a prompt and prints a file, or an OpenAI-compatible endpoint, such as "
    "http://localhost:8080/v1. An endpoint's key comes from KERNELSCOPE_PROPOSER_KEY.",
)
@click.option("--model", help="The endpoint's model.")
@click.option("--max-tokens", type=COUNT, help="The longest answer of the endpoint. By default, its own limit.")
@click.option("--attempts", type=COUNT, default=20, show_default=True, help="The most candidates.")
@click.option("--budget", type=float, default=1800, show_default=True, metavar="SECONDS", help="For the search.")
@click.option("--patience", type=COUNT, default=5, show_default=True, help="Attempts in a row without a gain.")
@click.option("--device", help="cpu or cuda; on a server, also a GPU model. By default, a GPU if there is one.")
@click.option("--sandbox/--no-sandbox", default=True, help="Without it, candidates can do all that you can.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A new folder for the candidates.")
@server_option
@project_option(required=False)
@click.option("--json", "as_json", is_flag=True, help="Print every attempt as JSON.")
@interrupted_by_sigterm()
def command(
    task: Path,
    proposer: str,
    model: str | None,
    max_tokens: int | None,
    attempts: int,
    budget: float,
    patience: int,
    device: str | None,
    sandbox: bool,
    out: Path | None,
    server: str | None,
    project: str | None,
    as_json: bool,
) -> None:
    """Ask a proposer for kernels for a task, judge each, and keep the fastest.

    With a server and a project, its workers judge them, and they land on the task's leaderboard. Exits with 1 where
    none is confirmed to be faster than PyTorch.
    """
    from kernelscope.agents.judges import Judge, LocalJudge, ServerJudge
    from kernelscope.agents.loop import Budget, KernelSearch, ProposerError
    from kernelscope.harness.task import TaskError
    from kernelscope_analysis import InputError

    on_server = bool(server and project)
    if not on_server and any(_was_typed(name) and value for name, value in (("server", server), ("project", project))):
        raise BadInput("To use a server's workers, give both --server and --project.")
    if not on_server and device not in (None, "cpu", "cuda"):
        raise BadInput("Without a server, --device is cpu or cuda.")
    if not 0 < budget < 1e9:
        raise BadInput("--budget must be a positive number of seconds.")
    with (
        as_bad_input(InputError, ProposerError, OSError),
        as_bad_input(TaskError, prefix="The task cannot be run. "),
        ExitStack() as stack,
    ):
        folder, source = _new_folder(out, task), _proposer(proposer, model, max_tokens)
        judge: Judge = (
            ServerJudge(stack.enter_context(connected(server)), project or "", device)
            if on_server
            else stack.enter_context(closing(LocalJudge(device, sandbox)))
        )
        outcome = KernelSearch(task, source, judge, folder, device).run(Budget(attempts, budget, patience), _tell)
    if outcome.error and not outcome.candidates:
        raise BadInput(outcome.error)
    if outcome.error:
        click.echo(printable(outcome.error), err=True)
    sys.stdout.buffer.write(outcome.to_json() + b"\n" if as_json else printable(_summary(outcome)).encode())
    sys.exit(0 if outcome.winner else 1)


def _was_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) == click.core.ParameterSource.COMMANDLINE


def _proposer(text: str, model: str | None, max_tokens: int | None) -> "Proposer":
    from kernelscope.agents.loop import CommandProposer, EndpointProposer

    if not text.lower().startswith(("http://", "https://")):
        if model or max_tokens:
            raise BadInput("--model and --max-tokens are for an endpoint. Give a command its own options, in quotes.")
        return CommandProposer(text)
    if not model:
        raise BadInput("An endpoint needs --model.")
    # Taken out, since a candidate without a sandbox inherits the environment.
    return EndpointProposer(text, model, os.environ.pop("KERNELSCOPE_PROPOSER_KEY", "").strip(), max_tokens)


def _new_folder(out: Path | None, task: Path) -> Path:
    if out and out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} is not empty. Give --out a new folder.")
    folder = out or next(path for number in count(1) if not (path := Path(f"{task.stem}_search_{number}")).exists())
    if not os.access(nearest := next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK | os.X_OK):
        raise BadInput(f"{nearest} cannot be written to. Give --out another folder.")
    return folder


def _tell(candidate: "KernelCandidate", is_fresh: bool) -> None:
    verdict = candidate.brief.summary if candidate.speedup else f"It failed. {candidate.brief.bottleneck}"
    click.echo(printable(f"Attempt {candidate.attempt}{', afresh' if is_fresh else ''}: {verdict}"), err=True)


def _summary(outcome: "LoopResult") -> str:
    from kernelscope.agents.loop.search import WINNER
    from kernelscope_analysis.formatting import plural

    passed = sum(bool(each.speedup) for each in outcome.candidates)
    lines = [
        f"Stopped because {STOPS[outcome.stopped]}. Of {plural(len(outcome.candidates), 'attempt')}, {passed} passed."
    ]
    if winner := outcome.winner:
        lines += [f"Attempt {winner.attempt} wins. {winner.brief.summary}", str(Path(outcome.folder) / WINNER)]
        lines += [winner.url] if winner.url else []
    elif outcome.candidates:
        lines.append(f"None was confirmed to be faster than PyTorch. They are in {outcome.folder}.")
    return "\n".join(lines) + "\n"

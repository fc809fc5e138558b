"""`kernelscope analyze`: the report, with no server."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from kernelscope.cli.errors import BadInput, as_bad_input

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("analyze")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--step-ms", type=float, help="The step time without the profiler, where you know it.")
@click.option("--step-range", metavar="NAME", help="The range that marks a step: an NVTX range or a record_function.")
@click.option("--peak-tflops", type=float, help="The dense 16-bit matrix peak of a GPU that is not in the table.")
@click.option("--bandwidth-gb-s", type=float, help="The memory bandwidth of such a GPU.")
@click.option(
    "--by", type=click.Choice(["kernel", "operator", "kind", "module"]), default="kernel", help="How to group hotspots."
)
@click.option("--kind", type=click.Choice(["prefill", "mixed", "decode"]), help="Report on this kind of serving step.")
@click.option("--top", type=click.IntRange(min=0), default=12, show_default=True, help="How many hotspots to list.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@click.option("--html", type=OUTPUT, help="Also write the report to this file, as one page that opens offline.")
@click.option(
    "--perfetto", type=OUTPUT, help="Also write the timeline to this file, as a gzipped trace that Perfetto opens."
)
def command(
    paths: tuple[Path, ...],
    by: str,
    kind: str | None,
    top: int,
    as_json: bool,
    html: Path | None,
    perfetto: Path | None,
    **known: Any,
) -> None:
    """Analyse one run, made of these files, folders and archives."""
    import kernelscope_analysis as analysis
    from kernelscope.cli.progress import progress_bar

    _check_outputs({"--html": html, "--perfetto": perfetto}, paths)
    with as_bad_input(analysis.InputError):
        with progress_bar() as progress:
            result = analysis.analyze(paths, analysis.Options(**known), progress)
        report = result.report.of_kind(kind) if kind else result.report
        if html:
            # The web package sits above this one, so it lends its page through an entry point.
            (page,) = entry_points(group="kernelscope.reports", name="html")
            text = page.load()(report, [path.resolve().name for path in paths])
            with _writing(html):
                html.write_text(text, "utf-8", errors="replace")
        if perfetto:
            with _writing(perfetto):
                result.save_perfetto(perfetto)
    if as_json:
        sys.stdout.buffer.write(report.to_json() + b"\n")
    else:
        from kernelscope.cli.terminal import print_report

        print_report(report, by, top)


def _check_outputs(outputs: dict[str, Path | None], inputs: tuple[Path, ...]) -> None:
    """Checks the output paths before the analysis, which can take minutes."""
    taken: dict[Path, str] = {}
    for option, file in outputs.items():
        if not file:
            continue
        if file.exists() and any(file.resolve().is_relative_to(path.resolve()) for path in inputs):
            raise BadInput(f"{file} is part of the input, and would be overwritten. Give {option} another file.")
        if not file.parent.is_dir():
            raise BadInput(f"Could not write {file}: there is no folder {file.parent}.")
        if (other := taken.setdefault(file.resolve(), option)) != option:
            raise BadInput(f"{other} and {option} need a file each.")


@contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Could not write {file}: {error.strerror}.") from error

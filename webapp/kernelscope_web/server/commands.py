"""Every `kernelscope` call loads these commands, so they import Django only when they run."""

import inspect
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kernelscope.cli.errors import as_bad_input
from kernelscope.cli.worker_options import gpu_worker_options
from kernelscope.harness.start_up import frozen_imports
from kernelscope.worker import SetupError

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Holds the database and the uploads.  [default: .data in a checkout, else ~/.local/share/kernelscope]",
)


class StartupError(click.ClickException):
    exit_code = 2


@click.command()
@data_dir_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    default=2,
    show_default=True,
    help="Runs to analyse at once. 0 leaves them to `kernelscope worker`.",
)
@click.option("--demo", is_flag=True, help="Load a project of recorded GPU traces.")
@click.option("--gpu-worker", is_flag=True, help="Also run submitted code here: on the GPUs, or else on the CPU.")
def serve(data_dir: Path | None, host: str, port: int, workers: int, demo: bool, gpu_worker: bool) -> None:
    """Run the web app and its workers, until Ctrl-C."""
    with _until_stopped():
        _set_up_django(data_dir)
        from django.conf import settings

        from kernelscope_web.server import web
        from kernelscope_web.server.local_worker import running_local_worker
        from kernelscope_web.server.supervisor import supervising
        from kernelscope_web.sign_in import setup

        options = _local_worker_options() if gpu_worker else []
        try:
            server = web.listen(host, port)
        except (OSError, ValueError) as error:
            raise StartupError(f"Cannot listen on {host}:{port} ({error}). Try another --port or --host.") from error
        _migrate()
        if demo:
            _load_demo()
        local_worker = running_local_worker(options, host, web.port_of(server)) if gpu_worker else nullcontext()
        with supervising(workers), local_worker, web.own_upload_folder():
            url = settings.PUBLIC_URL or f"http://127.0.0.1:{web.port_of(server)}"
            click.echo(f"Kernelscope is running at {url}, with its data in {settings.DATA_DIR}. Ctrl-C stops it.")
            if setup.is_pending():
                click.secho(f"Create the first account: {url}{setup.link_path()}", bold=True)
            server.run()


@click.command()
@data_dir_option
@click.option("--workers", type=click.IntRange(min=1), default=2, show_default=True, help="Runs to analyse at once.")
@click.option("--gpu", is_flag=True, help="Run submitted code instead. Only the options below then apply.")
@gpu_worker_options
def worker(
    data_dir: Path | None, workers: int, gpu: bool, server: str | None, broker: str | None, **offer: Any
) -> None:
    """Analyse runs for a server that has the same settings, or run its submissions, until Ctrl-C."""
    source = click.get_current_context().get_parameter_source
    for name in ("data_dir", "workers") if gpu else ("server", "broker", *offer):
        if source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} {'does not go with' if gpu else 'needs'} --gpu.")
    with _until_stopped():
        if gpu:
            with frozen_imports():
                from kernelscope.worker import machine, main

            with as_bad_input(SetupError):
                main.run(machine.configure(**offer), server, broker)
            return
        _set_up_django(data_dir)
        from kernelscope_web.server.supervisor import supervising

        with supervising(workers):
            click.echo("Waiting for runs to analyse. Ctrl-C stops it.")
            threading.Event().wait()


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@data_dir_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(data_dir: Path | None, arguments: tuple[str, ...]) -> None:
    """Run a Django management command, such as addmember or changepassword."""
    _set_up_django(data_dir)
    from django.core.management import execute_from_command_line

    if arguments[:1] in (("addmember",), ("changepassword",), ("issuetoken",), ("resetlink",)):
        _migrate()  # they may come before the first `serve`
    execute_from_command_line(["kernelscope manage", *arguments])


def _local_worker_options() -> list[str]:
    """Check the worker's options now, so that a worker which would refuse to start stops the server too."""
    from kernelscope.worker import devices, machine

    has_device = os.environ.get("KERNELSCOPE_WORKER_DEVICE") or devices.visible_gpus()
    options = [] if has_device else ["--device", "cpu"]
    given = worker.make_context("worker", options.copy()).params
    with as_bad_input(SetupError):
        machine.configure(**{name: given[name] for name in inspect.signature(machine.configure).parameters})
    return options


@frozen_imports()
def _set_up_django(data_dir: Path | None) -> None:
    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

    # Through the environment, so that the worker processes inherit it.
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kernelscope_web.settings")
    if data_dir:
        os.environ["KERNELSCOPE_DATA_DIR"] = str(data_dir.resolve())
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise StartupError(str(error)) from error
    # Waitress spools each request to a temporary file, and /tmp is often too small for a trace.
    # The workers, which unpack archives, get the folder through the environment.
    tempfile.tempdir = os.environ["TMPDIR"] = str(settings.SCRATCH_DIR)
    from kernelscope_web.common import sqlite

    sqlite.adjust_reserve()


def _migrate() -> None:
    from django.core.management import call_command
    from django.db import OperationalError

    try:
        call_command("migrate", verbosity=0)
    except OperationalError as error:
        raise StartupError(f"Cannot use the database: {error}") from error


def _load_demo() -> None:
    from kernelscope_web.common import outages
    from kernelscope_web.demo.project import load_demo

    try:
        load_demo()
    except OSError as error:
        if outages.from_error(error) != outages.FULL_DISK:
            raise
        click.echo("The disk is full, so the demo is not loaded.", err=True)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Exit quietly and clean up on SIGTERM, as on Ctrl-C."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield

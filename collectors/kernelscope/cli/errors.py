import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kernelscope.cli.text import printable


class BadInput(click.ClickException):
    """Ends a command with one clear message, and exit status 2."""

    exit_code = 2

    def __init__(self, cause: object) -> None:
        super().__init__(printable(str(cause)))


@contextmanager
def as_bad_input(*kinds: type[Exception], prefix: str = "") -> Iterator[None]:
    """Ends the command with the message of an error of these kinds."""
    try:
        yield
    except kinds as error:
        raise BadInput(f"{prefix}{error}") from error


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Makes SIGTERM act as Ctrl-C does, so that no child is left stopped, with its GPU memory."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def require_program(name: str) -> None:
    if not shutil.which(name):
        raise BadInput(f"{name} cannot be run: there is no such program, or it is not executable.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{folder} cannot be made: {error.strerror}.") from error

"""The pieces that every report on the terminal is made of."""

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kernelscope.cli.text import printable

MAX_WIDTH = 120


def open_console() -> Console:
    console = Console(highlight=False)
    console.width = min(console.width, MAX_WIDTH) if console.is_terminal else MAX_WIDTH
    return console


def print_sections(*sections: RenderableType | None) -> None:
    console = open_console()
    for section in filter(None, sections):
        console.print(section)
        console.print()


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def prose(words: str, style: str = "") -> Text:
    """Returns text that is never read as markup. Backticks set off code."""
    pieces = printable(words).split("`")
    return Text.assemble(*((piece, "cyan" if index % 2 else "") for index, piece in enumerate(pieces)), style=style)


def figure_table(subject: str, *figures: str, max_width: int | None = None) -> Table:
    """Makes a table with one column of names, and right-aligned columns of figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column(subject, no_wrap=True, max_width=max_width)
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    return table

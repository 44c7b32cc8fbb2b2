"""This draws tables for a terminal. Every cell is plain text, so nothing from a cluster is taken for markup."""

import os
import textwrap
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kueue_gc.console.text import printable

_UNBOUNDED = 400  # A pipe has no width, and whoever greps it wants whole lines.
_NARROWEST_DETAIL = 40


def open_console(stderr: bool = False) -> Console:
    # On its own, rich takes NO_COLOR to leave bold and dim alone.
    plain = bool(os.environ.get("NO_COLOR"))
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, color_system=None if plain else "auto")
    if not console.is_terminal:
        console.width = _UNBOUNDED
    return console


def say(console: Console, line: str = "", style: str = "") -> None:
    console.print(Text(printable(line), style), soft_wrap=not console.is_terminal)


def show_warnings(console: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(console, f"Warning: {warning}", "yellow")


def show_table(console: Console, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose title starts with > is aligned to the right. With no titles there is no header."""
    titles = [printable(column.removeprefix(">")) for column in columns]
    table = Table(box=None, show_header=any(titles), header_style="dim", pad_edge=False)
    for column, title in zip(columns, titles, strict=True):
        table.add_column(title, justify="right" if column.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("-" if cell is None else str(cell))) for cell in row))
    with console.capture() as capture:
        console.print(table)
    console.file.writelines(line.rstrip() + "\n" for line in capture.get().splitlines())


def show_rows(
    console: Console,
    columns: Sequence[str],
    rows: Callable[[], Iterable[Sequence[str]]],
    details: Iterable[str] | None = None,
) -> None:
    """Writes a table of any length as it goes. `rows` gives the short cells twice. Titles are as for `show_table`.

    `details` fill the last column. A name is never cut, so that it can be copied, and a narrow window gets the rest on
    the lines below it.
    """
    short = columns if details is None else columns[:-1]
    titles = [printable(column.removeprefix(">")) for column in short]
    widths = list(map(len, titles))
    for row in rows():
        widths = list(map(max, widths, map(len, map(printable, row))))
    sides = (">" if column.startswith(">") else "<" for column in short)
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    if details is None:
        say(console, layout.format(*titles), "dim")
        console.file.writelines(layout.format(*map(printable, row)) + "\n" for row in rows())
        return

    def cells(row: Sequence[str]) -> str:
        return layout.format(*map(printable, row)) + "  "

    indent = sum(widths) + 2 * len(widths)
    room = console.width - indent
    stacked = console.is_terminal and room < _NARROWEST_DETAIL
    if not stacked:
        say(console, cells(titles) + columns[-1], "dim")
    for row, detail in zip(rows(), map(printable, details), strict=True):
        if stacked:
            rest = textwrap.wrap(f"{', '.join(row[1:])}: {detail}", max(console.width - 2, 1), break_on_hyphens=False)
            line = "\n  ".join((printable(row[0]), *rest))
        elif console.is_terminal and len(detail) > room:
            line = cells(row) + ("\n" + " " * indent).join(textwrap.wrap(detail, room, break_on_hyphens=False))
        else:
            line = cells(row) + detail
        console.file.write(line + "\n")

"""Writing for people: tables, notes and progress bars.

Results go to standard output and all else to standard error. Styles and bars appear only on a terminal. Text is never
read as markup, and its control characters are spelled out. When the reader of a pipe leaves, click ends the command
quietly.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from asched_services.manifests import InputError, printable

NONE = "<none>"
Row = dict[str, object]
"""The cells of a table's row, by their headings."""
_GAP = "   "
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")


class Failed(click.ClickException):
    """Ends the command with status 1. Each argument is a line of the message."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(map(printable, lines)))


class BadInput(Failed):
    """Ends the command with status 2."""

    exit_code = 2


@contextmanager
def as_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadInput(str(error)) from None


def say(line: str = "", **style: Any) -> None:
    """One line of the result. `style` is what `click.style` takes."""
    _write(line, style, err=False)


def say_all(lines: Sequence[str]) -> None:
    """In one write, since they may be many."""
    if lines:
        click.echo(_encodable("\n".join(map(printable, lines))))


def heading(line: str) -> None:
    say(line, bold=True)


def section(title: str) -> None:
    say()
    heading(title)


def note(line: str) -> None:
    _write(line, {}, err=True)


def warn(line: str) -> None:
    _write(f"Warning: {line}", {"fg": "yellow"}, err=True)


def say_json(value: object, *, one_line: bool = False) -> None:
    """JSON itself escapes only the C0 controls, but a terminal obeys the C1 and bidirectional ones too."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=-1 if one_line else 2).decode()
    click.echo(_BEYOND_ASCII.sub(_escaped_for_json, text).encode())


def _escaped_for_json(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
    """Aligned columns in kubectl's manner, one line per row whatever the terminal's width.

    rich's tables take 200 times as long, which is a minute for the pods of a large cluster.
    """
    GrowingTable(indent).add(header, rows)


def named_table(rows: Sequence[Mapping[str, object]]) -> None:
    GrowingTable().add_named(rows)


class GrowingTable:
    """A table whose rows come over time. The header comes with the first, and a column widens when it must."""

    def __init__(self, indent: int = 0) -> None:
        self._indent = indent
        self._widths: list[int] = []

    def add(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        is_new = not self._widths
        self._widths = widths if is_new else list(map(max, widths, self._widths))
        lines = [(" " * self._indent + _GAP.join(map(str.ljust, row, self._widths))).rstrip() for row in cells]
        if is_new:
            heading(lines[0])
        say_all(lines[1:])

    def add_named(self, rows: Sequence[Mapping[str, object]]) -> None:
        """Rows whose keys are the header."""
        if rows:
            self.add(list(rows[0]), [list(row.values()) for row in rows])


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar that goes away at the end, and a function to tell it how much is done. With no total it only pulses."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda done: bar.update(task, completed=done)


def counted(count: int, noun: str) -> str:
    """Such as "1 pod" and "5,000 nodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_lines(lines: Sequence[object], most: int) -> list[str]:
    """A line for each of the first few, and one that counts the rest."""
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return [*map(str, lines[:most]), *more]


def _write(line: str, style: dict[str, Any], *, err: bool) -> None:
    text = _encodable(printable(line))
    click.echo(click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text, err=err)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)

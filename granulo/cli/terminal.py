"""Writing to a terminal, where users' text must stay text."""

import io
import logging
import re
import sys
from collections.abc import Iterable

import click
import orjson

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape control characters. Within a JSON string, the result means the same."""
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def decimal(score: float | None) -> str:
    return "-" if score is None else f"{score:z.3f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


class _LogFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.capitalize()}: "
        return level + printable(record.message)


class _Stderr(logging.Handler):
    """It looks the stream up each time, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def configure_output(verbose: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    handler = _Stderr()
    handler.setFormatter(_LogFormatter())
    # The clients log each retry as an error. What matters of that reaches us as an exception.
    logging.basicConfig(
        handlers=[handler], level=logging.INFO if verbose else logging.CRITICAL, force=True
    )
    logging.getLogger("granulo").setLevel(logging.INFO)


def print_json(document: object) -> None:
    click.echo(printable(orjson.dumps(document).decode()))


def print_table(texts: list[str], figures: list[str], rows: Iterable[list[str]]) -> None:
    """Print columns of text, and then right-aligned ones. Nothing is cut to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [*map(Column, texts), *(Column(heading, justify="right") for heading in figures)]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=10_000).print(table)

"""From lines of text to rows of cells. A stray quote costs at most its own line."""

from collections import deque
from collections.abc import Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from typing import Any

from granulo.producers.files.text import LINE_CHARACTERS
from granulo.producers.source import Damaged
from granulo.producers.tables.cells import is_number
from granulo.producers.tables.table import Lines

SURE_ROWS = 20  # after a quote that is still open, that show it to be a stray one
ROW_SHARE = 0.9  # of the lines between two stray quotes, that are whole rows


def _own_csv() -> Any:
    """Load a second instance of the parser behind `csv`, whose limit is the whole program's."""
    spec: Any = find_spec("_csv")
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(2 * LINE_CHARACTERS)
    return module


csv = _own_csv()


class OpenCellError(Exception):
    """The lines have ended within a quoted cell, of the row that starts at this one."""

    def __init__(self, line: int) -> None:
        self.line = line


def split(
    lines: Iterable[str], separator: str, first_line: int = 1, may_go_on: bool = False
) -> Lines:
    """Give the rows that have anything in them. A space stands for any run of whitespace.

    With `may_go_on` these are not the file's last lines, and it may raise OpenCellError.
    """
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    remaining, given_back, number = iter(lines), deque[str](), first_line - 1

    def next_line() -> str | None:
        return given_back.popleft() if given_back else next(remaining, None)

    for line in iter(next_line, None):
        number += 1
        taken = [line]
        if '"' not in line:
            cells: list[str] | None = line.split(None if separator == " " else separator)
        else:
            cells = _quoted_row(taken, iter(next_line, None), separator)
        if cells is None:
            is_open = may_go_on and taken[-1] == ""
            if is_open and not (len(taken) > SURE_ROWS and _are_rows(taken, separator)):
                raise OpenCellError(number)
            given_back.extendleft(filter(None, reversed(taken[1:])))
            if line.count('"') > 1 and separator != "\t":
                yield Damaged(number, "it has a quote that is not closed")
                continue
            cells, taken = line.split(None if separator == " " else separator), [line]
        cells = list(map(str.strip, cells))
        if any(cells):
            yield number, cells
        number += len(taken) - 1


def _quoted_row(taken: list[str], following: Iterator[str], separator: str) -> list[str] | None:
    """Add any further lines that it reads to `taken`, and an empty text if they run out."""
    runs_on = False

    def lines() -> Iterator[str]:
        nonlocal runs_on
        yield taken[0]
        runs_on, size = True, 0
        for line in following:
            taken.append(line)
            if (size := size + len(line)) > LINE_CHARACTERS:
                return
            yield line
        taken.append("")

    cells: list[str] = next(csv.reader(lines(), delimiter=separator, skipinitialspace=True))
    if not runs_on:
        return cells
    try:
        next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    return None if _are_rows(taken, separator, len(cells)) else cells


def _are_rows(lines: list[str], separator: str, width: int = 0) -> bool:
    """Two stray quotes can close each other. Unlike prose, rows have numbers in the same places."""
    rows = [line.split(separator) for line in lines if line.strip()]
    whole = [row for row in rows if len(row) == (width or len(rows[0]))]
    numbers = (sum(map(is_number, map(str.strip, own))) for own in zip(*whole, strict=True))
    return len(rows[0]) > 1 and max(numbers, default=0) >= ROW_SHARE * len(rows)

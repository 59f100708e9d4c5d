"""From lines of text to rows of cells. A stray quote costs at most its own line."""

from collections import deque
from collections.abc import Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any

from granulo.producers.files.text import LINE_CHARACTERS
from granulo.producers.source import Damaged
from granulo.producers.tables.cells import is_number
from granulo.producers.tables.table import Lines

MOST_LINES = 200  # in one row, where quoted cells have line breaks


def _own_csv() -> Any:
    """A second instance of the parser behind `csv`, whose limit is the whole program's."""
    spec: Any = find_spec("_csv")
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(MOST_LINES * LINE_CHARACTERS // 2)
    return module


csv = _own_csv()


def split(lines: Iterable[str], separator: str, first_line: int = 1) -> Lines:
    """The rows that have anything in them. A space stands for any run of whitespace."""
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
            given_back.extendleft(reversed(taken[1:]))
            if line.count('"') > 1 and separator != "\t":
                yield Damaged(number, "it has a quote that is not closed")
                continue
            cells, taken = line.split(None if separator == " " else separator), [line]
        cells = list(map(str.strip, cells))
        if any(cells):
            yield number, cells
        number += len(taken) - 1


def _quoted_row(taken: list[str], following: Iterator[str], separator: str) -> list[str] | None:
    """Adds any further lines that it reads to `taken`."""
    runs_on = False

    def lines() -> Iterator[str]:
        nonlocal runs_on
        yield taken[0]
        runs_on = True
        for line in islice(following, MOST_LINES):
            taken.append(line)
            yield line

    cells: list[str] = next(csv.reader(lines(), delimiter=separator, skipinitialspace=True))
    if not runs_on:
        return cells
    try:
        next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    return None if _are_rows(taken, separator, len(cells)) else cells


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Two stray quotes can close each other. Unlike prose, rows have numbers in the same places."""
    rows = [line.split(separator) for line in lines if line.strip()]
    has_numbers = (
        all(map(is_number, map(str.strip, column))) for column in zip(*rows, strict=True)
    )
    return all(len(row) == width for row in rows) and any(has_numbers)

"""Where a table starts, below any titles, and whether it has a header."""

from typing import NamedTuple

from granulo.producers.source import SourceError, TableOptions
from granulo.producers.tables.cells import is_missing, is_number
from granulo.producers.tables.label_column import LABEL_NAMES
from granulo.producers.tables.table import Line

HEAD_LINES = 200


class TableStart(NamedTuple):
    names: list[str]
    first_line: int  # of data
    described: str


def find_table(head: list[Line], width: int, described: str, options: TableOptions) -> TableStart:
    header, first_line = _find_header(head, width, options)
    described += f", {'a' if header else 'no'} header"
    top = header[0] if header else first_line
    if skipped := sum(number < top for number, _ in head):
        described += f", {skipped} line{'s' * (skipped > 1)} above the table skipped"
    below = [line for line in head if line[0] >= first_line and len(line[1]) >= width]
    if header and below and _are_units(below[0][1][:width], [cells for _, cells in below[1:]]):
        described += ", a row of units skipped"
        first_line = below[0][0] + 1
    return TableStart(header[1][:width] if header else [""] * width, first_line, described)


def _are_units(cells: list[str], below: list[list[str]]) -> bool:
    """Such a row has text above columns of numbers, and nothing above the others."""
    filled = [(i, cell) for i, cell in enumerate(cells) if cell != "-" and not is_missing(cell)]
    return 0 < len(filled) < len(cells) and all(
        not is_number(cell) and 2 * sum(is_number(row[i]) for row in below) > len(below)
        for i, cell in filled
    )


def _find_header(sample: list[Line], width: int, options: TableOptions) -> tuple[Line | None, int]:
    """Return the header, if any, and the number of the first line below it."""
    full = [line for line in sample if len(line[1]) == width or _is_padded(line[1], width)]
    used = sum(any(cells[i] for _, cells in full) for i in range(width))
    least = min(max(used - 1, 2), width)  # an index column has no name
    if options.header is not False:
        for index, (number, cells) in enumerate(full):
            below = [cells for _, cells in full[index + 1 :]]
            is_title = sum(map(bool, cells)) < least
            if not is_title and (options.header or _is_header(cells[:width], below, options)):
                return (number, cells), number + 1
            if not is_title or is_number(cells[0]):
                _check_first_label(cells, below, options)
                return None, number
    return None, full[0][0]


def _check_first_label(cells: list[str], below: list[list[str]], options: TableOptions) -> None:
    """A header of numbers, such as wavelengths, looks like data but for its last cell."""
    labels = {row[-1] for row in below}
    is_lone = not (cells[-1] in labels or is_missing(cells[-1]) or is_number(cells[-1]))
    if (
        is_lone
        and not (options.label or options.label_columns)
        and 0 < 10 * len(labels) <= len(below)
    ):
        raise SourceError(
            f"its first row ends in {cells[-1][:40]!r}, which no other does, so it may be a "
            "header; say which with --header or --no-header"
        )


def _is_padded(cells: list[str], width: int) -> bool:
    return len(cells) > width and not any(cells[width:])


def _is_header(cells: list[str], below: list[list[str]], options: TableOptions) -> bool:
    columns = [[row[i] for row in below if not is_missing(row[i])] for i in range(len(cells))]
    unlike = [cell for cell, column in zip(cells, columns, strict=True) if cell not in column]
    named = options.label_columns.needed.values() if options.label_columns else ()
    if not {name for name in named if not name.isdecimal()}.isdisjoint(cells):
        return True
    label = options.label or (options.fields.label if options.fields else "")
    label_names = {name.lower() for name in (*LABEL_NAMES, label, *named)}
    if any(cell and cell.lower() in label_names and not is_number(cell) for cell in unlike):
        return True
    if len(cells) > 2 and cells == [str(i) for i in range(len(cells))]:
        return True  # as pandas names columns that have no names
    above_numbers = [
        cell
        for cell, column in zip(cells, columns, strict=True)
        if not is_missing(cell) and sum(map(is_number, column)) > len(column) / 2
    ]
    if above_numbers:
        return sum(map(is_number, above_numbers)) < len(above_numbers) / 2
    return len(unlike) == len(cells)

"""An Excel workbook's main sheet, a row at a time."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl

from granulo.producers.files.growth import GrowthLimit
from granulo.producers.files.header import HEAD_LINES, find_table
from granulo.producers.files.typed import as_cell, text_columns
from granulo.producers.source import SourceError, TableOptions, unreadable
from granulo.producers.tables.cells import is_missing, is_number
from granulo.producers.tables.columns import FEW_VALUES, Role
from granulo.producers.tables.table import SAMPLE_ROWS, Line, Table, chunks_of

LAST_ROW = 2**20  # of any sheet
CELL_BYTES, ROW_BYTES = 8, 2**14  # a sheet is gathered in blocks of thousands of rows

SheetRow = tuple[str, int, list[object]]  # its sheet's name, its number, and its values

warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like, which aren't read


def read_excel(path: str, options: TableOptions) -> Table:
    rows, limit = _rows(Path(path)), GrowthLimit(path, ROW_BYTES)
    head = list(islice(rows, SAMPLE_ROWS))
    width = max((len(values) for _, _, values in head), default=0)
    if width < options.least_columns:
        raise SourceError("no table was found: it needs a feature and a label in each row")

    def line(row: SheetRow) -> Line:
        _, number, values = row
        cells = [as_cell(value).replace("\u00a0", " ") for value in values]
        limit.add(sum(map(len, cells)) + CELL_BYTES * width)
        return number, cells + [""] * (width - len(cells))

    described = f"Excel, sheet {head[0][0]!r}"
    top = find_table(list(map(line, head[:HEAD_LINES])), width, described, options)
    lines = (line(row) for row in chain(head, rows) if row[1] >= top.first_line)
    declared = _declared([values for _, number, values in head if number >= top.first_line])
    return Table(top.names, chunks_of(lines, width), top.described, declared)


def _declared(rows: list[list[object]]) -> dict[int, Role]:
    """A sheet also stores as text what it failed to read: NA, or amounts in a foreign style."""
    rows = [[None if is_missing(as_cell(value)) else value for value in row] for row in rows]

    def has_amounts(position: int) -> bool:
        cells = {as_cell(row[position]) for row in rows if position < len(row)}
        return sum(is_number(cell) and not cell.isdecimal() for cell in cells) > FEW_VALUES

    return {
        position: role for position, role in text_columns(rows).items() if not has_amounts(position)
    }


def _rows(path: Path) -> Iterator[SheetRow]:
    number = 0
    try:
        with path.open("rb") as file:
            with zipfile.ZipFile(file) as archive:
                GrowthLimit(path).check(max(part.file_size for part in archive.infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            # The longest, since a cover sheet or a summary often comes first.
            sheet = max(
                visible, key=lambda s: len(list(islice(_filled_rows(s, path), SAMPLE_ROWS)))
            )
            for number, values in _filled_rows(sheet, path):
                yield sheet.title, number, values
    except SourceError:
        raise
    except Exception as error:  # openpyxl has no base class for its own
        raise unreadable(error, "an Excel workbook", "row", number) from error


def _filled_rows(sheet: Any, path: Path) -> Iterator[tuple[int, list[object]]]:
    """openpyxl makes up each row and cell that the file skips."""
    sheet.reset_dimensions()  # some programs write wrong ones
    limit = GrowthLimit(path, ROW_BYTES)
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > LAST_ROW:
            raise SourceError(
                f"sheet {sheet.title!r} has a row past {LAST_ROW:,}, which is Excel's last"
            )
        if filled := row and [
            i for i, value in enumerate(row) if value is not None and as_cell(value)
        ]:
            limit.add(CELL_BYTES * filled[-1])
            yield number, list(row[: filled[-1] + 1])

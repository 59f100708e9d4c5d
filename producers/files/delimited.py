"""CSV and its kin: finding the separator, the header and where the table starts."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from producers.cells import is_missing, is_number
from producers.columns import LABEL_NAMES
from producers.source import Damaged, SourceError, TableOptions
from producers.tables import Line, Lines, Table

HEAD_LINES = 200
# In order of preference: a file with decimal commas splits evenly at commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "whitespace"}
UNDECODED = re.compile("[\udc80-\udcff]")


def read_delimited(lines: Iterator[str], options: TableOptions) -> Table:
    head = list(islice(lines, HEAD_LINES))
    separator = _choose_separator(head)
    sample = _whole(_split(head, separator))
    width, _ = _usual_width(sample)
    header, first_line = _find_header(sample, width, options)

    described = f"{SEPARATORS[separator]} between columns, {'a' if header else 'no'} header"
    top = header[0] if header else first_line
    if skipped := sum(number < top for number, _ in sample):
        described += f", {skipped} line{'s' * (skipped > 1)} above the table skipped"
    body = (line for line in _split(chain(head, lines), separator) if line[0] >= first_line)
    return Table(header[1][:width] if header else [""] * width, body, described)


def _split(lines: Iterable[str], separator: str) -> Lines:
    """The rows that have anything in them."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    while True:
        number = reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise SourceError(f"line {number} may have an unclosed quote: {error}") from error
        text = "".join(cells)
        if reader.line_num > number and any(_swallows_rows(cell, separator) for cell in cells):
            yield Damaged(number, f"a quote joins it to the lines up to {reader.line_num}")
        elif not text.isascii() and UNDECODED.search(text):
            yield Damaged(number, "its encoding differs from the first lines'; save it as UTF-8")
        elif text:
            yield number, cells


def _swallows_rows(cell: str, separator: str) -> bool:
    later = cell.split("\n")[1:]
    return bool(later) and all(separator in line for line in later)


def _whole(lines: Lines) -> list[Line]:
    return [line for line in lines if not isinstance(line, Damaged)]


def _usual_width(lines: list[Line]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many lines have it."""
    widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _choose_separator(head: list[str]) -> str:
    agreeing = {sep: _usual_width(_whole(_split(head, sep)))[1] for sep in SEPARATORS}
    best = max(list(SEPARATORS)[:-1], key=agreeing.__getitem__)
    # Whitespace also splits titles and the text within cells, so it only stands in for tabs.
    if agreeing[" "] > agreeing[best] * (1 if best == "\t" else 2):
        best = " "
    if not agreeing[best]:
        raise SourceError("no table was found: it needs a feature and a label on each line")
    return best


def _find_header(sample: list[Line], width: int, options: TableOptions) -> tuple[Line | None, int]:
    """The header, if any, and the number of the first line below it."""
    full = [line for line in sample if len(line[1]) == width or _is_padded(line[1], width)]
    used = sum(any(cells[i] for _, cells in full) for i in range(width))
    if options.header is not False:
        for index, (number, cells) in enumerate(full):
            below = [cells for _, cells in full[index + 1 :]]
            is_title = sum(map(bool, cells)) < max(used - 1, 2)  # an index column has no name
            if not is_title and (options.header or _is_header(cells[:width], below, options)):
                return (number, cells), number + 1
            if not is_title or is_number(cells[0]):
                return None, number
    return None, full[0][0]


def _is_padded(cells: list[str], width: int) -> bool:
    return len(cells) > width and not any(cells[width:])


def _is_header(cells: list[str], below: list[list[str]], options: TableOptions) -> bool:
    columns = [[row[i] for row in below if not is_missing(row[i])] for i in range(len(cells))]
    unlike = [cell for cell, column in zip(cells, columns, strict=True) if cell not in column]
    label_names = (*LABEL_NAMES, (options.label or "").lower())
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

"""CSV and its kin: finding the separator, the header and where the table starts."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from granulo.producers.cells import is_missing, is_number
from granulo.producers.columns import LABEL_NAMES
from granulo.producers.files.splitting import split
from granulo.producers.source import Damaged, SourceError, TableOptions
from granulo.producers.tables import Line, Lines, Table

HEAD_LINES = 200
# In order of preference: a file with decimal commas splits evenly at commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "whitespace"}


def read_delimited(lines: Iterator[str], options: TableOptions) -> Table:
    head = list(islice(lines, HEAD_LINES))
    separator = _choose_separator(head)
    sample = _whole(split(head, separator))
    width, _ = _usual_width(sample)
    sample = _with_short_header_filled(sample, width)
    header, first_line = _find_header(sample, width, options)

    described = f"{SEPARATORS[separator]} between columns, {'a' if header else 'no'} header"
    top = header[0] if header else first_line
    if skipped := sum(number < top for number, _ in sample):
        described += f", {skipped} line{'s' * (skipped > 1)} above the table skipped"
    body = (line for line in split(chain(head, lines), separator) if line[0] >= first_line)
    return Table(header[1][:width] if header else [""] * width, body, described)


def _whole(lines: Lines) -> list[Line]:
    return [line for line in lines if not isinstance(line, Damaged)]


def _usual_width(lines: list[Line]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many lines have it."""
    widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _choose_separator(head: list[str]) -> str:
    agreeing = {sep: _usual_width(_whole(split(head, sep)))[1] for sep in SEPARATORS}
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
                _check_first_label(cells, below, options)
                return None, number
    return None, full[0][0]


def _with_short_header_filled(sample: list[Line], width: int) -> list[Line]:
    """R gives its column of row names no heading; a separator may end only the rows of data."""
    (number, names), *rest = sample
    rows = [cells for _, cells in rest if len(cells) == width]
    if len(names) != width - 1 or width < 3 or any(map(is_number, names)):
        return sample
    return [(number, ["", *names] if any(row[-1] for row in rows) else [*names, ""]), *rest]


def _check_first_label(cells: list[str], below: list[list[str]], options: TableOptions) -> None:
    """A header of numbers, such as wavelengths, looks like data but for its last cell."""
    labels = {row[-1] for row in below}
    is_lone = not (cells[-1] in labels or is_missing(cells[-1]) or is_number(cells[-1]))
    if is_lone and not options.label and 0 < 10 * len(labels) <= len(below):
        raise SourceError(
            f"its first row ends in {cells[-1][:40]!r}, which no other does, so it may be a "
            "header; say which with --header or --no-header"
        )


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

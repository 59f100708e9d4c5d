"""CSV and its kin: finding the separator."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from granulo.producers.cells import is_number
from granulo.producers.files.header import HEAD_LINES, find_table
from granulo.producers.files.splitting import split
from granulo.producers.source import Damaged, SourceError, TableOptions
from granulo.producers.tables import Line, Lines, Table

# In order of preference: a file with decimal commas splits evenly at commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "whitespace"}


def read_delimited(lines: Iterator[str], options: TableOptions) -> Table:
    head = list(islice(lines, HEAD_LINES))
    separator = _choose_separator(head)
    sample = _whole(split(head, separator))
    width, _ = _usual_width(sample)
    sample = _with_short_header_filled(sample, width)
    rows = split(chain(head, lines), separator)
    return find_table(sample, width, rows, f"{SEPARATORS[separator]} between columns", options)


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


def _with_short_header_filled(sample: list[Line], width: int) -> list[Line]:
    """R gives its column of row names no heading; a separator may end only the rows of data."""
    (number, names), *rest = sample
    rows = [cells for _, cells in rest if len(cells) == width]
    if len(names) != width - 1 or width < 3 or any(map(is_number, names)):
        return sample
    return [(number, ["", *names] if any(row[-1] for row in rows) else [*names, ""]), *rest]

"""CSV and its kin: finding the separator, and parsing the lines."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow
from pyarrow import compute, csv

from granulo.producers.files.header import HEAD_LINES, find_table
from granulo.producers.files.splitting import OpenCellError, split
from granulo.producers.files.text import lines_of, peeked
from granulo.producers.source import Damaged, SourceError, TableOptions
from granulo.producers.tables.cells import is_number
from granulo.producers.tables.events import Chunk
from granulo.producers.tables.table import Line, Table, chunks_of
from granulo.producers.tables.values import as_flags, taken

# In order of preference: a file with decimal commas splits evenly at commas too.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "whitespace"}
# Zeek and web servers name their columns in a comment.
FIELDS = re.compile(r"(?i)#fields:?[ \t]")
COMMENT = re.compile(r"(?m)^#.*")
QUOTED_CELL = re.compile(r"""(?<![^,;|\t ])"(?:[^"]|"")*+"(?![^,;|\s])""")
ESCAPED = re.compile(r"""\\(["\\])""")


def read_delimited(texts: Iterator[str], options: TableOptions) -> Table:
    # A no-break space looks like any other.
    texts = (_with_doubled_quotes(text.replace("\u00a0", " "), options.quotes) for text in texts)
    head, texts = peeked(texts, HEAD_LINES)
    if (place := next((i for i, line in enumerate(head) if FIELDS.match(line)), None)) is not None:
        body = next(texts).split("\n", place + 1)[-1]
        names = "\n" * place + FIELDS.sub("", head[place], 1)
        rest = (COMMENT.sub("", text) for text in chain([body], texts))
        head, texts = peeked(chain([names], rest), HEAD_LINES)
    found = _choose_separator(head, options.least_columns)
    rows, _ = _finished_rows(head, separator := found or "\t")
    width = _usual_width(sample := [row for row in rows if not isinstance(row, Damaged)])
    described = f"{SEPARATORS[found]} between columns" if found else "one column"
    if not any(len(cells) == width for _, cells in sample):
        raise SourceError("no table was found")
    top = find_table(_with_short_header_filled(sample, width), width, described, options)
    # A quoted heading may take several lines.
    start = next((row[0] for row in rows if row[0] >= top.first_line), top.first_line)
    *_, body = next(texts).split("\n", start - 1)
    return Table(top.names, _chunks(chain([body], texts), start, separator, width), top.described)


def _with_doubled_quotes(text: str, quotes: str | None) -> str:
    """Unless told how quotes are written, stop at a line that only backslashes explain."""
    if quotes == "backslash":
        return ESCAPED.sub(lambda found: '""' if found[1] == '"' else found[1], text)
    for line in text.split("\n") if not quotes and '\\"' in text else ():
        readings = line, _with_doubled_quotes(line, "backslash")
        if ['"' in QUOTED_CELL.sub("", one) for one in readings] == [True, False]:
            start = max(line.index('\\"') - 20, 0)
            raise SourceError(
                f"it seems to put backslashes before quotes, as in {line[start : start + 40]!r}. "
                "If so, add --quotes backslash, and otherwise --quotes doubled"
            )
    return text


def _chunks(texts: Iterator[str], number: int, separator: str, width: int) -> Iterator[Chunk]:
    """Arrow can't say on which line a row starts, nor go on after a stray quote. `split` can."""
    held = ""  # last lines, in which a quoted cell may start that ends in the next text
    for new in texts:
        text, held = held + new, ""
        if columns := _parsed(text, separator, width):
            yield _without_empty_rows(columns, number)
            number += len(columns[0])
            continue
        lines = list(lines_of([text]))
        rows, end = _finished_rows(lines, separator, number)
        yield from chunks_of(iter(rows), width)
        held, number = "".join(lines[end - number :]), end
    yield from chunks_of(split(lines_of([held]), separator, number), width)


def _finished_rows(
    lines: list[str], separator: str, first: int = 1
) -> tuple[list[Line | Damaged], int]:
    """Split lines that the file may go on from. Also return the line that follows those rows."""
    rows: list[Line | Damaged] = []
    try:
        rows.extend(split(lines, separator, first, may_go_on=True))
    except OpenCellError as unfinished:
        return rows, unfinished.line
    return rows, first + len(lines)


def _parsed(text: str, separator: str, width: int) -> list[pyarrow.Array] | None:
    """Give None unless each line is one whole row. Arrow takes a quote after a space as text."""
    has_spaces = " " in text or (separator != "\t" and "\t" in text) or not text.isascii()
    if separator == " " or not text or (has_spaces and ' "' in text):
        return None
    names = list(map(str, range(width)))
    content = f"{text}\n".encode()  # a quote that is left open swallows this empty row
    try:
        table = csv.read_csv(
            pyarrow.py_buffer(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pyarrow.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    if table.num_rows != np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")):
        return None
    columns = [column.chunk(0)[:-1] for column in table.combine_chunks().columns]
    return list(map(compute.utf8_trim_whitespace, columns)) if has_spaces else columns


def _without_empty_rows(columns: list[pyarrow.Array], first_line: int) -> Chunk:
    is_empty = np.ones(len(columns[0]), np.bool_)
    for column in columns:
        if is_empty.any():
            is_empty &= ~as_flags(compute.binary_length(column))
    kept = np.flatnonzero(~is_empty)
    columns = [taken(column, kept) for column in columns] if is_empty.any() else columns
    return Chunk(first_line + kept, columns, [])


def _usual_width(lines: list[Line]) -> int:
    """Return the commonest number of cells above one, or else one."""
    widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _agreeing_lines(head: list[str], separator: str) -> int:
    """Those in rows of the usual width. Counting rows would favour cutting quoted texts up."""
    rows, end = _finished_rows(head, separator)
    lines = Counter[int]()
    for row, after in zip(rows, [*(row[0] for row in rows[1:]), end], strict=False):
        if not isinstance(row, Damaged) and len(row[1]) > 1:
            lines[len(row[1])] += sum(bool(line.strip()) for line in head[row[0] - 1 : after - 1])
    return max(lines.values()) + len(head[end - 1 :]) if lines else 0  # with any cell still open


def _choose_separator(head: list[str], least_columns: int) -> str | None:
    """Give None for a table of one column, in which a heading may have several words."""
    agreeing = {separator: _agreeing_lines(head, separator) for separator in SEPARATORS}
    best = max(list(SEPARATORS)[:-1], key=agreeing.__getitem__)
    # Whitespace also splits titles and the text within cells, so it only stands in for tabs.
    if agreeing[" "] > agreeing[best] * (1 if best == "\t" else 2):
        best = " "
    if least_columns == 1 and agreeing[best] <= (best == " ") * len(head) / 2:
        return None
    if not agreeing[best]:
        raise SourceError("no table was found: it needs a feature and a label on each line")
    return best


def _with_short_header_filled(sample: list[Line], width: int) -> list[Line]:
    """R gives its column of row names no heading; a separator may end only the rows of data."""
    (number, names), *rest = sample
    if len(names) == width + 1 and names[0] == "#":  # as numpy writes it
        return [(number, names[1:]), *rest]
    rows = [cells for _, cells in rest if len(cells) == width]
    if len(names) != width - 1 or width < 3 or any(map(is_number, names)):
        return sample
    return [(number, ["", *names] if any(row[-1] for row in rows) else [*names, ""]), *rest]

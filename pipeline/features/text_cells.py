"""A text's cells in a row: the count of its words, and then the words for the model to read.

The alarms watch that count. It is NONE for a category, which they watch already.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from granulo.models.arrays import NONE, Bytes, Floats, Ints, Records, Struct
from granulo.models.ensemble.words.tokens import CELL_BYTES, SPACE
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import checked
from granulo.pipeline.decoding.packed import NUMBER, OTHER, WHOLE
from granulo.pipeline.decoding.places import FEATURE
from granulo.pipeline.decoding.values import Table
from granulo.pipeline.decoding.words import MOST_COUNT

MOST_TEXT_CELLS = 2**14  # in a row, whose size has 16 bits
TRUE = 0xC3  # in MessagePack


@checked
def write_words(
    table: Table, value: Struct, column: int, cells: Records, room: int, is_watched: bool
) -> int:
    """Returns how many cells it takes. No byte of a word can make one of them NaN."""
    lookups, words = table.lookups.value, 0
    text = lookups.scratch
    size = ask(lookups.words, table.data, value.start, value.end, text)
    count = min((size + CELL_BYTES - 1) // CELL_BYTES, room - 1)
    if count <= 0:
        return 0
    text[size : size + CELL_BYTES] = 0
    for byte in text[:size]:
        words += byte <= SPACE
    cells[0].column, cells[0].value = column, words if is_watched else NONE
    for at, part in enumerate(text[: CELL_BYTES * count].view(np.float64)):
        cells[at + 1].column, cells[at + 1].value = column, part
    return int(count + 1)


def texts_in(owners: Ints, values: Floats) -> Iterator[tuple[int, bytes]]:
    """Read back what `write_words` wrote, from one column's cells and the event of each."""
    starts, data = np.flatnonzero(np.diff(owners, prepend=NONE)).tolist(), values.tobytes()
    for start, end in pairwise([*starts, len(owners)]):
        yield owners.item(start), data[CELL_BYTES * (start + 1) : CELL_BYTES * end].rstrip(b"\0")


@checked
def write_names(table: Table, item: Struct, column: int, cells: Records) -> int:
    """Write the code of each feature that has a count, in order. Returns the cells taken."""
    count = 0
    for value in table.values[item.first : item.last]:
        if value.role == FEATURE and is_count(table.data, value) and _is_there(table.data, value):
            at = count = count + 1
            cells[at].column = column
            while at > 1 and cells[at - 1].value > value.name:
                cells[at].value, at = cells[at - 1].value, at - 1
            cells[at].value = value.name
    if count:
        cells[0].column, cells[0].value = column, count
    return count + (count > 0)


@checked
def is_count(data: Bytes, value: Struct) -> bool:
    """As in a bag of words, where true counts as 1."""
    if value.kind in (WHOLE, NUMBER):
        return bool(0 <= value.low <= MOST_COUNT and value.low == int(value.low))
    return bool(value.kind == OTHER and data[value.start] | 1 == TRUE)


@checked
def _is_there(data: Bytes, value: Struct) -> bool:
    return bool(data[value.start] == TRUE if value.kind == OTHER else value.low > 0)

"""The sizes of a Parquet column's pages, which Arrow does not tell until it has unpacked them.

Each page starts with a `PageHeader` of the format's parquet.thrift, in Thrift's compact protocol.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from granulo.pipeline.inputs.wire import next_varint

TRUE, FALSE, INTEGERS, BINARY, STRUCT = 1, 2, (4, 5, 6), 8, 12  # the types that a header uses
UNPACKED_SIZE, STORED_SIZE, DATA, DATA_V2 = 2, 3, 5, 8  # its fields
VALUE_COUNT = 1  # a field of the last two


def pages_of(path: str, chunk: Any) -> Iterator[tuple[int, int]]:
    """Give each page's unpacked size and its number of values, which is 0 for a dictionary."""
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    with Path(path).open("rb") as file:
        file.seek(start)
        try:
            while file.tell() < start + chunk.total_compressed_size:
                header = _read_struct(file)
                data = header.get(DATA) or header.get(DATA_V2)
                yield header[UNPACKED_SIZE], data[VALUE_COUNT] if data else 0
                file.seek(max(header[STORED_SIZE], 0), os.SEEK_CUR)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            raise OSError(f"a page of column {chunk.path_in_schema!r} is damaged") from error


def _read_struct(file: BinaryIO) -> dict[int, Any]:
    """Return its integers and its inner structures, by the numbers of their fields."""
    fields, number = dict[int, Any](), 0
    while head := file.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else next_varint(file.read)
        if kind in INTEGERS:
            fields[number] = next_varint(file.read)
        elif kind == STRUCT:
            fields[number] = _read_struct(file)
        elif kind == BINARY:
            signed = next_varint(file.read)  # a length has no sign, so undo the zigzag
            file.seek(2 * signed if signed >= 0 else -2 * signed - 1, os.SEEK_CUR)
        elif kind not in (TRUE, FALSE):
            raise ValueError(f"a field has the type {kind}")
    return fields

"""Avro's container files: as records if the settings or their form say so, or as a table."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator, Set
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import fastavro
import msgspec
import zstandard
from fastavro.read import HEADER_SCHEMA, MAGIC

from granulo.pipeline.formats.avro import AvroReader
from granulo.pipeline.formats.schema import Document, Schema, unpack
from granulo.producers.blocks import Block, batched
from granulo.producers.files.growth import GrowthLimit
from granulo.producers.files.typed import as_cell, text_columns
from granulo.producers.source import Source, SourceError, TableOptions, unreadable
from granulo.producers.tables.table import SAMPLE_ROWS, Table, chunks_of, read_table

# fastavro would unpack a block of any size. Its other codecs can't pack so tightly.
BOUNDED: dict[bytes, Callable[[bytes, int], bytes]] = {
    b"deflate": lambda data, most: zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most),
    b"bzip2": lambda data, most: bz2.BZ2Decompressor().decompress(data, most),
    b"xz": lambda data, most: lzma.LZMADecompressor().decompress(data, most),
    b"zstandard": lambda data, most: zstandard.ZstdDecompressor().stream_reader(data).read(most),
}
PYTHON_BYTES = 2  # that a byte of MessagePack counts for


def read_avro(name: str, path: str, options: TableOptions, has_fields: bool) -> Source:
    records = _records(Path(path), options.name_fields)
    head = list(islice(records, SAMPLE_ROWS))
    numbered = enumerate(chain(head, records), start=1)
    if options == TableOptions() and (has_fields or any("features" in record for record in head)):
        rows = ((number, msgspec.json.encode(record), None) for number, record in numbered)
        blocks = map(Block.of_rows, batched(rows, SAMPLE_ROWS))
        return Source(name, blocks, "Avro records", is_verbatim=True, numbered_by="Record")
    names = list(dict.fromkeys(path for record in head for path, _ in _cells(record)))
    names = [n for n in names if not any(other.startswith(f"{n}.") for other in names)]
    lines = ((number, list(map(as_cell, _values(record, names)))) for number, record in numbered)
    declared = text_columns(_values(record, names) for record in head)
    return read_table(name, Table(names, chunks_of(lines, len(names)), "Avro", declared), options)


class _Container(io.BytesIO):
    """It reads the file without its header's schema, as fastavro refuses some that are in use."""

    def __init__(self, file: BinaryIO) -> None:
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError("it does not start as a container file does")
        file.seek(0)
        header: Any = fastavro.schemaless_reader(file, HEADER_SCHEMA, None)
        self.schema: str = header["meta"]["avro.schema"].decode()
        header["meta"]["avro.schema"] = b'"null"'
        if decompress := BOUNDED.get(header["meta"].get("avro.codec")):
            header["meta"]["avro.codec"] = b"null"
        self.decompress = decompress or (lambda data, _: data)
        fastavro.schemaless_writer(self, HEADER_SCHEMA, header)
        self.seek(0)
        self._rest = file

    def read(self, size: int | None = -1) -> bytes:
        """No value starts in the header and ends after it."""
        return super().read(size) or self._rest.read(-1 if size is None else size)


def _records(path: Path, name_fields: Set[str]) -> Iterator[Document]:
    number, limit = 0, GrowthLimit(path)
    try:
        with path.open("rb") as file:
            container = _Container(file)
            reader = AvroReader(Schema("AVRO", container.schema, {}, name_fields))
            blocks: Any = fastavro.block_reader(container)
            for block in blocks:
                data = container.decompress(block.bytes_.getvalue(), limit.most + 1)
                limit.check(max(len(data), block.num_records))  # a record may take no bytes
                for packed in reader.each_packed(data, block.num_records):
                    number += 1
                    limit.add(PYTHON_BYTES * len(packed))
                    yield unpack(packed)
    except SourceError:
        raise
    except Exception as error:  # fastavro has no base class for its own
        raise unreadable(error, "Avro", "record", number) from error


def _cells(record: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested record's fields are columns too. Lists are left out."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, value


def _values(record: Document, names: list[str]) -> list[Any]:
    return list(map(dict(_cells(record)).get, names))

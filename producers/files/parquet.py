"""A Parquet file, or a folder of parts as Spark and pandas write it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute
from pyarrow.parquet import ParquetFile

from granulo.pipeline.features.schema import natural_order
from granulo.producers.blocks import rows_in_block
from granulo.producers.files.growth import FREE_BYTES, GrowthLimit
from granulo.producers.files.parquet_pages import pages_of
from granulo.producers.source import SourceError, unreadable
from granulo.producers.tables.frames import as_table
from granulo.producers.tables.table import Table
from granulo.producers.tables.values import decoded

BUFFER_BYTES = 2**20
BATCH_BYTES = 2**22
LEAST_VALUE_BYTES = 8
LIKELY_SHARED_BYTES = 2**17  # of a value that repeats the start of the one before it
PAGE_ROWS = 1024  # that a writer may add to a page before it looks at its size
TEXT_TYPES = "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY"


def read_parquet(path: str) -> Table:
    try:
        if Path(path).is_dir():
            return _read_folder(path)
        file = ParquetFile(path)
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(error, "Parquet") from error
    return as_table(file.schema_arrow, _batches(path), "Parquet", file.metadata.num_rows)


def _read_folder(path: str) -> Table:
    """Folders such as `region=EU` give columns, which come first so as not to be the label."""
    from pyarrow import dataset  # takes a while

    if any((Path(path) / log).is_dir() for log in ("_delta_log", ".hoodie", "metadata")):
        raise SourceError(
            "it is a Delta, Hudi or Iceberg table, whose parts include rows that have been "
            "replaced; export it as plain Parquet"
        )
    try:
        found = dataset.dataset(path, format="parquet", partitioning="hive")
        parts = sorted(found.get_fragments(), key=lambda part: natural_order(part.path))
        own = [part.physical_schema for part in parts]
        stored = pyarrow.unify_schemas(own, promote_options="permissive")
    except (ValueError, pyarrow.ArrowException) as error:
        raise SourceError(
            f"it is a folder, and can't be read as Parquet parts ({error}). Join parts of CSV or "
            "JSON Lines on standard input, as in cat FOLDER/* | granulo backtest -"
        ) from error
    schema = pyarrow.schema([*(f for f in found.schema if f.name not in stored.names), *stored])

    def batches() -> Iterator[pyarrow.RecordBatch]:
        for part in parts:
            keys = dataset.get_partition_keys(part.partition_expression)
            for batch in _batches(part.path):
                columns = [
                    batch[field.name].cast(field.type)
                    if field.name in batch.schema.names
                    else pyarrow.repeat(
                        pyarrow.scalar(keys.get(field.name), field.type), len(batch)
                    )
                    for field in schema
                ]
                yield pyarrow.record_batch(columns, names=schema.names)

    return as_table(schema, batches(), f"Parquet in {len(parts):,} parts", found.count_rows())


def _batches(path: str) -> Iterator[pyarrow.RecordBatch]:
    file, limit = ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False), GrowthLimit(path)
    for number in range(file.num_row_groups):
        row_bytes = _row_bytes(path, file.metadata, number, limit)
        rows = min(rows_in_block(len(file.schema_arrow)), BATCH_BYTES // (row_bytes + 1) + 1)
        for batch in file.iter_batches(rows, [number], use_threads=False):
            limit.add(sum(decoded(cells).nbytes for cells in batch.columns), len(batch))
            yield batch


def _row_bytes(path: str, metadata: Any, number: int, limit: GrowthLimit) -> int:
    """Estimate a large row's size, before Arrow copies a value for each reference to it."""
    group, total = metadata.row_group(number), 0
    for chunk in map(group.column, range(group.num_columns if group.num_rows else 0)):
        size = max(chunk.total_uncompressed_size, LEAST_VALUE_BYTES * chunk.num_values)
        limit.check(size, group.num_rows)
        longest = size // max(chunk.num_values, 1)
        if chunk.total_uncompressed_size > FREE_BYTES:
            longest = max(longest, _longest_in_a_run(path, chunk, limit))
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            longest = max(longest, min(size, LIKELY_SHARED_BYTES))
        elif chunk.physical_type in TEXT_TYPES and chunk.has_dictionary_page:
            longest = max(longest, _longest_entry(path, metadata, number, chunk.path_in_schema))
        total += longest * chunk.num_values // group.num_rows
    limit.check(total)
    return total


def _longest_in_a_run(path: str, chunk: Any, limit: GrowthLimit) -> int:
    """Give the values' mean size where they are longest, which the whole column's may hide.

    A run is of `FREE_BYTES`, so that a few long values don't make every batch small.
    """
    sizes, counts = [0], [0]  # up to each page
    for size, count in pages_of(path, chunk):
        limit.check(size, PAGE_ROWS)  # Arrow unpacks a page whole
        if count:
            sizes.append(sizes[-1] + size)
            counts.append(counts[-1] + count)
    in_run = np.interp(np.add(sizes, FREE_BYTES), sizes, counts, right=np.inf) - counts
    return int(FREE_BYTES / max(in_run.min(), 1))


def _longest_entry(path: str, metadata: Any, number: int, column: str) -> int:
    """The first row brings its column's whole dictionary along."""
    file = ParquetFile(path, metadata=metadata, read_dictionary=[column], buffer_size=BUFFER_BYTES)
    cells = next(file.iter_batches(1, [number], [column], use_threads=False)).column(0)
    while cells.type.num_fields:
        cells = cells.field(0) if pyarrow.types.is_struct(cells.type) else cells.values
    entries = cells.dictionary if pyarrow.types.is_dictionary(cells.type) else cells
    try:
        return compute.max(compute.binary_length(entries)).as_py() or 0
    except pyarrow.ArrowNotImplementedError:  # a decimal, or the like
        return 0

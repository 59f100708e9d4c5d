"""Parquet, a group of rows at a time."""

import pyarrow
import pyarrow.parquet

from granulo.producers.blocks import rows_in_block
from granulo.producers.source import SourceError
from granulo.producers.tables.frames import as_table
from granulo.producers.tables.table import Table

BUFFER_BYTES = 2**20


def read_parquet(path: str) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except (OSError, pyarrow.ArrowException) as error:
        raise SourceError(f"it can't be read as Parquet: {error}") from error
    batches = file.iter_batches(rows_in_block(len(file.schema_arrow)), use_threads=False)
    return as_table(file.schema_arrow, batches, "Parquet", file.metadata.num_rows)

"""Parquet files whose long texts all come at the end, so that the mean size hides them."""

from pathlib import Path

import polars
import pyarrow
import pyarrow.parquet
import pytest

from granulo.producers.files.parquet_pages import pages_of
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import SourceError

SHORT_ROWS = 50_000


def write(long_rows, size, **options):
    notes = [f"short note number {i}" for i in range(SHORT_ROWS)]
    notes += [f"{i} " + "word " * (size // 5) for i in range(long_rows)]
    table = pyarrow.table({"note": notes, "label": ["a"] * len(notes)})
    pyarrow.parquet.write_table(table, "t.parquet", compression="zstd", **options)


def blocks():
    return open_source("t.parquet", SourceOptions()).blocks


@pytest.mark.parametrize(
    "options",
    [{}, {"data_page_version": "2.0", "write_page_checksum": True, "use_dictionary": False}],
)
def test_they_are_read_a_few_at_a_time(options):
    write(3000, 25_000, **options)
    sizes = [(len(block), len(block.features.data)) for block in blocks()]
    assert sum(rows for rows, _ in sizes) == SHORT_ROWS + 3000
    assert max(size for _, size in sizes) < 2**23


def test_a_vast_page_is_refused_before_any_row_is_read():
    write(120, 1_000_000, use_dictionary=False, write_batch_size=2048)
    with pytest.raises(SourceError, match="could exhaust memory"):
        blocks()


@pytest.mark.parametrize(
    "damage", [b"\0", b"\x19", b"\x1c" * 5000, b"\x18\xff\xff\xff\x7f"], ids=len
)
def test_a_damaged_page_is_named(damage):
    write(400, 90_000)
    with Path("t.parquet").open("r+b") as file:
        file.seek(len(b"PAR1"))
        file.write(damage)
    with pytest.raises(SourceError, match="a page of column 'note' is damaged"):
        blocks()


@pytest.mark.parametrize("use_pyarrow", [False, True])
def test_the_pages_of_any_column_and_writer_hold_all_its_values(use_pyarrow):
    rows = [
        {"n": i, "x": i / 7, "shop": f"s{i % 9}", "tags": [str(i)] * (i % 3)} for i in range(9000)
    ]
    frame = polars.DataFrame(rows)
    frame.write_parquet(
        "t.parquet", use_pyarrow=use_pyarrow, row_group_size=5000, data_page_size=2000
    )
    metadata = pyarrow.parquet.read_metadata("t.parquet")
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            assert sum(count for _, count in pages_of("t.parquet", chunk)) == chunk.num_values

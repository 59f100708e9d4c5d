"""Choosing a file's reader."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from granulo.producers.blocks import Blocks
from granulo.producers.files.json_events import read_json
from granulo.producers.files.text import (
    UNICODE,
    UNICODE_OR_WINDOWS,
    lines_of,
    peeked,
    read_text,
    with_stand_ins,
)
from granulo.producers.source import Source, SourceError, TableOptions, errors_in

if TYPE_CHECKING:
    from granulo.producers.tables.table import Table

KINDS = {
    **dict.fromkeys(("csv", "tsv"), "table"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm"), "excel"),
    **dict.fromkeys(("svm", "svmlight", "libsvm"), "svmlight"),
    "arff": "arff",
    "avro": "avro",
}
MOST_COMMENTS = 100_000  # lines
JSON_START = re.compile(r"\{|\[\s*(\{|$)")


def read_file(path: str, options: TableOptions, has_fields: bool = False) -> Source:
    """Errors name the file, also those that come part of the way through it."""
    title = "standard input" if path == "-" else path

    def named_errors(blocks: Blocks) -> Blocks:
        with errors_in(title):
            yield from blocks

    with errors_in(title):
        source = _read(path, options, has_fields)
    return replace(source, blocks=named_errors(source.blocks))


def _read(path: str, options: TableOptions, has_fields: bool) -> Source:
    name, *suffixes = ("stdin" if path == "-" else Path(path).name).split(".")
    name = name or "file"
    # The last that names a format, since a compression's may follow it.
    kind = next((KINDS[s] for s in map(str.lower, reversed(suffixes)) if s in KINDS), None)
    # The libraries take a while to import, so each is imported when it is needed.
    if kind == "avro" and not Path(path).is_dir():
        from granulo.producers.files.avro import read_avro

        return read_avro(name, path, options, has_fields)
    if kind == "parquet" or Path(path).is_dir():
        from granulo.producers.files.parquet import read_parquet

        table = read_parquet(path)
    elif kind == "excel":
        from granulo.producers.files.excel import read_excel

        table = read_excel(path, options)
    else:
        encodings = UNICODE if kind == "json" else UNICODE_OR_WINDOWS
        opening, texts = _opening(read_text(path, encodings))
        first = opening[-1].strip()
        if kind == "json" or JSON_START.match(first):
            if options != TableOptions():
                raise SourceError(
                    "JSON holds whole events, so options for columns don't apply; "
                    "use the `fields` settings, as in --set fields.label=NAME"
                )
            return read_json(name, opening, texts)
        table = _text_table(kind, first, texts, options)
    from granulo.producers.tables.table import read_table

    return read_table(name, table, options)


def _text_table(
    kind: str | None, first_line: str, texts: Iterator[str], options: TableOptions
) -> "Table":
    from granulo.producers.files.arff import read_arff
    from granulo.producers.files.delimited import read_delimited
    from granulo.producers.files.svmlight import is_svmlight, read_svmlight

    texts = with_stand_ins(texts)
    if kind == "arff" or first_line.lower().startswith("@relation"):
        return read_arff(lines_of(texts))
    if kind == "svmlight" or is_svmlight(first_line):
        return read_svmlight(lines_of(texts))
    return read_delimited(texts, options)


def _opening(texts: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """Peek up to the first line that shows the format, as some may start with comments."""
    for count in 1, 1000, MOST_COMMENTS:
        lines, texts = peeked(texts, count)
        for number, line in enumerate(lines, start=1):
            if not line.isspace() and not line.startswith(("%", "#")):
                return lines[:number], texts
    if not any(map(str.strip, lines)):
        raise SourceError("it is empty")
    return lines, texts

"""Choosing a file's reader."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from granulo.producers.files.arff import HEADER_LINES, read_arff
from granulo.producers.files.delimited import read_delimited
from granulo.producers.files.json_events import read_json
from granulo.producers.files.svmlight import is_svmlight, read_svmlight
from granulo.producers.files.text import UNICODE, UNICODE_OR_WINDOWS, read_lines
from granulo.producers.source import Rows, Source, SourceError, TableOptions
from granulo.producers.tables import read_table

KINDS = {
    **dict.fromkeys(("csv", "tsv"), "table"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm"), "excel"),
    **dict.fromkeys(("svm", "svmlight", "libsvm"), "svmlight"),
    "arff": "arff",
    "avro": "avro",
}
JSON_START = re.compile(r"\{|\[\s*(\{|$)")


def read_file(path: str, options: TableOptions, has_fields: bool = False) -> Source:
    """Errors name the file, also those that come part of the way through it."""
    title = "standard input" if path == "-" else path

    def named_errors(rows: Rows) -> Rows:
        try:
            yield from rows
        except SourceError as error:
            raise SourceError(f"{title}: {error}") from error

    try:
        source = _read(path, options, has_fields)
    except SourceError as error:
        raise SourceError(f"{title}: {error}") from error
    return replace(source, rows=named_errors(source.rows))


def _read(path: str, options: TableOptions, has_fields: bool) -> Source:
    name, *suffixes = ("stdin" if path == "-" else Path(path).name).split(".")
    name = name or "file"
    # The last that names a format, since a compression's may follow it.
    kind = next((KINDS[s] for s in map(str.lower, reversed(suffixes)) if s in KINDS), None)
    if kind == "parquet":
        from granulo.producers.files.parquet import read_parquet  # takes a while

        return read_table(name, read_parquet(path), options)
    if kind == "excel":
        from granulo.producers.files.excel import read_excel

        return read_table(name, read_excel(path, options), options)
    if kind == "avro":
        from granulo.producers.files.avro import read_avro

        return read_avro(name, path, options, has_fields)

    lines = read_lines(path, UNICODE if kind == "json" else UNICODE_OR_WINDOWS)
    opening = _opening(lines)
    first = opening[-1].strip()
    if kind == "json" or JSON_START.match(first):
        if options != TableOptions():
            raise SourceError(
                "JSON holds whole events, so options for columns don't apply; "
                "use the `fields` settings, as in --set fields.label=NAME"
            )
        return read_json(name, opening, lines)
    if kind == "arff" or first.lower().startswith("@relation"):
        return read_table(name, read_arff(chain(opening, lines)), options)
    if kind == "svmlight" or is_svmlight(first):
        return read_table(name, read_svmlight(chain(opening, lines)), options)
    return read_table(name, read_delimited(chain(opening, lines), options), options)


def _opening(lines: Iterator[str]) -> list[str]:
    """Up to the first line that shows the format: ARFF and svmlight may start with comments."""
    opening = []
    for line in islice(lines, HEADER_LINES):
        opening.append(line)
        if not line.isspace() and not line.startswith(("%", "#")):
            break
    if not any(map(str.strip, opening)):
        raise SourceError("it is empty")
    return opening

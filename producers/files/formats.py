"""Choosing a file's reader."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from producers.files.arff import read_arff
from producers.files.delimited import read_delimited
from producers.files.json_lines import read_json_lines
from producers.files.text import UNICODE, UNICODE_OR_WINDOWS, read_lines
from producers.source import Rows, Source, SourceError, TableOptions
from producers.tables import read_table

JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
UNREADABLE = {".xlsx": "save it as CSV", ".xls": "save it as CSV", ".zip": "unpack it first"}


def read_file(path: str, options: TableOptions) -> Source:
    """Errors name the file, also those that come part of the way through it."""
    title = "standard input" if path == "-" else path

    def named_errors(rows: Rows) -> Rows:
        try:
            yield from rows
        except SourceError as error:
            raise SourceError(f"{title}: {error}") from error

    try:
        source = _read(path, options)
    except SourceError as error:
        raise SourceError(f"{title}: {error}") from error
    return replace(source, rows=named_errors(source.rows))


def _read(path: str, options: TableOptions) -> Source:
    name = "stdin" if path == "-" else Path(path).name.partition(".")[0] or "file"
    suffixes = {suffix.lower() for suffix in Path(path).suffixes}
    if mend := UNREADABLE.get(Path(path).suffix.lower()):
        raise SourceError(f"this kind of file can't be read; {mend}")

    if suffixes & PARQUET_SUFFIXES:
        from producers.files.parquet import read_parquet  # takes a while

        return read_table(name, read_parquet(path), options)

    lines = read_lines(path, UNICODE if suffixes & JSON_SUFFIXES else UNICODE_OR_WINDOWS)
    opening = []
    for line in lines:
        opening.append(line)
        if not line.isspace():
            break
    else:
        raise SourceError("it is empty")
    first, lines = opening[-1].strip(), chain(opening, lines)

    if first.startswith("{") or suffixes & JSON_SUFFIXES:
        if options != TableOptions():
            raise SourceError("JSON Lines holds whole events, so options for columns don't apply")
        if first in ("[", "{") or first.startswith("[{"):
            raise SourceError("it is one JSON document; write an event a line (jq -c '.[]')")
        return read_json_lines(name, lines)
    if ".arff" in suffixes or first.lower().startswith("@relation"):
        return read_table(name, read_arff(lines), options)
    return read_table(name, read_delimited(lines, options), options)

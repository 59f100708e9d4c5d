"""Events as on the topic, one a line or in an array. The processor judges each."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from granulo.producers.source import Row, Source, SourceError

ARRAY = re.compile(r"\s*\[\s*\{")
INDENTED_OBJECT = re.compile(r'\s*\{\s*\n\s*"')


def read_json(name: str, opening: list[str], lines: Iterator[str]) -> Source:
    """`opening` ends with the first line that has anything on it."""
    if opening[-1].strip() in ("[", "{"):  # a damaged event, or the start of a longer document
        opening = [*opening, *islice(lines, 1)]
    start, lines = "".join(opening), chain(opening, lines)
    if INDENTED_OBJECT.match(start):
        raise SourceError("its JSON runs over several lines; write an event a line, as jq -c does")
    return _read_array(name, lines) if ARRAY.match(start) else _read_lines(name, lines)


def _read_lines(name: str, lines: Iterator[str]) -> Source:
    rows = (
        Row(number, line.strip().encode(errors="surrogateescape"))
        for number, line in enumerate(lines, start=1)
        if not line.isspace()
    )
    return Source(name, rows, "JSON Lines, an event a line", is_verbatim=True)


def _read_array(name: str, lines: Iterator[str]) -> Source:
    document = "".join(lines).encode(errors="surrogateescape")
    try:
        items = msgspec.json.decode(document, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise SourceError(f"it starts as a JSON array, but can't be read: {error}") from error
    rows = (Row(number, bytes(item)) for number, item in enumerate(items, start=1))
    return Source(name, rows, "a JSON array", len(items), is_verbatim=True, numbered_by="Item")

"""Events as on the topic, one a line or in an array. The processor judges each."""

import re
from collections.abc import Iterator

import msgspec
import numpy as np

from granulo.pipeline.errors import quoted
from granulo.pipeline.formats.schema import parse_json
from granulo.producers.blocks import BLOCK_ROWS, VERBATIM, Block, Blocks, batched
from granulo.producers.files.text import peeked
from granulo.producers.packed import Packed
from granulo.producers.source import Source, SourceError

MOST_ITEMS = 20  # in a list of a file's only event
ARRAY = re.compile(r"\s*\[\s*\{")
INDENTED_OBJECT = re.compile(r'\s*\{\s*\n\s*"')


def read_json(name: str, opening: list[str], texts: Iterator[str]) -> Source:
    """`opening` is the start of `texts`, up to the first line that has anything on it."""
    if opening[-1].strip() in ("[", "{"):  # a damaged event, or the start of a longer document
        opening, texts = peeked(texts, len(opening) + 1)
    start = "".join(opening)
    if INDENTED_OBJECT.match(start):
        raise SourceError("its JSON runs over several lines; write an event a line, as jq -c does")
    if ARRAY.match(start):
        return _read_array(name, texts)
    if form := _form_of_table(start):
        lines, texts = peeked(texts, len(opening) + 1)
        if not "".join(lines[len(opening) :]).strip():
            raise SourceError(
                f"it is one JSON object that holds {form}. Write an event a line, as pandas does "
                'with to_json(orient="records", lines=True), and jq with -c'
            )
    return Source(name, _lines(texts), "JSON Lines, an event a line", is_verbatim=True)


def _form_of_table(line: str) -> str | None:
    """Say how it holds a whole table, if it seems to."""
    try:
        document = parse_json(line)
    except ValueError:
        return None
    if type(document) is not dict or "features" in document:
        return None
    sizes = [len(part) if type(part) in (dict, list) else 0 for part in document.values()]
    if len(sizes) > 1 and len(set(sizes)) == 1 and sizes[0] > 1:
        return "a whole table, by columns or by index, as pandas writes it by default"
    for key, part in document.items():
        has_rows = type(part) is list and {dict, list}.issuperset(map(type, part))
        if has_rows and len(part) > (1 if key == "data" else MOST_ITEMS):
            return f"all its rows in the list {quoted(key)}"
    return None


def _lines(texts: Iterator[str]) -> Blocks:
    number = 1
    for text in texts:
        *lines, _ = text.encode(errors="surrogateescape").split(b"\n")
        values = Packed.of_bytes(list(map(bytes.strip, lines)))
        block = Block.of(np.arange(len(lines)) + number, VERBATIM, text=values)
        if values.is_given.any():
            yield block[values.is_given]
        number += len(lines)


def _read_array(name: str, texts: Iterator[str]) -> Source:
    document = "".join(texts).encode(errors="surrogateescape")
    try:
        items = msgspec.json.decode(document, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise SourceError(f"it starts as a JSON array, but can't be read: {error}") from error
    rows = ((number, bytes(item), None) for number, item in enumerate(items, start=1))
    blocks = map(Block.of_rows, batched(rows, BLOCK_ROWS))
    return Source(name, blocks, "a JSON array", len(items), is_verbatim=True, numbered_by="Item")

"""From an event's texts to its tokens: hashes of words, pairs of words and runs of letters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from inspect import unwrap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import CELL, NONE, Floats, Ints, Records
from granulo.models.extremes import bits_of
from granulo.models.runtime.kernel import as_record, inlined, kernel, shared
from granulo.models.runtime.pinning import Pinned

# A text is UTF-8, eight bytes to a cell. A space follows a word, and any lower byte ends a phrase.
CELL_BYTES, SPACE, ZERO = 8, ord(" "), ord("0")
WORD, PAIR, RUN, PHRASE, LENGTH = range(5)  # the kinds of tokens
SIZES = (1.0, 0.5, 0.5, 0.5, 1.0)  # by kind
RUN_LETTERS, LETTER_BITS = 4, 16  # a run counts the spaces around its word
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
TOKEN = np.dtype([("key", "<u4"), ("word", "<i4"), ("slot", "<i4"), ("size", "<f4")])
# `value` is a word's position in its text, or a name's code.
WORD_FOUND = np.dtype([("column", "<i8"), ("value", "<f8"), ("effect", "<f8")])


@dataclass
class Found:
    tokens: int = 0
    words: int = 0
    mask: int = 0  # of the part of `seen` that is in use


class Texts(NamedTuple):
    """It holds where a batch's texts are, and the tokens of the row that was read last."""

    cells: Records
    spans: Ints  # row by text: its first cell, and the one after its last
    columns: Ints  # by text
    names: int  # the column in which each cell is a name's code, or NONE
    found: Found
    tokens: Records
    words: Records
    seen: NDArray[np.int32]  # a hash table of positions among the tokens
    starts: Ints  # of each text's tokens, and then their end
    logits: Floats  # text by class, and then a row of working space

    @classmethod
    def of(
        cls, cells: Records, spans: Ints, columns: Ints, names: int, most: int, classes: int
    ) -> "Texts":
        """No row's texts have more than `most` cells."""
        room = _most_tokens(most, len(columns))
        work = np.empty(room, TOKEN), np.empty(room, WORD_FOUND), np.empty(4 * room, np.int32)
        by_text = np.zeros(len(columns) + 1, np.int64), np.empty((len(columns) + 1, classes))
        return cls(cells, spans, columns, names, as_record(Found()), *work, *by_text)


@shared
def _most_tokens(cells: int, texts: int) -> int:
    return 2 * CELL_BYTES * cells + 4 * texts + 1


_none = np.zeros(0, CELL), np.zeros((0, 0, 2), np.int64), np.zeros(0, np.int64)
NO_TEXTS = Pinned(Texts.of(*_none, NONE, 0, 0))


def keys_of(column: int, phrases: bytes) -> NDArray[np.uint32]:
    """Give the keys of all their tokens but the length, which says nothing of whose they are."""
    cells = np.zeros(size := len(phrases) // CELL_BYTES + 1, CELL)
    cells["value"] = np.frombuffer(phrases.ljust(CELL_BYTES * size, b"\0"))
    texts = Texts.of(cells, np.array([[[0, size]]]), np.array([column]), NONE, size, 0)
    read_tokens(Pinned(texts), 0)
    return texts.tokens["key"][: texts.found.tokens - 1]


def hash_of_phrase(phrase: bytes) -> int:
    """As `_read_text` makes it. It fits a signed integer, and doesn't tell the words."""
    return int(_chained(map(_chained, phrase.split())).view(np.int64))


def key_of_phrase(column: int, phrase: int) -> int:
    """As `_add` makes it, from `hash_of_phrase`."""
    return max(int(_chained([phrase % 2**64, 0], column << 3 | PHRASE)) >> 32, 1)


def _chained(parts: Iterable[int | np.uint64], first: int = 0) -> np.uint64:
    with np.errstate(over="ignore"):
        return reduce(unwrap(_mixed), map(np.uint64, parts), np.uint64(first))


@kernel
def read_tokens(pinned: Pinned[Texts], row: int) -> None:
    """Each token is listed once. The squares of each text's tokens' sizes sum to 1."""
    texts = pinned.value
    found, spans, cells = texts.found, texts.spans[row], 0
    for text in range(len(spans)):
        cells += spans[text, 1] - spans[text, 0]
    found.tokens, found.words, found.mask = 0, 0, 1
    while found.mask < _most_tokens(cells, len(spans)):
        found.mask = 2 * found.mask + 1
    texts.seen[: found.mask + 1] = NONE
    for text, column in enumerate(texts.columns):
        own, first = texts.cells[spans[text, 0] : spans[text, 1]], found.tokens
        if column == texts.names:
            for cell in own:
                _add_word(texts, column, np.uint64(cell.value), cell.value)
        elif len(own):
            _read_text(texts, column, own)
        squares = 0.0
        for token in texts.tokens[first : found.tokens]:
            squares += token.size * token.size
        for token in texts.tokens[first : found.tokens]:
            token.size /= np.sqrt(squares)
        texts.starts[text + 1] = found.tokens


@inlined
def _read_text(texts: Texts, column: int, cells: Records) -> None:
    word = previous = phrase = np.uint64(0)
    run, letters, position, first = np.uint64(SPACE), 1, 0, texts.found.tokens
    for at in range(CELL_BYTES * len(cells)):
        byte = bits_of(cells[at >> 3].value) >> 8 * (at & 7) & 255
        if byte >> 6 == 2:  # it goes on with a letter
            run ^= np.uint64((np.int64(run) & 1023) * 66 + byte & 0xFFFF)
        elif word or byte > SPACE:
            if letters >= RUN_LETTERS:
                _add(texts, column, RUN, run)
            # What digits a number has matters less than how many.
            letter = ZERO if 0 <= byte - ZERO < 10 else max(byte, SPACE)
            run, letters = run << np.uint64(LETTER_BITS) | np.uint64(letter), letters + 1
        if byte > SPACE:
            word = _mixed(word, np.uint64(byte))
        elif word:
            if letters > RUN_LETTERS:
                _add(texts, column, RUN, run)
            _add(texts, column, PAIR, _mixed(previous, word))
            phrase = _mixed(phrase, word)
            if byte < SPACE:
                _add(texts, column, PHRASE, phrase)
            owner = _add_word(texts, column, word, position)
            for token in texts.tokens[first : texts.found.tokens]:
                token.word = owner
            previous, phrase = (word, phrase) if byte == SPACE else (np.uint64(0), np.uint64(0))
            word, run, letters = np.uint64(0), np.uint64(SPACE), 1
            position, first = position + 1, texts.found.tokens
    _add(texts, column, LENGTH, np.uint64(bits_of(float(position)) >> 52))  # its doublings


@inlined
def _add_word(texts: Texts, column: int, word: np.uint64, value: float) -> int:
    """Returns its position among the words, which a repeat shares."""
    token, found = texts.tokens[_add(texts, column, WORD, word)], texts.found
    if token.word == NONE:
        own, token.word = texts.words[found.words], found.words
        own.column, own.value, found.words = column, value, found.words + 1
    return int(np.int64(token.word))


@inlined
def _add(texts: Texts, column: int, kind: int, content: np.uint64) -> int:
    """Returns its position among the tokens."""
    hashed = _mixed(_mixed(np.uint64(column << 3 | kind), content), np.uint64(0))
    key, found, seen = max(int(np.int64(hashed >> np.uint64(32))), 1), texts.found, texts.seen
    place = key & found.mask
    while seen[place] != NONE:
        if texts.tokens[seen[place]].key == key:
            return int(np.int64(seen[place]))
        place = place + 1 & found.mask
    token, seen[place] = texts.tokens[found.tokens], found.tokens
    token.key, token.word, token.size, found.tokens = key, NONE, SIZES[kind], found.tokens + 1
    return found.tokens - 1


@inlined
def _mixed(hashed: np.uint64, more: np.uint64) -> np.uint64:
    mixed = (hashed * MULTIPLIER + more + np.uint64(1)) * MULTIPLIER
    return mixed ^ mixed >> np.uint64(32)

"""Splitting text, tags and bags of words into the words that are learned, in any script."""

import re
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import Any
from unicodedata import normalize

from granulo.pipeline.decoding.memo import remembered
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs import meanings

MOST_BYTES = 2**15  # of one value's words
MOST_COUNT = 100  # of a word in a bag
NAMES = "(names)"  # the feature whose words are the names of an event's other features
CONTROLS = r"\s\x00-\x1f\x7f"
# Each of these stands alone: punctuation, symbols, and the characters of Chinese and Japanese.
# `\w` would not do for the rest, as it cuts Hindi and Thai at every vowel.
SINGLES = r"!-/:-@\[-`{-~\xa1-\xbf\u060c\u061f\u0964\u2000-\u2bff\u3000-\u9fff\U0001f000-\U0001faff"
LETTERS = f"[^{CONTROLS}{SINGLES}]+"
WORD = re.compile(f"{LETTERS}(?:'{LETTERS})?|[^{CONTROLS}]")


def words_in(text: str) -> list[str]:
    return WORD.findall(normalize("NFKC", text).casefold().replace("\u2019", "'"))


def count_words(text: str) -> int:
    """Without numbers and punctuation."""
    return sum(word[0].isalpha() for word in words_in(text[:200]))


def is_bag(counts: dict[Any, Any]) -> bool:
    """Some word is there just once, which sets it apart from most other objects of numbers."""
    values = counts.values()
    is_count = (type(n) in (int, float, bool) and n in range(MOST_COUNT + 1) for n in values)
    return all(is_count) and 1 in values


def _spaced_words(raw: bytes) -> bytes:
    """From MessagePack to what `models/ensemble/words/tokens.py` reads. Missing gives nothing."""
    match value := unpack(raw):
        case str(text) | {"category": str(text)}:
            is_missing = meanings.is_missing(text, meanings.MISSING_CATEGORY)
            text = "" if is_missing else " ".join(words_in(text))
        case list() | dict():
            tags = filter(value.get, value) if type(value) is dict else value
            phrases = {" ".join(words_in(str(tag))) for tag in tags if type(tag) in (str, int)}
            text = "\n".join(sorted(phrases - {""}))
        case _:
            text = (
                " ".join(words_in(meanings.as_name(value)))
                if isinstance(value, int | float)
                else ""
            )
    # The encoder makes room by the size of the value, so its growth is bounded.
    return text.encode()[: min(4 * len(raw), MOST_BYTES - 1)] + b"\n" if text else b""


spaced_words = remembered(_spaced_words, 2**14)


@lru_cache(maxsize=2)  # a prediction's reasons ask for the same ones
def words_of(raw: bytes) -> list[str]:
    return spaced_words(raw).decode(errors="replace").split()


def phrases_of(value: Any) -> list[bytes]:
    """As a row holds them: one for a text, and one for each tag."""
    return _spaced_words(pack(value)).splitlines()


def shortened(value: Any, most: int) -> Any:
    """The first characters, or the first tags that fit. A value that fits is returned itself."""
    match value:
        case str() if len(value) > most:
            return value[:most]
        case {"category": str(text)}:
            return {"category": text[:most]} if len(text) > most else value
        case list() | dict():
            sizes = accumulate(len(tag) if type(tag) is str else 0 for tag in value)
            if (kept := len(list(takewhile(most.__ge__, sizes)))) < len(value):
                return value[:kept] if isinstance(value, list) else dict(list(value.items())[:kept])
    return value

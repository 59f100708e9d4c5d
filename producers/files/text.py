"""A file's lines, whatever its compression, encoding and line ends."""

import io
import logging
from collections.abc import Iterator
from typing import cast

import chardet
from xopen import xopen

from producers.source import SourceError

log = logging.getLogger(__name__)

HEAD_BYTES = 64 * 1024
LINE_CHARACTERS = 16 * 2**20
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16")
UNICODE_OR_WINDOWS = (*UNICODE, "cp1252")


def read_lines(path: str, encodings: tuple[str, ...]) -> Iterator[str]:
    """`-` is standard input. Bytes that the encoding lacks come as lone surrogates."""
    number = 0
    try:
        with xopen(path, "rb", threads=0) as stream:
            buffered = io.BufferedReader(cast(io.RawIOBase, stream), HEAD_BYTES)
            guess = chardet.detect(
                buffered.peek(), include_encodings=encodings, no_match_encoding="utf-8"
            )
            # A file that starts as ASCII may have accents further on.
            is_utf8 = guess["encoding"] in ("ascii", "utf-8", None)
            encoding = "utf-8-sig" if is_utf8 else guess["encoding"]
            if not is_utf8:
                log.info("Reading %s as %s", path, encoding)
            text = io.TextIOWrapper(buffered, encoding, "surrogateescape")
            while line := text.readline(LINE_CHARACTERS):
                number += 1
                if len(line) == LINE_CHARACTERS:
                    raise SourceError(f"line {number} is over {LINE_CHARACTERS:,} characters long")
                yield line
    except SourceError:
        raise
    except Exception as error:  # each codec has errors of its own
        place = f" after line {number}" if number else ""
        cause = getattr(error, "strerror", None) or error
        raise SourceError(f"it can't be read{place}: {cause}") from error

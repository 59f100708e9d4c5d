"""A file's lines, whatever its compression, encoding and line ends."""

import codecs
import io
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from xopen import xopen

from granulo.producers.files.growth import GrowthLimit
from granulo.producers.source import SourceError, unreadable

log = logging.getLogger(__name__)

HEAD_BYTES = 64 * 1024
PIECE_BYTES = 2**19
SIGNATURE_BYTES = 512  # within which a spreadsheet or an archive has a run of zeros
LINE_CHARACTERS = 16 * 2**20
UNDECODED = re.compile("[\udc80-\udcff]")
UTF8 = ("ascii", "utf-8", "utf-8-sig")  # a file that starts as ASCII may have accents further on
UNICODE = (*UTF8, "utf-16")
UNICODE_OR_WINDOWS = (*UNICODE, "cp1252")


def read_text(path: str, encodings: tuple[str, ...]) -> Iterator[str]:
    """Give many lines at a time, each with its end. `-` is standard input.

    Bytes that the encoding lacks come as lone surrogates.
    """
    number, rest, limit = 0, "", GrowthLimit(path)
    try:
        with _opened(path) as stream:
            for piece in _decoded(stream, encodings, is_live=not Path(path).is_file()):
                end = piece.rfind("\n") + 1
                if len(rest) + (piece.find("\n") if end else len(piece)) >= LINE_CHARACTERS:
                    most = f"{LINE_CHARACTERS:,}"
                    raise SourceError(f"line {number + 1} is over {most} characters long")
                limit.add(len(piece), lines := piece.count("\n"))
                if end:
                    yield rest + piece[:end]
                    number, rest = number + lines, ""
                rest += piece[end:]
        if rest:
            yield rest + "\n"
    except SourceError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise unreadable(error, unit="line", done=number) from error


def with_stand_ins(texts: Iterable[str]) -> Iterator[str]:
    """Put U+FFFD in place of each byte that could not be decoded, so that its row is kept."""
    number, has_warned = 1, False
    for text in texts:
        if found := not text.isascii() and UNDECODED.search(text):
            if not has_warned:
                log.warning(
                    "Line %d: its encoding differs from the first lines', so some letters are "
                    "lost. To keep them, save it as UTF-8.",
                    number + text.count("\n", 0, found.start()),
                )
            text, has_warned = UNDECODED.sub("\ufffd", text), True
        number += 0 if has_warned else text.count("\n")
        yield text


def lines_of(texts: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, texts))


def peeked(texts: Iterator[str], count: int) -> tuple[list[str], Iterator[str]]:
    """Give that many first lines, and all the texts again, with those lines in the first."""
    taken, found = [], 0
    while found < count and (text := next(texts, None)):
        taken.append(text)
        found += text.count("\n")
    head = [line + "\n" for line in "".join(taken).split("\n", count)[:-1]]
    return head, chain(["".join(taken)], texts)


def _opened(path: str) -> Any:
    if not path.lower().endswith(".zip"):
        return xopen(path, "rb", threads=0)
    with zipfile.ZipFile(path) as archive:
        files = [f for f in archive.infolist() if not f.is_dir() and "__MACOSX/" not in f.filename]
        if len(files) != 1:
            raise SourceError(f"it holds {len(files)} files; unpack it, and name the one to read")
        return archive.open(files[0])


def _decoded(stream: Any, encodings: tuple[str, ...], is_live: bool) -> Iterator[str]:
    # JSON is UTF-8, so events on a live pipe needn't wait until there are enough to judge by.
    head = b"" if stream.peek(1).startswith((b"{", b"[{")) else stream.read(HEAD_BYTES)
    decoder = codecs.getincrementaldecoder(_encoding(head, encodings))("surrogateescape")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    read = partial(stream.read1 if is_live else stream.read, PIECE_BYTES)
    yield from map(newlines.decode, chain([head], iter(read, b"")))
    yield newlines.decode(b"", final=True)


def _encoding(head: bytes, encodings: tuple[str, ...]) -> str:
    encoding = "ascii"
    if not head.isascii() or b"\0" in head:
        import chardet  # takes a while

        guess = chardet.detect(head, include_encodings=encodings, no_match_encoding="utf-8")
        encoding = (guess["encoding"] or encoding).lower()
    if head[:1] == b"\0" and head[5:6] == b"{":
        raise SourceError(
            "its lines start with a schema registry's prefix; read the topic itself, as "
            "kafka:TOPIC with registry.url"
        )
    if b"\0\0" in head[:SIGNATURE_BYTES] and encoding != "utf-16":
        raise SourceError(
            "it is not text; save a spreadsheet as .xlsx or CSV, and unpack an archive"
        )
    if encoding in UTF8:
        return "utf-8-sig"
    log.info("Decoding the text as %s", encoding)
    return encoding

"""A file's lines, whatever its compression, encoding and line ends."""

import io
import logging
import zipfile
from collections.abc import Iterator
from typing import Any

import chardet
from xopen import xopen

from granulo.producers.source import SourceError

log = logging.getLogger(__name__)

HEAD_BYTES = 64 * 1024
SIGNATURE_BYTES = 512  # within which a spreadsheet or an archive has a run of zeros
LINE_CHARACTERS = 16 * 2**20
UTF8 = ("ascii", "utf-8", "utf-8-sig")  # a file that starts as ASCII may have accents further on
UNICODE = (*UTF8, "utf-16")
UNICODE_OR_WINDOWS = (*UNICODE, "cp1252")


def read_lines(path: str, encodings: tuple[str, ...]) -> Iterator[str]:
    """`-` is standard input. Bytes that the encoding lacks come as lone surrogates."""
    number = 0
    try:
        with _unpacked(path) as stream:
            text = _decoded(stream, encodings)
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


def _unpacked(path: str) -> Any:
    if not path.lower().endswith(".zip"):
        return xopen(path, "rb", threads=0)
    with zipfile.ZipFile(path) as archive:
        files = [f for f in archive.infolist() if not f.is_dir() and "__MACOSX/" not in f.filename]
        if len(files) != 1:
            raise SourceError(f"it holds {len(files)} files; unpack it, and name the one to read")
        return archive.open(files[0])


def _decoded(stream: Any, encodings: tuple[str, ...]) -> io.TextIOWrapper:
    # JSON is UTF-8, so events on a live pipe needn't wait until there are enough to judge by.
    if stream.peek(1).startswith((b"{", b"[{")):
        return io.TextIOWrapper(stream, "utf-8", "surrogateescape")
    buffered = io.BufferedReader(stream, HEAD_BYTES)
    head = buffered.peek()
    guess = chardet.detect(head, include_encodings=encodings, no_match_encoding="utf-8")
    encoding = (guess["encoding"] or "ascii").lower()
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
        return io.TextIOWrapper(buffered, "utf-8-sig", "surrogateescape")
    log.info("Decoding the text as %s", encoding)
    return io.TextIOWrapper(buffered, encoding, "surrogateescape")

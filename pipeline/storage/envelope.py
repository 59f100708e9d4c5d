"""The wrapping of stored state: a mark, the format's version and a checksum."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from isal.isal_zlib import crc32

from granulo.pipeline.errors import PipelineError

FORMAT_VERSION = 3
MARK = b"GRNL"
HEADER = struct.Struct("<4sII")


class UnreadableStateError(PipelineError):
    """Stored state is damaged, or comes from a later release."""


def seal(payload: bytes, version: int = FORMAT_VERSION) -> bytes:
    return HEADER.pack(MARK, version, crc32(payload)) + payload


def version_of(sealed: bytes) -> int:
    if len(sealed) < HEADER.size or not sealed.startswith(MARK):
        raise UnreadableStateError("it is not Granulo's state")
    version: int = HEADER.unpack_from(sealed)[1]
    if not 1 <= version <= FORMAT_VERSION:
        raise UnreadableStateError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "run the release that wrote it, or a later one"
        )
    return version


def unseal(sealed: bytes) -> memoryview:
    payload = memoryview(sealed)[HEADER.size :]
    if not sealed.startswith(HEADER.pack(MARK, version_of(sealed), crc32(payload))):
        raise UnreadableStateError("it is damaged (its checksum is wrong)")
    return payload


@contextmanager
def reading_contents() -> Iterator[None]:
    """For what is inside a sound envelope."""
    try:
        yield
    except (LookupError, OverflowError, TypeError, ValueError, struct.error) as error:
        raise UnreadableStateError(f"its contents are not as expected ({error})") from error

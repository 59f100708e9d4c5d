"""The wrapping of stored state: a mark, the format's version and a checksum."""

import struct
import zlib

from granulo.pipeline.errors import PipelineError

FORMAT_VERSION = 1
MARK = b"GRNL"
HEADER = struct.Struct("<4sII")


class UnreadableStateError(PipelineError):
    """Stored state is damaged, or comes from a later release."""


def seal(payload: bytes) -> bytes:
    return HEADER.pack(MARK, FORMAT_VERSION, zlib.crc32(payload)) + payload


def unseal(sealed: bytes) -> bytes:
    if len(sealed) < HEADER.size or not sealed.startswith(MARK):
        raise UnreadableStateError("it is not Granulo's state")
    _, version, checksum = HEADER.unpack_from(sealed)
    if version != FORMAT_VERSION:
        raise UnreadableStateError(
            f"it has format version {version}, and this release reads version {FORMAT_VERSION}; "
            "run the release that wrote it, or a later one"
        )
    payload = sealed[HEADER.size :]
    if zlib.crc32(payload) != checksum:
        raise UnreadableStateError("it is damaged (its checksum is wrong)")
    return payload

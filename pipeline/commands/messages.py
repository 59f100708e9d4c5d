"""Commands to a stream. They are records on the events topic, so they apply between two events.

A header marks one, so that no event's content can pass for it. A model that a command needs goes
ahead of it, in pieces. So the log alone decides the result, whichever worker applies it.
"""

import zlib
from collections.abc import Iterator
from enum import StrEnum

import msgspec
import zstandard

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.inputs.wire import HeaderNames
from granulo.pipeline.storage.forgotten import Entity

COMMAND_HEADER = "granulo-command"
PIECE_BYTES = 2**19
MOST_PACKED_BYTES = 2**27  # of the models that wait for their command, on one partition
MOST_MODEL_BYTES = 2**29
MOST_UPLOADS = 64
FIRST, LATER = b"\0", b"\1"  # what a piece starts with
ERASED = "events", "histories", "vocabularies", "removed_streams"  # in `forget`'s confirmation


class Command(StrEnum):
    RESET = "reset"
    PAUSE = "pause"
    RESUME = "resume"
    UPLOAD = "upload"  # a piece of a model
    START = "start"  # afresh, from the uploaded model
    ROLLBACK = "rollback"  # to the uploaded model
    FORGET = "forget"  # an entity, in all the streams of a partition

    @property
    def headers(self) -> list[tuple[str, bytes]]:
        return [(COMMAND_HEADER, self.encode())]


class Upload(msgspec.Struct):
    """The value of a command that needs a model."""

    checksum: int
    timestamp: int = 0  # of the last record that the model has had
    forgotten: int = 0  # how many of the partition's forgotten entities it is known to lack


COMMANDS = {command.headers[0]: command for command in Command}
COMMAND_HEADERS = HeaderNames(COMMAND_HEADER)


def commands_in(records: Records) -> dict[int, Command]:
    """Find the commands, by position."""
    marked = records.headers_named(COMMAND_HEADERS).items()
    return {at: COMMANDS[headers[0]] for at, headers in marked if headers[0] in COMMANDS}


def pack(model: bytes) -> bytes:
    return zstandard.compress(model, level=1)


def with_model(
    command: Command, packed: bytes, timestamp: int = 0, forgotten: int = 0
) -> Iterator[tuple[bytes, Command]]:
    """The values and the commands of the records to send."""
    for start in range(0, len(packed), PIECE_BYTES):
        yield (LATER if start else FIRST) + packed[start : start + PIECE_BYTES], Command.UPLOAD
    yield msgspec.json.encode(Upload(zlib.crc32(packed), timestamp, forgotten)), command


def entity_in(value: bytes | None) -> Entity:
    try:
        return msgspec.json.decode(value if isinstance(value, bytes) else b"", type=Entity)
    except ValueError as error:
        raise RefusedError(Cause.MALFORMED, f"the command names no entity: {error}") from None


class Uploads:
    """Those of one partition. The oldest gives way, as its sender may have stopped halfway."""

    def __init__(self) -> None:
        self.has_changed = False
        self._packed: dict[str, bytearray] = {}  # by stream

    def add(self, stream: str, piece: bytes | None) -> None:
        if not isinstance(piece, bytes) or piece[:1] not in (FIRST, LATER):
            raise RefusedError(Cause.MALFORMED, "the command has no piece of a model")
        packed, uploads = self._packed.pop(stream, bytearray()), self._packed
        packed[0 if piece[:1] == FIRST else len(packed) :] = piece[1:]
        uploads[stream], self.has_changed = packed, True
        while len(uploads) > MOST_UPLOADS or sum(map(len, uploads.values())) > MOST_PACKED_BYTES:
            del uploads[next(iter(uploads))]

    def take(self, stream: str, value: bytes | None) -> tuple[bytes, Upload]:
        """The model for the command that has this value, and what that says of it."""
        packed, self.has_changed = self._packed.pop(stream, b""), True
        try:
            if not isinstance(value, bytes):
                raise ValueError
            if zlib.crc32(packed) != (upload := msgspec.json.decode(value, type=Upload)).checksum:
                raise ValueError
            if not 0 <= zstandard.frame_content_size(packed) <= MOST_MODEL_BYTES:
                raise RefusedError(Cause.OVER_LIMIT, "the command's model is too large")
            return zstandard.decompress(packed), upload
        except (ValueError, zstandard.ZstdError):
            problem = "the command's model has not come whole; send the command again"
            raise RefusedError(Cause.MALFORMED, problem) from None

    def clear(self) -> None:
        self.has_changed |= bool(self._packed)
        self._packed = {}

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._packed)

    def restore(self, state: memoryview) -> None:
        self._packed = msgspec.msgpack.decode(state, type=dict[str, bytearray])

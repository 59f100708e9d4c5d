"""The list of a stream's earlier versions, as a checkpoint stores it."""

import math

import msgspec

from granulo.pipeline.outputs.metrics.standing import Standing
from granulo.pipeline.storage.envelope import reading_contents, unseal

PIECE_BYTES = 2**19  # of a version, in one record of the history topic


class Version(msgspec.Struct):
    number: int
    time: float  # the timestamp of the last record that it has had, in seconds since 1970
    kept_at: float
    before: str | None  # the command that displaced it
    events: int
    standing: Standing
    slot: int  # its keys are used again, so that a crash leaves no more of them behind
    size: int
    checksum: int
    applied_at: float | None = None  # when the worker took that record; 0.2.0 didn't store it
    reached: int = 0  # its stream's `version`, which its next prediction would have had
    era: int = 0  # rises with each reset and rollback
    forgotten: int = 0  # how many entities its partition had forgotten

    @property
    def as_of(self) -> float:
        """It has had nothing that came later. A record's timestamp, which may be old, can't say."""
        return self.kept_at if self.applied_at is None else self.applied_at

    def keys(self, partition: int, stream: str) -> list[str]:
        pieces = range(math.ceil(self.size / PIECE_BYTES))
        return [f"{partition}/{self.slot}/{piece}/{stream}" for piece in pieces]


def next_era(versions: list[Version]) -> int:
    """Returns that of the stream that has these versions."""
    return versions[-1].era + bool(versions[-1].before) if versions else 0


def read_versions(part: bytes) -> list[Version]:
    """Oldest first."""
    with reading_contents():
        return msgspec.msgpack.decode(unseal(part), type=list[Version])

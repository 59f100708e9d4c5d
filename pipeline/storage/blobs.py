"""A part as it lies in the changelog: compressed, where that is worth it."""

from typing import NamedTuple

import zstandard

from granulo.pipeline.storage.envelope import UnreadableStateError

LEVEL = 1


class Blob(NamedTuple):
    data: bytes = b""
    inflated: int = 0  # its size then, or 0 if it is not compressed

    @classmethod
    def smallest(cls, content: bytes) -> "Blob":
        # The result comes in a buffer as large as the content, which a copy leaves behind.
        data = bytes(memoryview(zstandard.compress(content, LEVEL)))
        return cls(data, len(content)) if len(data) < len(content) else cls(content)

    @property
    def size(self) -> int:
        return self.inflated or len(self.data)

    @property
    def content(self) -> bytes:
        if not self.inflated:
            return self.data
        # Format 2 appended frames to its patches.
        frames = zstandard.ZstdDecompressor().stream_reader(self.data, read_across_frames=True)
        try:
            return frames.read(self.inflated)
        except zstandard.ZstdError as error:
            raise UnreadableStateError(f"a part can't be decompressed ({error})") from error

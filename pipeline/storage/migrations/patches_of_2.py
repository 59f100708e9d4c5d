"""Format 2 left a large part as it was, and stored the blocks that had changed in another part."""

import struct

import numpy as np

SUFFIX = ".patches"  # after the name of the part that they are for
HEAD = struct.Struct("<QI")  # the new length, and the number of blocks, whose positions follow
BLOCK, POSITION = np.dtype("V16"), np.dtype("<u4")


def patched(content: bytes, patches: bytes) -> bytes:
    """Applies the patches, which lie end to end, oldest first."""
    result, start = bytearray(content), 0
    while start < len(patches):
        length, count = HEAD.unpack_from(patches, start)
        result += bytes(max(length - len(result), 0) + BLOCK.itemsize)  # for a whole last block
        changed = np.frombuffer(patches, POSITION, count, start + HEAD.size)
        start += HEAD.size + changed.nbytes
        blocks = np.frombuffer(patches, BLOCK, count, start)
        np.frombuffer(result, BLOCK, len(result) // BLOCK.itemsize)[changed] = blocks
        start += blocks.nbytes
        del result[length:]
    return bytes(result)

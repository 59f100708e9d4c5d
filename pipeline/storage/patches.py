"""The difference between two versions of some bytes, as the blocks that changed."""

import struct

import numpy as np
from numpy.typing import NDArray

HEAD = struct.Struct("<QI")  # the new length, and the number of blocks, whose positions follow
BLOCK = np.dtype("V16")
POSITION = np.dtype("<u4")


def make_patch(old: bytes, new: bytes) -> bytes:
    before, after = _blocks(old, len(new)), _blocks(new, len(new))
    halves_differ = before.view(np.uint64) != after.view(np.uint64)
    changed = np.flatnonzero(halves_differ.view(np.uint16))
    if len(old) == len(new) and not len(changed):
        return b""
    return (
        HEAD.pack(len(new), len(changed))
        + changed.astype(POSITION).tobytes()
        + after[changed].tobytes()
    )


def apply_patches(content: bytes, patches: bytes) -> bytes:
    """`patches` are end to end, oldest first."""
    blocks, length, start = _blocks(content, len(content)), len(content), 0
    while start < len(patches):
        new_length, count = HEAD.unpack_from(patches, start)
        if new_length != length:
            blocks, length = _blocks(blocks.tobytes()[:length], new_length), new_length
        changed = np.frombuffer(patches, POSITION, count, start + HEAD.size)
        start += HEAD.size + changed.nbytes
        blocks[changed] = np.frombuffer(patches, BLOCK, count, start)
        start += count * BLOCK.itemsize
    return blocks.view(np.uint8)[:length].tobytes()


def _blocks(content: bytes, length: int) -> NDArray[np.void]:
    """Cut to this length, or padded to it with zeros, and then to a whole block."""
    padded = np.zeros(length + -length % BLOCK.itemsize, np.uint8)
    kept = np.frombuffer(content, np.uint8)[:length]
    padded[: len(kept)] = kept
    return padded.view(BLOCK)

"""Reading MessagePack in kernels. Its layout is in the specification at msgpack.org."""

import numpy as np

from granulo.models.arrays import Bytes
from granulo.models.extremes import float_of
from granulo.models.runtime.kernel import checked
from granulo.pipeline.formats.schema import unpack as unpack

NULL, WHOLE, NUMBER, PAIR, TEXT, OTHER, LIST, MAP = range(8)  # a pair is a list of two numbers
NIL, FLOAT64, UINT64 = 0xC0, 0xCB, 0xCF
UNSIGNED, SIGNED, EXTENSION = range(3)


def _heads() -> np.ndarray:
    """By a value's first byte: its kind, the bytes that follow, how to read them, and its count."""
    heads = np.array([(OTHER, 0, UNSIGNED, 0)] * 256)
    for first, count, kind in (0, 128, WHOLE), (0x80, 16, MAP), (0x90, 16, LIST), (0xA0, 32, TEXT):
        heads[first : first + count] = [(kind, 0, UNSIGNED, n) for n in range(count)]
    heads[0xE0:] = [(WHOLE, 0, UNSIGNED, n) for n in range(-32, 0)]
    heads[0xD4:0xD9] = [(OTHER, 0, EXTENSION, n) for n in (1, 2, 4, 8, 16)]
    for first, kind, way, sizes in (
        (NIL, NULL, UNSIGNED, [0]),
        (0xC4, OTHER, UNSIGNED, [1, 2, 4]),
        (0xC7, OTHER, EXTENSION, [1, 2, 4]),
        (FLOAT64, NUMBER, UNSIGNED, [8]),
        (0xCC, WHOLE, UNSIGNED, [1, 2, 4, 8]),
        (0xD0, WHOLE, SIGNED, [1, 2, 4, 8]),
        (0xD9, TEXT, UNSIGNED, [1, 2, 4]),
        (0xDC, LIST, UNSIGNED, [2, 4]),
        (0xDE, MAP, UNSIGNED, [2, 4]),
    ):
        heads[first : first + len(sizes)] = [(kind, size, way, 0) for size in sizes]
    return heads.astype(np.int8)


HEADS = _heads()


@checked
def read_head(data: Bytes, at: int) -> tuple[int, int, int]:
    """Returns a value's kind, its bits or its length, and where its contents start."""
    first = data[np.uint64(at)]
    kind, size, way, count = HEADS[first, 0], HEADS[first, 1], HEADS[first, 2], int(HEADS[first, 3])
    for position in range(at + 1, at + 1 + size):
        count = count << 8 | data[np.uint64(position)]
    if way == SIGNED:
        count = count << 64 - 8 * size >> 64 - 8 * size
    return int(kind), count + (way == EXTENSION), at + 1 + size


@checked
def number_of(data: Bytes, at: int, kind: int, bits: int) -> float:
    if kind == NUMBER:
        return float_of(bits)
    return float(np.uint64(bits)) if data[at] == UINT64 else float(bits)


@checked
def end_of(data: Bytes, kind: int, count: int, at: int) -> int:
    """Of the value whose head has just been read."""
    left = 0
    while True:
        at += count if kind in (TEXT, OTHER) else 0
        left += count if kind == LIST else 2 * count if kind == MAP else 0
        if not left:
            return at
        kind, count, at = read_head(data, at)
        left -= 1


@checked
def write_digits(target: Bytes, at: int, magnitude: np.uint64, least: int) -> int:
    """At least that many. Returns the position after them."""
    size, rest = 1, magnitude // np.uint64(10)
    while rest or size < least:
        size, rest = size + 1, rest // np.uint64(10)
    for position in range(at + size - 1, at - 1, -1):
        target[np.uint64(position)] = np.uint64(48) + magnitude % np.uint64(10)
        magnitude //= np.uint64(10)
    return at + size


@checked
def spell_whole(data: Bytes, start: int, target: Bytes, at: int) -> int:
    """Write a whole number in decimals. Returns the position after it."""
    _, bits, _ = read_head(data, start)
    is_negative = bits < 0 and data[start] != UINT64
    target[at] = 45
    return write_digits(target, at + is_negative, np.uint64(-bits if is_negative else bits), 1)

"""A kernel's cache of what a Python function has answered. No result depends on what it holds."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Bytes, Ints, Records
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import checked

SLOT_BITS = 13
LONGEST_REMEMBERED = 64  # bytes
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Memo(NamedTuple):
    """A question is known by its hash, whose seed is secret so that none can pass for another."""

    function: int  # its owner keeps it alive
    seed: int
    context: Ints  # two numbers that are part of the question, for the function to read
    questions: NDArray[np.uint64]
    answers: Records

    @classmethod
    def of(cls, function: Callable[[bytes], bytes], answer: np.dtype[Any]) -> "Memo":
        slots = np.zeros(2**SLOT_BITS, np.uint64), np.zeros(2**SLOT_BITS, answer)
        return cls(id(function), secrets.randbits(63), np.zeros(2, np.int64), *slots)


def remembered(function: Callable[[bytes], bytes], most: int) -> Callable[[bytes], bytes]:
    """The function, with a cache of its answers to short questions."""

    class Answers(dict[bytes, bytes]):
        def __missing__(self, question: bytes) -> bytes:
            answer = function(question)
            if len(self) >= most:
                self.clear()
            if len(question) <= LONGEST_REMEMBERED:
                self[question] = answer
            return answer

    return Answers().__getitem__


@checked
def recall(memo: Memo, data: Bytes, start: int, end: int, first: int, second: int) -> int:
    """Returns the position of the answer, which holds until the next call."""
    question = _mixed(np.uint64(memo.seed + end - start), np.uint64(first << 32 | second))
    for word_end in range(start + 8, end + 8, 8):
        question = _mixed(question, _word(data, word_end - 8, min(word_end, end)))
    slot = np.int64(question >> np.uint64(64 - SLOT_BITS))
    if memo.questions[slot ^ 1] == question:
        return int(slot ^ 1)
    if memo.questions[slot] != question:
        # Its neighbour takes the one that was here, or two names would oust each other for ever.
        if memo.questions[slot]:
            memo.questions[slot ^ 1] = memo.questions[slot]
            memo.answers[slot ^ 1] = memo.answers[slot]
        memo.context[0], memo.context[1] = first, second
        ask(memo.function, data, start, end, memo.answers[slot : slot + 1])
        memo.questions[slot] = question
    return int(slot)


@checked
def _word(data: Bytes, start: int, end: int) -> np.uint64:
    """Up to eight bytes as a number. They are read at once, with any before them shifted out."""
    if 8 <= end <= len(data):
        return np.uint64(data[end - 8 : end].view(np.uint64)[0] >> np.uint64(8 * (start + 8 - end)))
    word = np.uint64(0)
    for position in range(end - 1, start - 1, -1):
        word = word << np.uint64(8) | data[position]
    return word


@checked
def _mixed(question: np.uint64, word: np.uint64) -> np.uint64:
    mixed = (question ^ word) * MULTIPLIER
    return (mixed ^ mixed >> np.uint64(32)) * MULTIPLIER

"""A late label is judged against what was predicted when its event came."""

import math
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from granulo.models.arrays import ABSENT, WITHHELD, Flags, Floats, Ints
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.settings import BASELINES


@cache
def answers_type(models: int) -> np.dtype[Any]:
    """Each predictor's guess, and each model's probability before it was calibrated."""
    guesses = "guesses", "<i2", (models + len(BASELINES),)
    return np.dtype([guesses, ("probabilities", "<f8", (models,))])


def pack_answers(guesses: list[int], probabilities: list[float]) -> bytes:
    return struct.pack(f"<{len(guesses)}h{len(probabilities)}d", *guesses, *probabilities)


class LateRows:
    """The rows of a batch that involve a late label."""

    def __init__(self) -> None:
        self.waiting: list[Waiting] = []  # events whose label is still to come, in order
        self.labelled: dict[int, Waiting] = {}  # by row, earlier events whose label has come

    def recall(self, labels: Ints, guesses: Ints, probabilities: Floats) -> Flags:
        """Keep the waiting rows' answers, and put the repeats' back. Returns which are repeats."""
        is_repeat, layout = np.zeros(guesses.shape[1], np.bool_), answers_type(len(probabilities))
        if self.waiting:
            answers = np.empty(guesses.shape[1], layout)
            answers["guesses"], answers["probabilities"] = guesses.T, probabilities.T
            packed = answers.view(f"V{layout.itemsize}")[labels == WITHHELD].tolist()
            for event, own in zip(self.waiting, packed, strict=True):
                event.answers = own
        if self.labelled:
            rows = np.fromiter(self.labelled, np.int64, len(self.labelled))
            answers = np.frombuffer(b"".join([e.answers for e in self.labelled.values()]), layout)
            guesses.T[rows], probabilities.T[rows] = answers["guesses"], answers["probabilities"]
            is_repeat[rows] = True
        return is_repeat


def rearranging(sources: list[int | None], models: int) -> Callable[[bytes], bytes]:
    """`sources` says where each predictor was when there were this many models, if anywhere."""

    def rearrange(answers: bytes) -> bytes:
        ((guesses, probabilities),) = np.frombuffer(answers, answers_type(models)).tolist()
        return pack_answers(
            [ABSENT if at is None else guesses[at] for at in sources],
            [math.nan if at is None else probabilities[at] for at in sources[: -len(BASELINES)]],
        )

    return rearrange


def check_stored(packed: bytes, models: int, classes: int) -> None:
    """Kernels use guesses and probabilities as indices."""
    answers = np.frombuffer(packed, answers_type(models))
    guesses, probabilities = answers["guesses"], answers["probabilities"]
    if ((guesses < ABSENT) | (guesses >= classes)).any() or (abs(probabilities - 0.5) > 0.51).any():
        raise ValueError("a waiting event's prediction is out of range")

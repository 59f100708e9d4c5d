"""What waits with an event: all that was said of it, and its derived values, as they were then."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Records
from granulo.models.forecasts import RANK, no_ranks
from granulo.pipeline.settings import BASELINES

HEADER = struct.Struct("<5H")

Sources = Sequence[int | None]  # where each was before, if anywhere


class AnswerShape(NamedTuple):
    """It heads an event's answers, since the stream may have grown by the time its label comes."""

    models: int
    forecasters: int  # the models that have ranks
    ranks: int
    derived: int
    incumbent: int = 0  # its ranks

    @classmethod
    def of(cls, packed: bytes) -> "AnswerShape":
        return cls(*HEADER.unpack_from(packed))

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype(self)

    def blank(self, events: int) -> Records:
        return np.frombuffer(bytearray(_blank(self)) * events, self.dtype)


@cache
def _dtype(shape: AnswerShape) -> np.dtype[Any]:
    return np.dtype(
        [
            ("shape", "<u2", (len(shape),)),
            ("guesses", "<i2", (shape.models + len(BASELINES),)),
            ("probabilities", "<f8", (shape.models,)),  # of those guesses, before calibration
            ("ranks", "u1", (shape.forecasters, shape.ranks * RANK.itemsize)),  # quicker as bytes
            ("derived", "<f4", (shape.derived,)),
            ("incumbent", "u1", (shape.incumbent * RANK.itemsize,)),
        ]
    )


@cache
def _blank(shape: AnswerShape) -> bytes:
    ranks, incumbent = (no_ranks(1, n)[0].view(np.uint8) for n in (shape.ranks, shape.incumbent))
    return np.array((shape, ABSENT, np.nan, ranks, np.nan, incumbent), shape.dtype).tobytes()


def converted(
    packed: bytes, shape: AnswerShape, predictors: Sources = (), forecasters: Sources = ()
) -> bytes:
    """In a shape that has more ranks or derived values, or else whose models are rearranged.

    They may be those of several events, end to end, if they have one shape.
    """
    old = np.frombuffer(packed, AnswerShape.of(packed).dtype)
    new, predictors = shape.blank(len(old)), predictors or range(old["guesses"].shape[1])
    for field in ("derived", "incumbent"):
        new[field][:, : old[field].shape[1]] = old[field]
    for field, sources in (
        ("guesses", predictors),
        ("probabilities", predictors[: -len(BASELINES)]),
        ("ranks", forecasters or range(shape.forecasters)),
    ):
        for target, source in enumerate(sources):
            if source is not None and source < old[field].shape[1]:
                value = old[field][:, source : source + 1]
                new[field][:, target : target + 1][..., : value.shape[-1]] = value
    return new.tobytes()


def check_stored(packed: bytes, present: AnswerShape, classes: int) -> None:
    """For answers of one size, end to end. Kernels use guesses and probabilities as indices."""
    shape = AnswerShape.of(packed)
    if shape.models != present.models or min(np.subtract(present, shape)) < 0 or not shape.ranks:
        raise ValueError("a waiting event has the wrong size")
    answers = np.frombuffer(packed, shape.dtype)
    ranks, incumbent = (np.frombuffer(answers[f].tobytes(), RANK) for f in ("ranks", "incumbent"))
    if (
        (answers["shape"] != shape).any()
        or _is_outside(answers["guesses"], ABSENT, classes - 1)
        or _is_outside(answers["probabilities"], -0.01, 1.01)
        or _is_outside(np.append(ranks["label"], incumbent["label"]), NONE, classes - 1)
        or _is_outside(incumbent["probability"], 0, 1)
        or _is_outside(np.nan_to_num(ranks["probability"], nan=-1), 0, 1)
    ):
        raise ValueError("a waiting event's prediction is out of range")


def _is_outside(values: NDArray[Any], least: float, most: float) -> bool:
    return bool(((values < least) | (values > most)).any())

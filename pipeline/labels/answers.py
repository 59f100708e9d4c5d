"""What waits with an event: all that was said of it, and its derived values, as they were then."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Floats, Records, Singles
from granulo.models.forecasts import MOST_RANKS, RANK, no_ranks
from granulo.models.state import StoredState
from granulo.pipeline.settings import BASELINES

Sources = Sequence[int | None]  # where each was before, if anywhere


class AnswerShape(NamedTuple):
    models: int
    forecasters: int  # the models that have ranks
    ranks: int
    derived: int
    incumbent: int = 0  # its ranks

    @property
    def size(self) -> int:
        """In bytes."""
        ranks = RANK.itemsize * (self.forecasters * self.ranks + self.incumbent)
        return 10 * self.models + 2 * len(BASELINES) + 4 * self.derived + ranks


class Answers(NamedTuple):
    """Each array has a row for each event."""

    guesses: NDArray[np.int16]  # by model, and then by baseline
    probabilities: Floats  # of the models' guesses, before calibration
    ranks: Records  # by forecaster
    derived: Singles
    incumbent: Records

    @classmethod
    def blank(cls, events: int, shape: AnswerShape) -> "Answers":
        ranks = no_ranks(events * shape.forecasters, shape.ranks)
        return cls(
            np.full((events, shape.models + len(BASELINES)), ABSENT, np.int16),
            np.full((events, shape.models), np.nan),
            ranks.reshape(events, shape.forecasters, shape.ranks),
            np.full((events, shape.derived), np.nan, np.float32),
            no_ranks(events, shape.incumbent),
        )

    @classmethod
    def restored(cls, stored: StoredState, events: int, shape: AnswerShape) -> "Answers":
        """In the stream's present shape. Kernels use them as indices, so ranges are checked."""
        widths = (stored.shape(f"answers.{name}")[1:] for name in cls._fields[1:])
        own = AnswerShape(*chain.from_iterable(widths))
        # Previews may have made room for an incumbent that the stream does not have.
        has_room = min(np.subtract(shape, own._replace(incumbent=0))) >= 0
        fits = has_room and own.models == shape.models and own.incumbent <= MOST_RANKS
        stored.require(fits, "a waiting event", "has the wrong size")
        answers = stored.load("answers", cls.blank(events, own), guesses=None)
        ranks, incumbent = answers.ranks.ravel(), answers.incumbent.ravel()
        for values, least, most in (
            (answers.guesses, ABSENT, stored.classes - 1),
            (answers.probabilities, -0.01, 1.01),
            (np.append(ranks["label"], incumbent["label"]), NONE, stored.classes - 1),
            (incumbent["probability"], 0, 1),
            (np.nan_to_num(ranks["probability"], nan=-1), 0, 1),
        ):
            is_outside = ((values < least) | (values > most)).any()
            stored.require(not is_outside, "a waiting event's prediction", "is out of range")
        return answers if own == shape else answers.converted(shape)

    @property
    def shape(self) -> AnswerShape:
        _, forecasters, ranks = self.ranks.shape
        models, derived = self.probabilities.shape[1], self.derived.shape[1]
        return AnswerShape(models, forecasters, ranks, derived, self.incumbent.shape[1])

    def converted(
        self, shape: AnswerShape, predictors: Sources = (), forecasters: Sources | None = None
    ) -> "Answers":
        """In a shape that has more room, or else whose models are rearranged."""
        new, old = Answers.blank(len(self.guesses), shape), self.shape
        predictors = predictors or range(old.models + len(BASELINES))
        forecasters = range(old.forecasters) if forecasters is None else forecasters
        new.incumbent[:, : old.incumbent] = self.incumbent[:, : shape.incumbent]
        new.derived[:, : old.derived] = self.derived[:, : shape.derived]
        for targets, values, sources in (
            (new.guesses, self.guesses, predictors),
            (new.probabilities, self.probabilities, predictors[: -len(BASELINES)]),
            (new.ranks[..., : old.ranks], self.ranks, forecasters),
        ):
            for target, source in enumerate(sources):
                if source is not None and source < values.shape[1]:
                    targets[:, target] = values[:, source]
        return new

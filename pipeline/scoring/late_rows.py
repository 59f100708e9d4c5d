"""The rows of a batch that involve a late label."""

from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np

from granulo.models.arrays import NONE
from granulo.pipeline.labels.answers import HEADER, converted
from granulo.pipeline.labels.segments import NUMBER, Waiting
from granulo.pipeline.scoring.workspace import Workspace

ANSWERS, SHAPE = attrgetter("answers"), itemgetter(slice(HEADER.size))


class LateRows:
    """A batch's answers: those that repeats bring back, and those that new events take away."""

    def __init__(
        self, work: Workspace, kept: dict[int, Waiting], repeats: dict[int, Waiting], events: int
    ) -> None:
        """It fills in what the models need. `events` counts the stream's, with this batch's."""
        self._work, self._kept, self._repeats = work, kept, repeats
        self._repeats_own = False  # of this batch's events
        if not repeats:
            return
        rows = np.fromiter(repeats, np.int64, len(repeats))
        work.origin[rows], work.is_repeat[rows] = rows, True
        numbers = np.fromiter(map(NUMBER, repeats.values()), np.int64, len(rows))
        so_far = np.cumsum(~work.is_repeat)[rows] + (events - len(work.origin) + len(rows))
        work.numbers[rows] = np.where(work.batch.replaced[rows] == NONE, numbers, so_far)
        packed = list(map(ANSWERS, repeats.values()))
        if not all(packed):
            # This batch's own events have no answers yet, so their repeats point to their rows.
            new_rows = np.flatnonzero(~work.is_repeat)
            position = numbers - (events - len(new_rows) + 1)
            work.origin[rows[position >= 0]] = new_rows[position[position >= 0]]
            rows, packed, self._repeats_own = rows[position < 0], list(filter(None, packed)), True
        answers, joined = work.answers.packed, b"".join(packed)
        if len(joined) != len(packed) * answers.itemsize:
            runs = (b"".join(run) for _, run in groupby(packed, SHAPE))
            joined = b"".join([converted(run, work.shape) for run in runs])
        answers[rows] = np.frombuffer(joined, answers.dtype)
        for values, stored in work.answers.for_models:
            values[...] = stored
        theirs, stored = work.incumbent.view(np.uint8), answers.view(work.shape.dtype)["incumbent"]
        theirs[rows] = stored[rows]  # the new events' own are there already

    def exchange(self) -> None:
        """Once the models have answered: give the repeats the rest, and the new events theirs."""
        work = self._work
        for values, stored in work.answers.for_scores if self._repeats else ():
            np.copyto(values, stored, where=work.is_repeat[:, None])
            if self._repeats_own:
                values[work.is_repeat] = values[work.origin[work.is_repeat]]
        if self._kept:
            for values, stored in work.answers.for_models + work.answers.for_scores:
                stored[...] = values
            packed = work.answers.packed.tolist()
            for row, event in self._kept.items():
                event.answers = packed[row]

"""Keeping to `decision.share` for events that are predicted, and never taken in.

A model that has stopped learning ranks events differently from how it did on the way there, so a
threshold from its past can flag none of them, or three times the share. They are counted instead.
"""

from collections import Counter, OrderedDict
from collections.abc import Sequence

import numpy as np

from granulo.models.arrays import NONE, Floats
from granulo.models.ensemble.decision import RecentChances, is_within_share
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.scoring.published import LABEL, ranks_in
from granulo.pipeline.stream import Stream

LEAST_EVENTS, LEAST_CHOSEN = 100, 4  # among the requests, before they set the threshold
REMEMBERED = 2**16  # events


class RequestShare:
    """It holds the requests since the stream last changed, whose own past decides the first few."""

    def __init__(self, stream: Stream) -> None:
        self.revision = stream.revision
        self._label, self._share = stream.decision_class, float(stream.request.share)
        self._requests = RecentChances.unused()
        self._chosen = OrderedDict[int, bool]()
        self._early = max(LEAST_EVENTS, LEAST_CHOSEN / self._share)  # requests left to the past
        self._scored: RecentChances | None = None  # stands in, if the stream had no such share
        model = stream.models.published
        if not stream.revision and RecentChances.stored_class(model.learner.state()) != self._label:
            recent = model.record.recent.with_classes(len(stream.classes))
            counts = recent.binned[self._label].sum(axis=0)
            self._scored = RecentChances.of(self._label, counts)
            self._early = min(self._early, counts.sum())

    def choose(self, asked: Sequence[Values], rows: Floats, counts: bool) -> list[bool]:
        """Say whether to flag each. `rows` is what a worker would publish.

        An event that is asked about again gets the same answer, so a retry can't change it. Those
        that only look alike, within one call, count separately.
        """
        labels, chances = ranks_in(rows)
        found = zip(
            [key for values in asked for key in _keys(values)],
            (rows.view(np.int64)[:, LABEL] == self._label).tolist(),
            (labels[:, 0] != NONE).tolist(),
            np.where(labels == self._label, chances, 0).sum(axis=1).tolist(),
            strict=True,
        )
        chosen = []
        for key, is_flagged, has_chances, chance in found:
            is_chosen = is_flagged
            if has_chances and self._scored and (self._early > 0 or not counts):
                is_chosen = is_within_share(self._scored, self._label, self._share, chance, True)
            if has_chances and counts:
                is_chosen = self._count(key, chance, is_chosen)
            chosen.append(is_chosen)
        return chosen

    def _count(self, key: int, chance: float, by_the_past: bool) -> bool:
        if key in self._chosen:
            return self._chosen[key]
        is_chosen = is_within_share(self._requests, self._label, self._share, chance, False)
        if self._early > 0:
            self._early -= 1
            self._requests.credit[0] += is_chosen - by_the_past  # to be made good later
            is_chosen = by_the_past
        self._chosen[key] = is_chosen
        if len(self._chosen) > REMEMBERED:
            self._chosen.popitem(last=False)
        return is_chosen


def _keys(values: Values) -> list[int]:
    data, items, seen, keys = values.table.data.data, values.table.items, Counter[bytes](), []
    for start, end in zip(items["start"].tolist(), items["end"].tolist(), strict=True):
        seen[text := data[start:end].tobytes()] += 1
        keys.append(hash((text, seen[text])))
    return keys

"""Keeping to `decision.share` for events that are predicted, and never taken in.

A model that has stopped learning ranks events differently from how it did on the way there, so a
threshold from its past can flag none of them, or three times the share. They are counted instead.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence

from granulo.pipeline.inputs.events import Event

from granulo.models.ensemble.decision import RecentChances, is_within_share
from granulo.pipeline.outputs.predictions import Prediction
from granulo.pipeline.stream import Stream

LEAST_EVENTS, LEAST_CHOSEN = 100, 4  # among the requests, before they set the threshold
REMEMBERED = 2**16  # events


class RequestShare:
    """The requests since the stream last changed. The stream's own past decides the first few."""

    def __init__(self, stream: Stream, name: str, share: float) -> None:
        self._name, self._label, self._share = name, stream.classes[name], share
        self._requests = RecentChances.unused()
        self._chosen = OrderedDict[int, bool]()
        self._early = max(LEAST_EVENTS, LEAST_CHOSEN / share)  # requests that are left to the past
        self._scored: RecentChances | None = (
            None  # stands in, if the stream had no share for the class
        )
        model = stream.models.published
        if not stream.revision and RecentChances.stored_class(model.learner.state()) != self._label:
            recent = model.record.recent.with_classes(len(stream.classes))
            counts = recent.binned[self._label].sum(axis=0)
            self._scored = RecentChances.of(self._label, counts)
            self._early = min(self._early, counts.sum())

    def choose(
        self, events: Sequence[Event], made: Sequence[Prediction], counts: bool
    ) -> Iterator[bool]:
        """Whether to flag each. `made` is what a worker would publish.

        An event that is asked about again gets the same answer, so a retry can't change it. Those
        that only look alike, within one call, count separately.
        """
        seen = Counter[str]()
        for event, one in zip(events, made, strict=True):
            if not (counts and one.probabilities):
                yield self._by_the_past(one)
                continue
            seen[text := repr(event)] += 1
            if (key := hash((text, seen[text]))) not in self._chosen:
                self._chosen[key] = self._count(one)
                if len(self._chosen) > REMEMBERED:
                    self._chosen.popitem(last=False)
            yield self._chosen[key]

    def _count(self, made: Prediction) -> bool:
        is_chosen = self._is_within(self._requests, made, is_preview=False)
        if self._early <= 0:
            return is_chosen
        self._early -= 1
        was_chosen = self._by_the_past(made)
        self._requests.credit[0] += is_chosen - was_chosen  # to be made good later
        return was_chosen

    def _by_the_past(self, made: Prediction) -> bool:
        if self._scored and made.probabilities:
            return self._is_within(self._scored, made, is_preview=True)
        return made.prediction == self._name

    def _is_within(self, chances: RecentChances, made: Prediction, is_preview: bool) -> bool:
        chance = (made.probabilities or {}).get(self._name, 0.0)
        return is_within_share(chances, self._label, self._share, chance, is_preview)

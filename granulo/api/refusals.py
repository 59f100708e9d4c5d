"""Which of several events a model has refused."""

from collections.abc import Sequence

from granulo.pipeline.decoding.events import Event
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.preview import Previewer


def first_refused(model: Previewer, events: Sequence[Event]) -> int:
    """Its position. Halving them costs no more than predicting them all once."""
    start, end = 0, len(events)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            model.predict(events[start:middle])
            start = middle
        except RefusedError:
            end = middle
    return start

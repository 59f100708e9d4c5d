"""Events that a model refuses to predict."""

from collections.abc import Collection, Sequence

from granulo.pipeline.errors import RefusedError, listed
from granulo.pipeline.inputs.events import UNREADABLE, Event
from granulo.pipeline.previewing.previewer import Previewer


class UnknownFeaturesError(ValueError):
    """The answer would be only the classes' shares, and would look like a confident one."""


def given_features(event: Event) -> list[str]:
    named = zip(event.names, event.values, strict=True)
    return [name for name, value in named if value is not None and value is not UNREADABLE]


def none_known(known: Collection[str], given: Collection[str]) -> str:
    """The end of a message."""
    return (
        f"none of the model's features: it expects {listed(known)}, "
        f"and was given {listed(given) or 'no value'}"
    )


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

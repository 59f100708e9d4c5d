"""Telling a label that has more fields than an id from an event that has its label.

In other people's JSON they look alike. A label lacks most of what the stream's events have.
"""

from functools import lru_cache
from itertools import compress, repeat
from operator import is_not

import msgspec

from granulo.pipeline.inputs.events import Event

MOST_LEAD = 20


class Vote(msgspec.Struct):
    """A running vote on which fields events have, so that a few odd ones don't change it."""

    names: tuple[str, ...] = ()  # sorted
    lead: int = 0  # 0 while there is no agreement, as among sparse events

    def count(self, names: tuple[str, ...]) -> None:
        if not self.names:
            self.names, self.lead = names, int(bool(names))
        elif self._has_most(names):
            self.lead = min(self.lead + 1, MOST_LEAD)
        elif self.lead:
            self.lead -= 1
        else:
            self.names = names

    def rules_out(self, names: tuple[str, ...]) -> bool:
        return self.lead > 0 and not self._has_most(names)

    def _has_most(self, names: tuple[str, ...]) -> bool:
        return names == self.names or 2 * len(set(names).intersection(self.names)) > len(self.names)


class UsualFields(msgspec.Struct):
    """Of the events that have an id."""

    unlabelled: Vote = msgspec.field(default_factory=Vote)
    labelled: Vote = msgspec.field(default_factory=Vote)

    def note_event(self, event: Event) -> None:
        (self.unlabelled if event.label is None else self.labelled).count(_present(event))

    def is_like_labelled(self, record: Event) -> bool:
        return _present(record) == self.labelled.names

    def is_label(self, record: Event, came_labelled: bool | None) -> bool:
        """Of a record with an id and a label. `came_labelled` is of the event with that id, if any.

        Where all events come labelled, one with a new id and other fields is a new kind of event.
        """
        if came_labelled is False:
            return True
        vote = self.labelled if came_labelled else self.unlabelled
        names = _present(record)
        may_have_gaps = bool(self.labelled.names) and set(names).issubset(self.labelled.names)
        return vote.rules_out(names) and not may_have_gaps


def _present(event: Event) -> tuple[str, ...]:
    names, values = event.names, event.values
    return _sorted(
        tuple(compress(names, map(is_not, values, repeat(None)))) if None in values else names
    )


@lru_cache(maxsize=64)
def _sorted(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(names))

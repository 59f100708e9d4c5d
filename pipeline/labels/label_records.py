"""Telling a label that has more fields than an id from an event that has its label.

In other people's JSON they look alike. A label lacks most of what the stream's waiting events have.
"""

import msgspec

from granulo.pipeline.decoding.events import Event

MOST_LEAD = 20


class UsualFields(msgspec.Struct):
    """By a running vote, so that a few odd events don't change them."""

    names: list[str] = []  # sorted
    lead: int = 0  # 0 while there is no agreement, as among sparse events
    come_labelled: bool = False  # whole events have come with their label, too

    def note_event(self, event: Event) -> None:
        """One that has an id."""
        if event.label is not None:
            self.come_labelled = True
            return
        names = _present(event)
        if not self.names:
            self.names, self.lead = sorted(names), int(bool(names))
        elif self._has_most(names):
            self.lead = min(self.lead + 1, MOST_LEAD)
        elif self.lead:
            self.lead -= 1
        else:
            self.names = sorted(names)

    def is_label(self, event: Event) -> bool:
        """Of a record with an id and a label. It changes nothing."""
        if not self.lead:
            return False
        names = _present(event)
        may_have_gaps = self.come_labelled and names.issubset(self.names)
        return not (self._has_most(names) or may_have_gaps)

    def _has_most(self, names: set[str]) -> bool:
        return 2 * len(names.intersection(self.names)) > len(self.names)


def _present(event: Event) -> set[str]:
    return {
        name for name, value in zip(event.names, event.values, strict=True) if value is not None
    }

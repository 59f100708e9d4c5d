"""Telling a label that has more fields than an id from an event that has its label.

In other people's JSON they look alike. A label lacks most of what the stream's events have.
"""

from dataclasses import dataclass
from typing import NamedTuple

from granulo.models.arrays import Struct
from granulo.models.runtime.kernel import inlined
from granulo.pipeline.features.encoder import MISSING, UNREADABLE, Encoder

MOST_LEAD = 20


@dataclass
class Vote:
    """A running vote on which fields events have, so that a few odd ones don't change it."""

    mark: int = 1  # that those fields have
    size: int = 0
    lead: int = 0  # 0 while there is no agreement, as among sparse events


class UsualFields(NamedTuple):
    """Of the events that have an id."""

    unlabelled: Vote
    labelled: Vote


@inlined
def note_fields(usual: UsualFields, encoder: Encoder, values: int, has_label: bool) -> None:
    """Of the event that has just been encoded."""
    vote = usual.labelled if has_label else usual.unlabelled
    given, shared = _count(usual, encoder, values, has_label)
    if 2 * shared > vote.size:
        vote.lead = min(vote.lead + 1, MOST_LEAD)
    elif vote.lead and vote.size:
        vote.lead -= 1
    else:
        vote.mark, vote.lead, vote.size = vote.mark + 1, given and not vote.size, given
        for verdict in encoder.verdicts[:values]:
            if _is_given(verdict) and has_label:
                encoder.fields[verdict.field].labelled = vote.mark
            elif _is_given(verdict):
                encoder.fields[verdict.field].unlabelled = vote.mark


@inlined
def is_unlike_events(usual: UsualFields, encoder: Encoder, values: int, is_known: bool) -> bool:
    """Of a record with an id and a label. With `is_known`, that id's event came labelled.

    Where all events come labelled, one with a new id and other fields is a new kind of event.
    """
    given, shared = _count(usual, encoder, values, True)
    if usual.labelled.size and shared == given:
        return False  # it may be one with gaps
    vote = usual.labelled if is_known else usual.unlabelled
    return vote.lead > 0 and 2 * _count(usual, encoder, values, is_known)[1] <= vote.size


@inlined
def _count(usual: UsualFields, encoder: Encoder, values: int, has_label: bool) -> tuple[int, int]:
    """Its values, and those of them that such events usually have."""
    given = shared = 0
    for verdict in encoder.verdicts[:values]:
        if _is_given(verdict):
            field, given = encoder.fields[verdict.field], given + 1
            if has_label:
                shared += field.labelled == usual.labelled.mark
            else:
                shared += field.unlabelled == usual.unlabelled.mark
    return given, shared


@inlined
def _is_given(verdict: Struct) -> bool:
    return bool(verdict.outcome != MISSING and verdict.outcome != UNREADABLE)

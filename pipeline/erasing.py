"""Erasing entities from one stream: all that it keeps under their names, or their names' codes.

What the models have learned from their events, together with all the others, stays.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Floats, Ints
from granulo.pipeline.decoding.readings import code_of, reading_of
from granulo.pipeline.decoding.words import phrases_of
from granulo.pipeline.errors import quoted
from granulo.pipeline.features.categories import vacant
from granulo.pipeline.features.encoder import ONE, ZERO
from granulo.pipeline.features.fields import ID
from granulo.pipeline.features.text_cells import texts_in
from granulo.pipeline.labels.join import EXPIRED
from granulo.pipeline.labels.store import GONE, WAITING
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

Match = Callable[[NDArray[Any]], Flags]
# A text is one phrase, and a list has one for each tag. By its code, each has the models' hash.
Phrases = dict[int, int]


def code_of_value(value: Any) -> int:
    """Raises ValueError for one that can name no entity."""
    is_blank = isinstance(value, str) and not value.strip()
    code = reading_of(value).code or sum(map(code_of_phrase, phrases_of(value))) % 2**52
    if is_blank or not code:
        raise ValueError("a value must be text, tags, a number or a boolean, and not empty")
    return int(code)


def code_of_phrase(phrase: bytes) -> int:
    return code_of(f"words {phrase.decode(errors='replace')}")


def codes_of_numbers(numbers: NDArray[Any]) -> list[int]:
    """They depend on the array's precision, so that a rounded number can't pass for another."""
    size = numbers.itemsize
    return [code_of(f"float{size} {number + 0.0!r}") for number in numbers.tolist()]


def roles_of(feature: str, streams: Collection[Stream]) -> list[str]:
    """Returns it with the features that name the same entities, as a receiver is also a sender."""
    aggregates = {own for stream in streams for own in stream.schema.aggregates.values()}
    links = [set(pair) for own in aggregates for pair in zip(own.by, own.kept_by, strict=True)]
    roles = {feature}
    while more := {name for link in links if link & roles for name in link} - roles:
        roles |= more
    return sorted(roles)


def erase(stream: Stream, feature: str, codes: Floats, texts: list[Phrases]) -> Counter[str]:
    """Erase these values of a feature, whichever types it has had. Returns what it found."""
    stream.run_models()
    found, fields, index = Counter[str](), stream.fields, stream.schema.index
    if feature == stream.settings.label_fields.entity:
        tickets = stream.join.tickets.without(codes)
        found["tickets"] = len(stream.join.tickets.kept) - len(tickets.kept)
        stream.make_room(tickets=tickets)
    if (row := fields.rows.get(feature)) is None:
        return found
    if (column := index.get((feature, "text"))) is not None:  # first, while its events are there
        found += _erase_texts(stream, column, texts)
    if (column := index.get((feature, "number"))) is not None:
        found += _erase_rows(stream, column, match := partial(_are_numbers, codes), None)
        stream.models.preprocessor.drop_numbers(column, match)
    if (column := index.get((feature, "category"))) is not None:
        codes = np.append(codes, list(_with_same_words(stream, column, texts)))
        found += _erase_categories(stream, column, _with_booleans(codes, fields.table[row]))
    _drop_unused_names(stream)
    if fields.kind_of(feature) == ID:  # its latest values, which are hashed in another way
        fields.seen[fields.table["watch"][row]] = 0
    fields.table["stray"][row] *= fields.table["stray"][row] not in codes
    return found


def _with_same_words(stream: Stream, column: int, texts: list[Phrases]) -> Iterator[int]:
    """A feature that is read as text has had its first values as categories, in any spelling."""
    own = stream.schema.columns[column]
    for name in own.categories if (own.feature, "text") in stream.schema.index else ():
        phrases = set(map(code_of_phrase, phrases_of(name)))
        if phrases and any(text.keys() == phrases for text in texts):
            yield code_of(name)


def _with_booleans(codes: Floats, field: np.void) -> Floats:
    """A category takes 1 for true, and 0 for false."""
    for name, number in ("true", ONE), ("false", ZERO):
        if np.isin(spellings := [code_of(name), field[name], number], codes).any():
            codes = np.append(codes, list(filter(None, spellings)))
    return codes


def _erase_categories(stream: Stream, column: int, codes: Floats) -> Counter[str]:
    derived, slots = stream.derived, stream.schema.vocabulary.slots_of(column, codes)

    def histories() -> int:
        return sum(derived.entities.counts.values()) + derived.table.totals.held

    found, before = _erase_rows(stream, column, partial(_are_among, codes), slots), histories()
    derived.erase(column, codes)
    for slot in slots:
        stream.hand_over(column, slot, vacant(slot), now=0)
    return found + Counter(histories=before - histories(), names=len(slots))


def _erase_texts(stream: Stream, column: int, texts: list[Phrases]) -> Counter[str]:
    """Only an event that is still kept can tell which words a value has."""
    wanted = {code for text in texts for code in text}
    phrases, goes = dict[int, bytes](), []
    for slot, own in _phrases_by_event(stream, column):
        if met := wanted.intersection(own):
            phrases |= {code: own[code] for code in met}
            goes += [slot] * any(text and text.keys() <= met for text in texts)
    found = Counter(events=_drop_events(stream, np.array(goes, np.int64)))
    untold = {hashed for text in texts for code, hashed in text.items() if code not in phrases}
    for model in stream.models.forecasters.values():
        if any(model.knows_phrase(column, hashed) for hashed in untold):
            model.forget_words(column)
            found["vocabularies"] = 1
        elif phrases:
            model.forget_words(column, b"\n".join(phrases.values()))
    if found["vocabularies"]:
        log.warning(
            "All the words of %s are learned afresh, as no event that is still kept tells which "
            "of them a forgotten value had.",
            quoted(stream.schema.columns[column].feature),
        )
    return found


def _phrases_by_event(stream: Stream, column: int) -> Iterator[tuple[int, dict[int, bytes]]]:
    for slot, text in texts_in(*_cells_of(stream, column)):
        yield slot, {code_of_phrase(phrase): phrase for phrase in text.splitlines()}


def _drop_unused_names(stream: Stream) -> None:
    """An address or a note may have been the entity's alone. Others come back with an event."""
    store, schema = stream.join.store, stream.schema
    cells = store.events.cells[: store.counts.cells_end]
    for index in schema.personal_columns():
        used = schema.vocabulary.slots_of(
            index, np.unique(cells["value"][cells["column"] == index])
        )
        schema.drop_names(index, but=used)
    stream.intake.has_unnamed = schema.has_unnamed


def _are_among(codes: Floats, values: NDArray[Any]) -> Flags:
    return np.isin(values, codes.astype(values.dtype))


def _are_numbers(codes: Floats, numbers: NDArray[Any]) -> Flags:
    distinct = np.unique(numbers)
    return np.isin(numbers, distinct[np.isin(codes_of_numbers(distinct), codes)])


def _erase_rows(stream: Stream, column: int, match: Match, slots: list[int] | None) -> Counter[str]:
    """From each part that keeps events whole. A category has `slots`, and a number has None."""
    stream.discovery.erase(column, match)
    stream.models.alarms.monitor.erase(column, match)
    examples = stream.models.alarms.outliers.erase(column, match)
    for model in stream.models:
        examples += model.learner.drop_events(column, match, slots)
    owners, values = _cells_of(stream, column)
    return Counter(events=_drop_events(stream, np.unique(owners[match(values)])), examples=examples)


def _cells_of(stream: Stream, column: int) -> tuple[Ints, Floats]:
    """Give the slot of each of the column's cells in the kept events, and its value."""
    store = stream.join.store
    events = store.events.of(kept := np.flatnonzero(store.is_kept()))
    is_own = events.cells["column"] == column
    return kept.repeat(events.heads["size"])[is_own], events.cells["value"][is_own]


def _drop_events(stream: Stream, goes: Ints) -> int:
    store = stream.join.store
    waiting = goes[store.heads["state"][goes] == WAITING]
    store.drop_waiting(waiting)
    store.heads["state"][goes] = GONE
    stream.join.outcomes[EXPIRED] += len(waiting)
    stream.make_room(store=store.with_room(0, 0))
    stream.segments.are_stale = True  # they also have events that left the store long ago
    return len(goes)

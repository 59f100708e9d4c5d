"""Erasing entities from one stream: all that it keeps under their names, or their names' codes.

What the models have learned from their events, together with all the others, stays.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Floats
from granulo.pipeline.decoding.readings import reading_of
from granulo.pipeline.features.categories import vacant
from granulo.pipeline.features.fields import CATEGORY, ID
from granulo.pipeline.labels.join import EXPIRED
from granulo.pipeline.labels.store import GONE, WAITING
from granulo.pipeline.stream import Stream


def code_of_value(value: Any) -> int:
    """Raises ValueError for one that can name no entity."""
    if not (isinstance(value, str | int | float) and f"{value}".strip() and reading_of(value).code):
        raise ValueError("an entity's value must be text, a number or a boolean, and not empty")
    return int(reading_of(value).code)


def roles_of(feature: str, streams: Collection[Stream]) -> list[str]:
    """Returns it with the features that name the same entities, as a receiver is also a sender."""
    aggregates = {own for stream in streams for own in stream.schema.aggregates.values()}
    links = [set(pair) for own in aggregates for pair in zip(own.by, own.kept_by, strict=True)]
    roles = {feature}
    while more := {name for link in links if link & roles for name in link} - roles:
        roles |= more
    return sorted(roles)


def erase(stream: Stream, feature: str, codes: Floats) -> int:
    """Erase these values of a feature. Returns how many of their events the stream kept."""
    stream.run_models()
    if feature == stream.settings.label_fields.entity:
        stream.make_room(tickets=stream.join.tickets.without(codes))
    events, fields = 0, stream.fields
    if (row := fields.rows.get(feature)) is None:
        return events
    if (column := stream.schema.index.get((feature, "number"))) is not None:
        events += _erase_rows(stream, column, partial(_spell, codes), None)
    if (column := stream.schema.index.get((feature, "category"))) is not None:
        slots = stream.schema.vocabulary.slots_of(column, codes)
        events += _erase_rows(stream, column, partial(_are_among, codes), slots)
        stream.derived.erase(column, codes)
        _drop_unused_names(stream)
        for slot in slots:
            stream.hand_over(column, slot, vacant(slot), now=0)
    column = stream.schema.index.get((feature, "text"))
    if column is not None and fields.kind_of(feature) == CATEGORY:
        for forecaster in stream.models.forecasters.values():
            forecaster.forget_words(column)  # all of them, since a code does not tell its own
    if fields.kind_of(feature) == ID:  # its latest values, which are hashed in another way
        fields.seen[fields.table["watch"][row]] = 0
    fields.table["stray"][row] *= fields.table["stray"][row] not in codes
    return events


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


def _spell(codes: Floats, numbers: NDArray[Any]) -> Flags:
    """An id that is a plain number is learned as one, unless the settings say otherwise."""
    whole, wanted = np.unique(numbers[numbers == np.rint(numbers)]).tolist(), set(codes.tolist())
    return np.isin(numbers, [number for number in whole if reading_of(number).code in wanted])


def _erase_rows(stream: Stream, column: int, match: partial[Flags], slots: list[int] | None) -> int:
    """From each part that keeps events whole. A category has `slots`, and a number has None."""
    stream.discovery.erase(column, match)
    stream.models.alarms.monitor.erase(column, match)
    sample = stream.models.alarms.state()  # which has views of the live arrays
    points, median = (sample[f"outliers/sample.{name}"] for name in ("points", "median"))
    points[:, match(points[column])] = np.nan
    median[column] *= not match(median[column : column + 1]).item()
    for forecaster in stream.models.forecasters.values():
        forecaster.drop_events(column, match, slots)

    store = stream.join.store
    events = store.events.of(kept := np.flatnonzero(store.is_kept()))
    is_own = events.cells["column"] == column
    goes = np.unique(
        kept.repeat(events.heads["size"])[is_own][match(events.cells["value"][is_own])]
    )
    waiting = goes[store.heads["state"][goes] == WAITING]
    store.drop_waiting(waiting)
    store.heads["state"][goes] = GONE
    stream.join.outcomes[EXPIRED] += len(waiting)
    stream.make_room(store=store.with_room(0, 0))
    stream.segments.are_stale = True  # they also have events that left the store long ago
    return len(goes)

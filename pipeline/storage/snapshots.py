"""A stream as bytes, and back.

A snapshot has named parts. `main` is all that the stream has learned, and can be loaded by itself.
`place` is where it stands in a topic, and the other parts are segments of its events.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np

from granulo.models.state import PackedArray, StoredState, nest, packed
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.features.categories import code_in
from granulo.pipeline.features.discovery import Progress
from granulo.pipeline.features.fields import SUSPECT, UNSEEN, LeftOut, TypeVote
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.inputs.meanings import TimeForm
from granulo.pipeline.labels.join import NO_OUTCOME
from granulo.pipeline.labels.segments import Contents
from granulo.pipeline.labels.stored import JoinState, state_of
from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal
from granulo.pipeline.stream import FIRST_HORIZON, LAST_HORIZON, Stream

MAIN, PLACE = "main", "place"
MOST_COLUMNS = 2**16 - 1  # a cell has its column in 16 bits

Snapshot = Mapping[str, bytes]


class Main(msgspec.Struct):
    arrays: dict[str, PackedArray]
    horizon: Annotated[int, msgspec.Meta(ge=FIRST_HORIZON, le=2 * LAST_HORIZON)]
    events: Annotated[int, msgspec.Meta(ge=0)]
    classes: list[str]
    features: dict[str, TypeVote]
    columns: Annotated[list[Column], msgspec.Meta(max_length=MOST_COLUMNS)]
    models: Annotated[list[ModelSpec], msgspec.Meta(min_length=1)]
    has_incumbent: bool = False
    label_values: dict[str, bool | int | float] = {}
    time_form: TimeForm = "unknown"
    time_name: str | None = None
    left_out: dict[str, LeftOut] = {}
    undecided: dict[str, Annotated[int, msgspec.Meta(ge=UNSEEN, le=SUSPECT)]] = {}
    discovery: Progress = msgspec.field(default_factory=Progress)
    version: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0


class Place(msgspec.Struct):
    key: bytes | None
    stream_per: Literal["key", "partition"]
    text_length: int
    join: JoinState
    events: Contents
    early_names: list[str] = []


def saved_model(stream: Stream, columns: list[Column] | None = None) -> bytes:
    """`columns` stand in for its own, with fewer names."""
    specs = [ModelSpec(m.name, m.kind, m.settings.model_dump()) for m in stream.models]
    schema, classes = stream.schema, list(stream.classes)
    categories = nest(
        "categories", schema.state() | stream.derived.state() | stream.discovery.state()
    )
    arrays = packed(stream.models.state() | categories)
    names = classes, schema.fields.votes, columns or schema.columns, specs
    main = Main(
        arrays,
        stream.horizon,
        stream.events,
        *names,
        bool(stream.models.incumbent),
        stream.label_values,
        stream.time_form,
        schema.time_name,
        schema.fields.left_out,
        schema.fields.undecided,
        stream.discovery.progress,
        stream.version,
    )
    return seal(msgspec.msgpack.encode(main))


def place_of(stream: Stream, events: Contents) -> Place:
    known, fields = stream.label_names if events.early else {}, stream.fields
    names = sorted({known[code] for *_, code in events.early} - stream.classes.keys())
    held = state_of(stream.join, stream.usual_fields, fields), events, names
    return Place(stream.key, stream.stream_per, stream.text_length, *held)


def changed_parts(stream: Stream) -> dict[str, bytes | None]:
    """The parts that may differ since the last call; None for one that no longer exists."""
    events, segments = stream.segments.take_changes(stream.join.store)
    place = seal(msgspec.msgpack.encode(place_of(stream, events)))
    return {MAIN: saved_model(stream), PLACE: place} | segments


def part_names(stream: Stream) -> list[str]:
    """All the parts that may have been stored."""
    return [MAIN, PLACE, *stream.segments.part_names]


def load_stream(
    name: str, partition: int, snapshot: Snapshot, settings: ProcessorSettings, quota: Quota
) -> Stream:
    """From a snapshot in the present format. It is as it was stored, whatever the settings."""
    with reading_contents():
        main = msgspec.msgpack.decode(unseal(snapshot[MAIN]), type=Main)
        _check_names(main)
        schema = Schema(main.features, main.columns, settings.budgets.categories)
        models = ModelSet(main.models, schema)
        stored = StoredState.unpacked(main.arrays, len(main.classes))
        if main.has_incumbent:
            models.add_incumbent()
        models.restore(stored)
        stream = Stream(name, partition, settings, quota, models, schema, main.horizon)
        schema.restore(stored.nested("categories"))
        stream.derived.restore(stored.nested("categories"))
        stream.discovery.restore(main.discovery, stored.nested("categories"))
        stream.label_values, stream.time_form = main.label_values, main.time_form
        stream.classes = {label: index for index, label in enumerate(main.classes)}
        schema.time_name, stream.version = main.time_name, main.version
        schema.fields.leave_out(main.left_out)
        schema.fields.add({n: k for n, k in main.undecided.items() if n not in schema.fields.rows})
        stream.start_join(JoinState.after(main.events, len(main.classes)), stream.join.store)
        if PLACE in snapshot:
            _restore_place(stream, snapshot)
    stream.inherited = totals(stream)
    return stream


def _restore_place(stream: Stream, snapshot: Snapshot) -> None:
    place = msgspec.msgpack.decode(unseal(snapshot[PLACE]), type=Place)
    stream.key, stream.stream_per = place.key, place.stream_per
    stream.text_length = place.text_length
    stream.early_names = {code_of(name): name for name in place.early_names}
    is_sent = np.array([not column.derived for column in stream.schema.columns], np.bool_)
    events = place.events, snapshot, is_sent, len(stream.classes)
    stream.start_join(place.join, stream.segments.restore(stream.join.store, *events))
    if (stream.join.store.heads["number"] > stream.events).any():
        raise ValueError("it keeps an event that it has not had")
    if not all(NO_OUTCOME <= label < len(stream.classes) for *_, label in place.join.tickets):
        raise ValueError("a ticket has no class")
    if not {code for *_, code in place.events.early} <= stream.label_names.keys():
        raise ValueError("an early label has no name")


def _check_names(main: Main) -> None:
    columns = [(c.feature, c.type, c.derived) for c in main.columns if c.derived != "aggregate"]
    if len(set(main.classes)) < len(main.classes) or len(set(columns)) < len(columns):
        raise ValueError("a class or a column is there twice")
    if any(
        len(set(map(code_in, column.categories))) < len(column.categories)
        for column in main.columns
    ):
        raise ValueError("a category is there twice")
    if any(column.feature not in main.features for column in main.columns if column.has_feature):
        raise ValueError("a column has no feature")
    for aggregate in filter(None, (column.aggregate for column in main.columns)):
        aggregate.check()
    for aggregate in main.discovery.unlabelled:
        msgspec.structs.replace(aggregate, label="any").check()

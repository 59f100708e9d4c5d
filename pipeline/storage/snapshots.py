"""A stream as bytes, and back.

A snapshot has named parts. `main` is all that the stream has learned, and is a saved file by
itself. `place` is what ties it to a topic. Each `rows` part is a segment of waiting events.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np

from granulo.models.state import StoredState
from granulo.pipeline.features.schema import Column, Schema, for_models
from granulo.pipeline.features.values import TypeVote
from granulo.pipeline.labels.answers import answers_type, check_stored
from granulo.pipeline.labels.join import JoinState
from granulo.pipeline.metrics.readings import counters
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal
from granulo.pipeline.stream import Stream

MAIN, PLACE = "main", "place"

Snapshot = Mapping[str, bytes]
PackedArray = tuple[str, tuple[int, ...], bytes]  # numpy's name for its type, its shape, its data


class Main(msgspec.Struct):
    events: Annotated[int, msgspec.Meta(ge=0)]
    classes: list[str]
    features: dict[str, TypeVote]
    columns: list[Column]
    models: Annotated[list[ModelSpec], msgspec.Meta(min_length=1)]
    arrays: dict[str, PackedArray]


class Place(msgspec.Struct):
    key: bytes | None
    stream_per: Literal["key", "partition"]
    text_length: int
    join: JoinState
    live: dict[Annotated[int, msgspec.Meta(ge=1, le=2**40)], bytes]  # by segment, oldest first


def saved_model(stream: Stream) -> bytes:
    specs = [ModelSpec(m.name, m.kind, m.settings.model_dump()) for m in stream.models]
    arrays = {k: (a.dtype.str, a.shape, a.tobytes()) for k, a in stream.models.state().items()}
    schema, classes = stream.schema, list(stream.classes)
    main = Main(stream.events, classes, schema.votes, schema.columns, specs, arrays)
    return seal(msgspec.msgpack.encode(main))


def changed_parts(stream: Stream) -> dict[str, bytes | None]:
    """The parts that may differ since the last call; None for one that no longer exists."""
    live, segments = stream.join.waiting.take_changes()
    place = Place(stream.key, stream.stream_per, stream.text_length, stream.join.state(), live)
    parts = {MAIN: saved_model(stream), PLACE: seal(msgspec.msgpack.encode(place))}
    # Segments have no envelope, which would copy them. A checkpoint has their checksums.
    return parts | {rows_part(segment_id): data for segment_id, data in segments.items()}


def part_names(stream: Stream) -> list[str]:
    """All the parts that may have been stored."""
    return [MAIN, PLACE, *map(rows_part, stream.join.waiting.stored_ids)]


def rows_part(segment_id: int) -> str:
    return f"rows{segment_id}"


def load_stream(
    name: str, partition: int, snapshot: Snapshot, settings: ProcessorSettings, quota: Quota
) -> Stream:
    """From a snapshot in the present format. It is as it was stored, whatever the settings."""
    with reading_contents():
        main = msgspec.msgpack.decode(unseal(snapshot[MAIN]), type=Main)
        schema = Schema(main.features, main.columns)
        stream = Stream(name, partition, settings, quota, _load_models(main), schema)
        stream.events = main.events
        stream.classes = {label: index for index, label in enumerate(main.classes)}
        if PLACE in snapshot:
            place = msgspec.msgpack.decode(unseal(snapshot[PLACE]), type=Place)
            stream.key, stream.stream_per = place.key, place.stream_per
            stream.text_length = place.text_length
            stream.join.restore(place.join)
            stream.join.waiting.restore(place.live, {i: snapshot[rows_part(i)] for i in place.live})
            size = answers_type(len(main.models)).itemsize
            check_stored(
                stream.join.waiting.packed_answers(size), len(main.models), len(main.classes)
            )
    stream.inherited = counters(stream)
    return stream


def _load_models(main: Main) -> ModelSet:
    columns = {(column.feature, column.category) for column in main.columns}
    if len(set(main.classes)) < len(main.classes) or len(columns) < len(main.columns):
        raise ValueError("a class or a column is there twice")
    if not {feature for feature, _ in columns} <= main.features.keys():
        raise ValueError("a column has no feature")
    models = ModelSet(main.models)
    if main.columns:
        models.open_columns(for_models(dict(enumerate(main.columns))))
    arrays = {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, (dtype, shape, data) in main.arrays.items()
    }
    models.restore(StoredState(arrays, len(main.classes)))
    return models

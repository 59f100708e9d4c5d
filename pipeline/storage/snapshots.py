"""A stream as bytes, and back.

A snapshot has named parts. `main` is all that the stream has learned, and is a saved file by
itself. `place` is what ties it to a topic. Each `rows` part is a segment of waiting events, and a
`labels` part has the labels that they hold. Each `learned` part is a segment of learned ones.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np

from granulo.models.state import Arrays, StoredState, nest
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.features.screening import Watched
from granulo.pipeline.features.values import TypeVote
from granulo.pipeline.inputs.meanings import TimeForm
from granulo.pipeline.labels.answers import check_stored
from granulo.pipeline.labels.join import JoinState
from granulo.pipeline.labels.segments import Segment, pack_entry
from granulo.pipeline.labels.supply import LabelSupply
from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal
from granulo.pipeline.stream import FIRST_HORIZON, LAST_HORIZON, Stream

MAIN, PLACE = "main", "place"

Snapshot = Mapping[str, bytes]
PackedArray = tuple[str, tuple[int, ...], bytes]  # numpy's name for its type, its shape, its data


class Main(msgspec.Struct):
    arrays: dict[
        str, PackedArray
    ]  # these come first, largest first, so that their bytes seldom move
    horizon: Annotated[int, msgspec.Meta(ge=FIRST_HORIZON, le=2 * LAST_HORIZON)]
    events: Annotated[int, msgspec.Meta(ge=0)]
    classes: list[str]
    features: dict[str, TypeVote]
    columns: list[Column]
    models: Annotated[list[ModelSpec], msgspec.Meta(min_length=1)]
    has_incumbent: bool = False
    label_values: dict[str, bool | int | float] = {}
    small_times: TimeForm = "unknown"


class Place(msgspec.Struct):
    key: bytes | None
    stream_per: Literal["key", "partition"]
    text_length: int
    join: JoinState
    live: dict[Annotated[int, msgspec.Meta(ge=1, le=2**40)], bytes]  # by segment, oldest first
    left_out: dict[str, Watched] = {}


def saved_model(stream: Stream) -> bytes:
    specs = [ModelSpec(m.name, m.kind, m.settings.model_dump()) for m in stream.models]
    schema, classes = stream.schema, list(stream.classes)
    arrays = packed(
        stream.models.state() | nest("categories", schema.state() | stream.derived.state())
    )
    names = classes, schema.votes, schema.columns, specs
    main = Main(
        arrays,
        stream.horizon,
        stream.events,
        *names,
        bool(stream.models.incumbent),
        stream.label_values,
        stream.small_times,
    )
    return seal(msgspec.msgpack.encode(main))


def packed(arrays: Arrays) -> dict[str, PackedArray]:
    largest_first = sorted(arrays.items(), key=lambda item: -item[1].nbytes)
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in largest_first}


def changed_parts(stream: Stream) -> dict[str, bytes | None]:
    """The parts that may differ since the last call; None for one that no longer exists."""
    live, segments = stream.join.waiting.take_changes()
    held = stream.join.state(), live, stream.screen.watched
    place = Place(stream.key, stream.stream_per, stream.text_length, *held)
    parts = {MAIN: saved_model(stream), PLACE: seal(msgspec.msgpack.encode(place))}
    # Segments have no envelope, which would copy them. A checkpoint has their checksums.
    return parts | segments | stream.join.learned.take_changes()


def part_names(stream: Stream) -> list[str]:
    """All the parts that may have been stored."""
    return [MAIN, PLACE, *stream.join.waiting.part_names, *stream.join.learned.part_names]


def load_stream(
    name: str, partition: int, snapshot: Snapshot, settings: ProcessorSettings, quota: Quota
) -> Stream:
    """From a snapshot in the present format. It is as it was stored, whatever the settings."""
    with reading_contents():
        main = msgspec.msgpack.decode(unseal(snapshot[MAIN]), type=Main)
        _check_names(main)
        schema = Schema(main.features, main.columns, settings.budgets.categories)
        models, stored = ModelSet(main.models, schema), _stored_state(main)
        if main.has_incumbent:
            models.add_incumbent()
        models.restore(stored)
        stream = Stream(name, partition, settings, quota, models, schema, main.horizon)
        schema.restore(stored.nested("categories"))
        stream.derived.restore(stored.nested("categories"))
        stream.events, stream.label_values = main.events, main.label_values
        stream.small_times = main.small_times
        stream.classes = {label: index for index, label in enumerate(main.classes)}
        stream.join.supply = LabelSupply.after(main.events, len(main.classes))
        if PLACE in snapshot:
            _restore_place(stream, snapshot)
    stream.inherited = totals(stream)
    return stream


def restore_label_supply(stream: Stream, place: bytes) -> None:
    """All that predicting needs of the part `place`."""
    with reading_contents():
        stream.join.restore(msgspec.msgpack.decode(unseal(place), type=Place).join)


def _restore_place(stream: Stream, snapshot: Snapshot) -> None:
    place, join = msgspec.msgpack.decode(unseal(snapshot[PLACE]), type=Place), stream.join
    stream.key, stream.stream_per = place.key, place.stream_per
    stream.text_length, stream.screen.watched = place.text_length, place.left_out
    join.restore(place.join)
    join.waiting.restore(place.live, snapshot)
    join.learned.restore(place.join.learned, snapshot)
    # Learned events come in small segments, and are checked more quickly together.
    (deferred := Segment()).extend([pack_entry(0, one.event) for one in join.deferred.values()])
    if not all(0 <= one.replaced < len(stream.classes) for one in join.deferred.values()):
        raise ValueError("a corrected label is out of range")
    for segment in (*join.waiting.segments, Segment.joined([*join.learned.segments, deferred])):
        segment.check_labels(len(stream.classes))
        for answers in segment.answers():
            check_stored(answers, stream.answer_shape, len(stream.classes))


def _check_names(main: Main) -> None:
    columns = {(column.feature, column.type, column.derived) for column in main.columns}
    if len(set(main.classes)) < len(main.classes) or len(columns) < len(main.columns):
        raise ValueError("a class or a column is there twice")
    if any(len(set(column.categories)) < len(column.categories) for column in main.columns):
        raise ValueError("a category is there twice")
    if (
        not {column.feature for column in main.columns if not column.is_time}
        <= main.features.keys()
    ):
        raise ValueError("a column has no feature")


def _stored_state(main: Main) -> StoredState:
    arrays = {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, (dtype, shape, data) in main.arrays.items()
    }
    return StoredState(arrays, len(main.classes))

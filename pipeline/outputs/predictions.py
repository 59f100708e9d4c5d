"""The predictions topic's records."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from granulo.models.arrays import NONE, Floats
from granulo.pipeline.features.schema import Column
from granulo.pipeline.features.values import plain_category
from granulo.pipeline.inputs.events import Event, EventId, Label
from granulo.pipeline.inputs.records import Record, SourcePlace
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.scoring.published import (
    CONFIDENCE,
    GRANULE,
    IS_OUTLIER,
    LABEL,
    OUTLIER_SCORE,
    RANKS,
    REASONS,
    unpack_published,
)

ENCODER = msgspec.json.Encoder()  # orjson would keep 4 kB of memory for each short record


class Reason(msgspec.Struct, gc=False):
    feature: str
    value: float | str | None
    effect: float


class Prediction(msgspec.Struct, gc=False):
    stream: str
    id: EventId | None
    partition: int | UnsetType
    offset: int | UnsetType
    model: str
    prediction: str | None
    confidence: float  # NaN is written as null
    probabilities: dict[str, float] | None
    reasons: list[Reason] | None
    granule: int | None
    outlier: bool
    outlier_score: float
    source: SourcePlace | UnsetType = UNSET  # which leaves it out


def as_predictions(
    published: Floats,
    events: Iterable[Event | Label],
    stream: str,
    model: str,
    classes: list[str],
    columns: list[Column],
) -> list[Prediction]:
    """`published` starts with a row for each event. They have no place on Kafka yet."""
    names, has_two = [*classes, None], published.shape[1] == RANKS + 4  # NONE is -1
    return [
        Prediction(
            stream,
            event.id,
            UNSET,
            UNSET,
            model,
            names[row[LABEL]],
            row[CONFIDENCE],
            {classes[row[-4]]: row[-3], classes[row[-2]]: row[-1]}  # several times quicker
            if has_two and row[-2] != NONE
            else probabilities_of(row[RANKS::2], row[RANKS + 1 :: 2], classes),
            None if row[REASONS] == NONE else _reasons(row, event, columns),
            None if row[GRANULE] == NONE else row[GRANULE],
            row[IS_OUTLIER],
            row[OUTLIER_SCORE],
        )
        for event, row in zip(events, unpack_published(published), strict=False)
    ]


def predictions(batch: ScoredBatch, partition: int) -> tuple[Sequence[Record], list[Prediction]]:
    """With the records that they are for."""
    records, events, result = batch.records, batch.items, batch.result
    if batch.repeats:
        is_new = (~result.is_repeat).tolist()
        records, events = list(compress(records, is_new)), list(compress(events, is_new))
    names = batch.stream, batch.predictors[0], batch.classes, batch.columns
    made = as_predictions(result.published, events, *names)
    for record, prediction in zip(records, made, strict=True):
        prediction.partition, prediction.offset = partition, record.offset
        if record.source:
            prediction.source = record.source
    return records, made


def probabilities_of(
    labels: Iterable[int], chances: Iterable[float], classes: list[str]
) -> dict[str, float] | None:
    ranks = zip(labels, chances, strict=True)
    return {classes[label]: chance for label, chance in ranks if label != NONE} or None


def _reasons(row: tuple[Any, ...], event: Event | Label, columns: list[Column]) -> list[Reason]:
    reasons = []
    for at in range(REASONS, RANKS, 3):
        if row[at] != NONE:
            column = columns[row[at]]
            value = _category(event, column.feature) if column.is_category else row[at + 1]
            reasons.append(
                Reason(column.name if column.derived else column.feature, value, row[at + 2])
            )
    return reasons


def _category(event: Event | Label, name: str) -> str | None:
    if isinstance(event, Event) and name in event.names:
        category = plain_category(event.values[event.names.index(name)], is_fixed=True)
        return category and category[0]
    return None

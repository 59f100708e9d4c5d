"""The predictions topic's records, built column by column so that little Python runs for each."""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from granulo.models.arrays import NONE, Flags, Records
from granulo.pipeline.decoding.events import Event, EventId, Label
from granulo.pipeline.features.schema import Column
from granulo.pipeline.features.values import plain_category
from granulo.pipeline.records import Copy, InputRecord, KeyAndValue, SourcePlace
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.scoring.model_set import BatchResult, Preview

DECIMALS = 4
PROBABILITY_DECIMALS = 6  # a rare class's are small
KEY, OFFSET, ID = attrgetter("key"), attrgetter("offset"), attrgetter("id")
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


class Places(NamedTuple):
    """Where the events are on Kafka."""

    partitions: Iterable[int | UnsetType]
    offsets: Iterable[int | UnsetType]
    sources: Iterable[SourcePlace | UnsetType]


NOWHERE = Places(repeat(UNSET), repeat(UNSET), repeat(UNSET))


def predictions(batch: ScoredBatch, partition: int) -> Iterable[KeyAndValue]:
    result, records, events = batch.result, batch.records, batch.items
    new = ~result.is_repeat if batch.repeats else slice(None)
    if batch.repeats:
        wanted = (~result.is_repeat).tolist()
        records, events = list(compress(records, wanted)), list(compress(events, wanted))
    sources = _sources(records) if Copy in map(type, records) else repeat(UNSET)
    places = Places(repeat(partition), map(OFFSET, records), sources)
    names = batch.stream, batch.predictors[0], batch.classes, batch.columns
    rows = as_predictions(result, new, events, *names, places)
    return zip(map(KEY, records), ENCODER.encode_lines(rows).splitlines(), strict=True)


def as_predictions(
    result: BatchResult | Preview,
    new: Flags | slice,
    events: Sequence[Event | Label],
    stream: str,
    model: str,
    classes: list[str],
    columns: list[Column],
    places: Places = NOWHERE,
) -> list[Prediction]:
    """For the rows that are `new`, whose events these are."""
    granules, forecasts = result.published.granule[new].tolist(), result.forecasts
    rows = map(
        Prediction,
        repeat(stream),
        map(ID, events),
        places.partitions,
        places.offsets,
        repeat(model),
        map([*classes, None].__getitem__, result.published.label[new].tolist()),  # NONE is -1
        result.published.probability[new].round(PROBABILITY_DECIMALS).tolist(),
        probabilities_of(forecasts.ranks[new], classes) if forecasts else repeat(None),
        _reasons(forecasts.reasons[new], events, columns) if forecasts else repeat(None),
        map({NONE: None}.get, granules, granules),
        result.findings.outlier[new].tolist(),
        result.findings.outlier_score[new].round(DECIMALS).tolist(),
        places.sources,
    )
    return list(rows)


def _sources(records: Sequence[InputRecord]) -> list[SourcePlace | UnsetType]:
    return [record.source if type(record) is Copy else UNSET for record in records]


def probabilities_of(ranks: Records, classes: list[str]) -> list[dict[str, float] | None]:
    labels = ranks["label"].T.tolist()  # these two by rank, and then by event
    chances = ranks["probability"].T.astype(float).round(PROBABILITY_DECIMALS).tolist()
    if len(labels) == 2 and NONE not in labels[1]:  # several times quicker
        pairs = zip(*labels, *chances, strict=True)
        return [{classes[a]: p, classes[b]: q} for a, b, p, q in pairs]
    events = zip(zip(*labels, strict=True), zip(*chances, strict=True), strict=True)
    return [
        {classes[label]: chance for label, chance in zip(*event, strict=True) if label != NONE}
        or None
        for event in events
    ]


def _reasons(
    reasons: Records, events: Sequence[Event | Label], columns: list[Column]
) -> list[list[Reason] | None]:
    by_event: list[list[Reason] | None] = [None] * len(events)
    is_given = reasons["feature"] != NONE
    rows = is_given.nonzero()[0].tolist()
    if not rows:
        return by_event
    features = reasons["feature"][is_given].tolist()
    effects = reasons["effect"][is_given].astype(float).round(DECIMALS).tolist()
    names = {feature: columns[feature].name for feature in set(features)}
    found = map(
        Reason, map(names.__getitem__, features), reasons["value"][is_given].tolist(), effects
    )
    for row, feature, reason in zip(rows, features, found, strict=True):
        if columns[feature].category is not None:
            reason.value = _category(events[row], reason.feature)
        if (earlier := by_event[row]) is None:
            by_event[row] = [reason]
        else:
            earlier.append(reason)
    return by_event


def _category(event: Event | Label, name: str) -> str | None:
    if isinstance(event, Event) and name in event.names:
        category = plain_category(event.values[event.names.index(name)], is_fixed=True)
        return category and category[0]
    return None

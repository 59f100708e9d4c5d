"""What streams have chosen to remember of their entities."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from granulo.pipeline.errors import quoted
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream

ENTITY_NAME = re.compile(
    r"(.*[._ ])?(account|card|client|customer|device|machine|merchant|shop|store|terminal|user)",
    re.I,
)


def chosen(streams: Iterable[Stream]) -> dict[str, Any]:
    """Returns the entities that are in use, and their aggregates in the form of the setting."""
    used = {name: own for stream in streams for name, own in _in_use(stream).items()}
    return {
        "entities": entities_of(used.values()),
        "aggregates": {name: own.as_setting() for name, own in used.items()},
    }


def unmet_settings(settings: ProcessorSettings, streams: Collection[Stream]) -> Iterator[str]:
    """Say why any of `entities` and `aggregates` has had no effect on these streams."""
    types = {name: kind for stream in streams for name, kind in stream.schema.types.items()}
    classes = {name for stream in streams for name in stream.classes}
    has_time = any(stream.schema.has_time for stream in streams)
    for name in settings.entities or ():
        if name not in types:
            yield f"entities names {quoted(name)}, but no event has had that feature."
    for name, own in settings.aggregates.items():
        for part in filter(None, (*own.by, *own.role, own.of)):
            if part not in types:
                yield f"aggregates.{name} was not used, since no event has had {quoted(part)}."
        if types.get(own.of or "") == "category":
            yield f"aggregates.{name} was not used, since {quoted(own.of or '')} is no number."
        if own.label and len(classes) > 1 and own.label not in classes:
            yield f"aggregates.{name} follows {quoted(own.label)}, which no label has had."
        if (span := Aggregate.given(own).half_life) and span.is_time and not has_time:
            yield f"aggregates.{name} goes by time, but no event has one. Give them a ts."


def likely_entities(settings: ProcessorSettings, stream: Stream) -> list[str]:
    """Returns the features that are learned as numbers, though their names suggest entities."""
    numbers = (name for name, kind in stream.schema.types.items() if kind == "number")
    named = (name for name in numbers if ENTITY_NAME.fullmatch(name))
    return [name for name in named if name not in settings.features and settings.entities is None]


def entities_of(aggregates: Iterable[Aggregate]) -> list[str]:
    return sorted({part for own in aggregates for part in own.by if part != own.group})


def _in_use(stream: Stream) -> dict[str, Aggregate]:
    """An automatic one is used if it has earned its place, or is watched for outliers."""
    earned = [model.used_columns() for model in stream.models.forecasters.values()]
    return {
        stream.schema.columns[index].name: own
        for index, own in stream.schema.aggregates.items()
        if own.is_watched or not own.is_automatic or any(used[index] for used in earned)
    }

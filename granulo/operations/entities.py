"""What streams have chosen to remember of their entities."""

from collections.abc import Iterable
from typing import Any

from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.stream import Stream


def chosen(streams: Iterable[Stream]) -> dict[str, Any]:
    """Returns the entities that are in use, and their aggregates in the form of the setting."""
    used = {name: own for stream in streams for name, own in _in_use(stream).items()}
    return {
        "entities": entities_of(used.values()),
        "aggregates": {name: own.as_setting() for name, own in used.items()},
    }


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

"""What a saved model leaves out: the names that it can do without, and more if any stream gets it.

A category keeps its slot and its code when it loses its name, so no prediction changes. The name
comes back with the next event that has it.
"""

import logging
from collections.abc import Iterator

from granulo.pipeline.errors import PipelineError, listed
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.inputs.meanings import BOOLEANS, is_entity_name
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

ALL_FEATURES = "*"  # in shared_features


def with_needed_names(stream: Stream) -> list[Column]:
    """Returns its columns. One that may name people keeps only the names that the rules have."""
    columns = stream.schema.columns
    personal = set(stream.schema.personal_columns())
    named = {one for model in stream.models for one in _in_rules(model)} if personal else set()
    return [
        column.unnamed({slot for own, slot in named if own == index})
        if index in personal
        else column
        for index, column in enumerate(columns)
    ]


def make_shareable(stream: Stream, shared: list[str]) -> None:
    """Take out all that would show its own events or values in another stream. Store it next."""
    schema, unshared = stream.schema, _unshared(stream.schema, shared)
    private = [index for index, column in unshared.items() if _may_name_people(column)]
    numbers = [index for index, column in unshared.items() if column.type == "number"]
    for index in private:
        schema.free_slots(index)
    schema.columns = [column.unnamed() for column in schema.columns]
    stream.derived.clear(private)
    stream.discovery.start_again()
    stream.fields.seen[:] = stream.fields.table["stray"] = 0
    stream.join.progress.events = stream.version = schema.vocabulary.used_at[:] = 0
    stream.models.make_shareable(private, numbers)


def warn_of_unshared(schema: Schema, shared: list[str]) -> None:
    """Unless the user has listed some features, and so knows."""
    names = {own.feature for own in _unshared(schema, shared).values() if _may_name_people(own)}
    if names and not shared:
        log.warning(
            'Streams that start from warm_start."*" learn the values of %s afresh, as a value may '
            "name a person. To keep what the file knows of a feature, list it in shared_features.",
            listed(sorted(names)),
        )


def _unshared(schema: Schema, shared: list[str]) -> dict[int, Column]:
    """Returns, by index, the columns of the features that the user has not listed."""
    if unknown := {*shared} - {ALL_FEATURES, *schema.types}:
        raise PipelineError(
            f'shared_features names {listed(sorted(unknown))}, but the model for warm_start."*" '
            f"has only {listed(sorted(schema.types))}."
        )
    return {
        index: column
        for index, column in enumerate(schema.columns)
        if not (column.derived or column.feature in shared or ALL_FEATURES in shared)
    }


def _may_name_people(column: Column) -> bool:
    """No count tells a frequent customer from a payment type, so only the user can rule it out."""
    if column.type == "number":
        return is_entity_name(column.feature)
    return not (column.categories and all(name.lower() in BOOLEANS for name in column.categories))


def _in_rules(model: NamedModel) -> Iterator[tuple[int, int]]:
    """Give the column and the slot of each category that its rules single out, or leave out."""
    if measured := model.forecaster and model.forecaster.measured_rules():
        for condition in (one for rule in measured for one in rule.conditions):
            slots = min(condition.categories, condition.excluded, key=len)
            yield from ((condition.column, slot) for slot in slots)
    else:
        for rule in model.learner.rules():
            yield from ((column, slot) for column, own in rule.categories.items() for slot in own)

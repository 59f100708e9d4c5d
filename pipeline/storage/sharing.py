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
    schema, private = stream.schema, _private_columns(stream.schema, shared)
    if private and not shared:
        log.warning(
            'Streams that start from warm_start."*" learn the values of %s afresh, as a value may '
            "name a person. To keep what the file knows of a feature, list it in shared_features.",
            listed(sorted({schema.columns[column].feature for column in private})),
        )
    for column in private:
        schema.free_slots(column)
    schema.columns = [column.unnamed() for column in schema.columns]
    stream.derived.clear(private)
    stream.discovery.drop_run()
    stream.fields.seen[:] = stream.fields.table["stray"] = 0
    stream.models.make_shareable(private)


def _private_columns(schema: Schema, shared: list[str]) -> list[int]:
    """Those to be learned afresh, since what was learned of a person's name is her record."""
    if unknown := {*shared} - {ALL_FEATURES, *schema.types}:
        raise PipelineError(
            f'shared_features names {listed(sorted(unknown))}, but the model for warm_start."*" '
            f"has only {listed(sorted(schema.types))}."
        )
    return [
        index
        for index, column in enumerate(schema.columns)
        if _may_name_people(column) and not {column.feature, ALL_FEATURES} & {*shared}
    ]


def _may_name_people(column: Column) -> bool:
    """No count tells a frequent customer from a payment type, so only the user can rule it out."""
    if column.type == "number":
        return not column.derived and is_entity_name(column.feature)
    return column.is_text or any(name.lower() not in BOOLEANS for name in column.categories)


def _in_rules(model: NamedModel) -> Iterator[tuple[int, int]]:
    """Give the column and the slot of each category that its rules single out, or leave out."""
    if measured := model.forecaster and model.forecaster.measured_rules():
        for condition in (one for rule in measured for one in rule.conditions):
            slots = min(condition.categories, condition.excluded, key=len)
            yield from ((condition.column, slot) for slot in slots)
    else:
        for rule in model.learner.rules():
            yield from ((column, slot) for column, own in rule.categories.items() for slot in own)

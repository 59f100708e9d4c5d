"""What a saved model leaves out: the names that it can do without, and more if any stream gets it.

A category keeps its slot and its code when it loses its name, so no prediction changes. The name
comes back with the next event that has it.
"""

import logging
import re
from collections.abc import Iterator

from granulo.models.arrays import Floats
from granulo.pipeline.errors import PipelineError, listed
from granulo.pipeline.features.schema import Column
from granulo.pipeline.inputs.meanings import BOOLEANS
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

ALL_FEATURES = "*"  # in shared_features
COORDINATE = re.compile(r"(\b|_|(?=L))(?i:lat|latitude|lng|lon|long|longitude)(?![a-z])")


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
    schema, private = stream.schema, _private_columns(stream, shared)
    for index in private:
        schema.free_slots(index)
    features = {schema.columns[index].feature for index in private}
    # All that is made from them goes too, or an empty history would pass for a clean record.
    private += [
        index
        for index, column in enumerate(schema.columns)
        if column.derived and features & _sources(column)
    ]
    schema.columns = [column.unnamed() for column in schema.columns]
    stream.derived.clear(private)
    stream.discovery.start_again()
    stream.fields.seen[:] = stream.fields.table["stray"] = 0
    stream.join.progress.events = stream.version = schema.vocabulary.used_at[:] = 0
    stream.models.make_shareable(private)


def log_private_features(stream: Stream, shared: list[str]) -> None:
    if names := {stream.schema.columns[at].feature for at in _private_columns(stream, shared)}:
        log.log(
            logging.INFO if shared else logging.WARNING,
            'Streams that start from warm_start."*" learn the values of %s afresh, as a value may '
            "name a person. To keep what the file knows of a feature, list it in shared_features.",
            listed(sorted(names)),
        )


def _private_columns(stream: Stream, shared: list[str]) -> list[int]:
    """Those that may name people, since what was learned of a person's name is her record.

    Nothing in the data tells a frequent customer from a payment type, or her number from a count.
    So only the user can rule a feature out.
    """
    types = stream.schema.types
    if unknown := {*shared} - {ALL_FEATURES, *types}:
        raise PipelineError(
            f'shared_features names {listed(sorted(unknown))}, but the model for warm_start."*" '
            f"has only {listed(sorted(types))}."
        )
    return [
        index
        for index, column in enumerate(stream.schema.columns)
        if not (column.derived or column.feature in shared or ALL_FEATURES in shared)
        and _may_be_names(column, stream.models.preprocessor.sampled(index))
    ]


def _sources(column: Column) -> set[str | None]:
    """The features that a derived column is made from."""
    own = column.aggregate
    return {own.of, *own.by, *own.role} if own else {column.feature}


def _may_be_names(column: Column, numbers: Floats) -> bool:
    """Flags can't be, and nor can fractions, unless they tell where somebody lives."""
    if column.type == "number":
        is_whole = not (numbers % 1).any() and not {*numbers.tolist()} <= {0, 1}
        return is_whole or bool(COORDINATE.search(column.feature))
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

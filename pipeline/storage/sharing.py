"""What a saved model leaves out: the names that it can do without, and more if any stream gets it.

A category keeps its slot and its code when it loses its name, so no prediction changes. The name
comes back with the next event that has it.
"""

from collections.abc import Iterator

from granulo.pipeline.features.categories import vacant
from granulo.pipeline.features.schema import Column
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream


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


def make_shareable(stream: Stream) -> None:
    """Take out all that would show its own events or values in another stream. Store it next."""
    schema = stream.schema
    for index in schema.personal_columns():  # what was learned of one person is her record
        for slot in range(len(schema.columns[index].categories)):
            stream.hand_over(index, slot, vacant(slot), now=0)
    schema.columns = [column.unnamed() for column in schema.columns]
    stream.derived.clear()
    stream.discovery.drop_run()
    stream.fields.seen[:] = 0
    stream.models.make_shareable()


def _in_rules(model: NamedModel) -> Iterator[tuple[int, int]]:
    """Give the column and the slot of each category that its rules single out, or leave out."""
    if measured := model.forecaster and model.forecaster.measured_rules():
        for condition in (one for rule in measured for one in rule.conditions):
            slots = min(condition.categories, condition.excluded, key=len)
            yield from ((condition.column, slot) for slot in slots)
    else:
        for rule in model.learner.rules():
            yield from ((column, slot) for column, own in rule.categories.items() for slot in own)

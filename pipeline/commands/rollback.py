"""Putting an earlier version of a stream's models in the place of the present ones."""

from granulo.models.arrays import NONE
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.labels.handover import handover
from granulo.pipeline.labels.learned import LearnedEvents
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.labels.supply import LabelSupply
from granulo.pipeline.settings import ModelSpec
from granulo.pipeline.stream import Stream


def match_models(version: Stream, present: Stream) -> None:
    """A challenger that has been added since starts afresh, and one that was retired stays out."""
    kinds = {model.name: model.kind for model in version.models}
    published = present.models.published
    if published.name not in kinds:
        raise PipelineError(f"that version is from before the published model, {published.name}")
    for model in present.models:
        if kinds.get(model.name, model.kind) != model.kind:
            raise PipelineError(f"in that version, the model {model.name} is of another kind")
    if list(kinds) != [model.name for model in present.models]:
        specs = [ModelSpec(m.name, m.kind, m.settings.model_dump()) for m in present.models]
        version.rearrange_models(specs)


def take_over_waiting(version: Stream, timestamp: int, present: Stream, most_classes: int) -> None:
    """The version goes on with the present stream's waiting events, and its count of events."""
    names, classes = list(present.classes), version.classes
    is_alike = names == list(classes) and present.models.predictors == version.models.predictors

    def label_of(label: int) -> int:
        if len(classes) < most_classes:
            classes.setdefault(names[label], len(classes))
        return classes.get(names[label], NONE)

    def has_had(event: Waiting) -> bool:
        """By its time too, since a reset starts the numbers again."""
        return event.number <= version.events and event.sent_at <= timestamp

    join, shape, kept = present.join, version.answer_shape, present.join.learned.by_key()
    learned = LearnedEvents(len(kept))
    change = handover(
        present.schema, version.schema, shape, label_of, lambda event: is_alike and has_had(event)
    )
    for key, event in kept.items():  # a correction can undo only what it learned
        is_known = event.label != NONE and names[event.label] in classes
        if is_known and has_had(event) and 0 < event.taught_at < version.events:
            learned.add(key, change(event))
    join.waiting.rewrite(change)
    join.learned, join.deferred = learned, {}
    join.supply = LabelSupply.after(present.events, len(classes))
    version.join, version.events = join, present.events
    version.screen.watched = present.screen.watched
    join.keep_budgets(version.events)

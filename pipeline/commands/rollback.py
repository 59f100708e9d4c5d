"""Putting an earlier version of a stream's models in the place of the present ones."""

import numpy as np

from granulo.models.arrays import NONE
from granulo.pipeline.barrier import keep_budgets
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.labels.handover import handed_over, settle_guesses
from granulo.pipeline.labels.join import NO_OUTCOME
from granulo.pipeline.labels.store import LEARNED, WAITING
from granulo.pipeline.labels.stored import state_of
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
    classes, store = version.classes, present.join.store
    is_alike = present.classes == classes and present.models.predictors == version.models.predictors
    heads, names = store.heads, np.array([*present.classes, ""], object)
    # By its time too, since a reset starts the numbers again.
    has_had = (heads["number"] <= version.events) & (heads["sent_at"] <= timestamp)
    # A correction can undo only what the version learned.
    was_taught = has_had & (heads["taught_at"] > 0) & (heads["taught_at"] < version.events)
    is_correctable = was_taught & np.isin(names, list(classes))[heads["label"]]
    slots = np.flatnonzero(store.is_kept() & ((heads["state"] != LEARNED) | is_correctable))
    events, is_trusted = store.events.of(slots), has_had[slots] & is_alike
    settle_guesses(events, present.join.rules, ~is_trusted)
    is_waiting = events.heads["state"] == WAITING
    # A held label that the version's histories never had reaches them when its wait ends.
    was_heard = has_had[slots] & (events.heads["taught_at"] <= version.events)
    events.heads["taught"][is_waiting & ~was_heard] = NONE
    held = np.append(events.heads["label"][is_waiting], present.join.tickets.kept["label"])
    for name in names[np.unique(held[held >= 0])].tolist():
        if name not in classes and len(classes) < most_classes:
            classes[name] = len(classes)
    labels = np.array([classes.get(name, NONE) for name in present.classes], np.int64)
    shape = version.answer_shape
    events = handed_over(events, present.schema, version.schema, shape, labels, is_trusted)
    state = state_of(present.join, present.usual_fields, present.fields)
    state.supply = LabelSupply.after(present.events, len(classes))
    renumbered = dict(enumerate(labels.tolist())) | {NO_OUTCOME: NO_OUTCOME, NONE: NONE}
    state.tickets = [(entity, time, renumbered[label]) for entity, time, label in state.tickets]
    version.fields.leave_out(present.fields.left_out)
    version.early_names = present.label_names
    own = version.join.store
    own.counts.learned, own.counts.forgotten = store.counts.learned, store.counts.forgotten
    version.start_join(state, own.holding(events, len(slots)))
    keep_budgets(version)

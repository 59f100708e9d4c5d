"""The upkeep of a stream's entities: finding them, and growing their tables."""

from granulo.models.arrays import NONE
from granulo.pipeline.stream import Stream

FEW_LABELS = 50  # that tell which class is the rarer
MATURE_DELAYS = 3  # times the labels' delay, after which a model has learned from its histories


def keep_up_entities(stream: Stream) -> None:
    _find_entities(stream)
    _grow_entities(stream)


def _find_entities(stream: Stream) -> None:
    discovery, settings = stream.discovery, stream.settings
    if discovery.is_due(stream.events):
        stream.run_models()
        reliance = stream.models.alarms.monitor.reliance
        stream.open_columns(discovery.go_on(stream.events, stream.horizon, reliance))
        stream.update_charge()
    if not discovery.progress.unlabelled or len(stream.classes) < 2:
        return
    join = stream.join
    delay = stream.events - join.progress.ended if join.rules.holds_labels else 0
    is_mature = stream.events >= MATURE_DELAYS * max(delay, join.sampler.longest_delay)
    if is_mature or any(own.take != "score" for own in discovery.progress.unlabelled):
        stream.run_models()
        if (
            settings.decision
            or settings.labels.default is not None
            or stream.models.baselines.labels.sum() >= FEW_LABELS
        ):
            stream.open_columns(discovery.with_class(_class_to_follow(stream), is_mature))


def _class_to_follow(stream: Stream) -> str | None:
    """The one that matters, or the rarer of two. The categories' statistics follow many."""
    followed = (own.label for own in stream.schema.aggregates.values() if own.is_automatic)
    if label := next(filter(None, followed), None):
        return label
    if stream.settings.decision:
        return stream.settings.decision.label
    if len(stream.classes) > 2:
        return None
    usual = stream.class_of(stream.settings.labels.default)
    usual = int(stream.models.baselines.labels.argmax()) if usual == NONE else usual
    return list(stream.classes)[1 - usual]


def _grow_entities(stream: Stream) -> None:
    entities = stream.derived.entities
    if not entities.counts or stream.events < entities.grows_at:
        return
    stream.run_models()
    slots = entities.wanted_slots(stream.events, stream.settings.budgets.entity_bytes)
    if (size := entities.bytes_with(slots)) > entities.size:
        if stream.quota.has_room_for_history(stream.name, stream.charge(room=size), (0, size)):
            stream.entity_room = size
        else:
            slots = entities.wanted_slots(stream.events, 0)
    stream.derived.grow_entities(slots, stream.events)
    stream.update_charge()

"""Bringing a stored stream in line with the user's settings, where that loses nothing."""

from collections.abc import Iterator

from pydantic import ValidationError

from granulo.pipeline.barrier import keep_budgets
from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.features.categories import shown
from granulo.pipeline.features.screening import admit_named
from granulo.pipeline.inputs.records import stream_name
from granulo.pipeline.labels.handover import settle_guesses
from granulo.pipeline.labels.store import WAITING
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.settings import INCUMBENT, ModelSpec, ProcessorSettings, explain
from granulo.pipeline.stream import Stream

ALLOW_LOSS = "Change that setting, or accept the loss with --allow-loss."


def reconcile(stream: Stream, settings: ProcessorSettings) -> bool:
    """Returns whether that changed the stream."""
    if not settings.allow_loss and (losses := list(_losses(stream, settings))):
        raise _conflict(stream, losses, ALLOW_LOSS)
    has_changed = _reconcile_models(stream, settings)
    if problem := settings.why_no_decision(stream.models.published.kind):
        raise _conflict(stream, [problem], "Add it with --model, ahead of the stream's own models.")
    for name in settings.feature_types.keys() & stream.fields.features.keys():
        has_changed |= stream.fields.fix_type(name, settings.feature_types[name])
    has_changed |= admit_named(stream.fields, settings)
    if unwanted := _unwanted_aggregates(stream, settings):
        stream.retire_aggregates(list(unwanted))
    has_changed |= stream.discovery.follow_settings()
    columns = len(stream.schema.columns)
    stream.open_columns(list(stream.discovery.given()))
    has_changed |= bool(unwanted) or len(stream.schema.columns) > columns
    before, stream.text_length = (stream.text_length, stream.waiting), settings.limits.text_length
    keep_budgets(stream)
    return has_changed or before != (stream.text_length, stream.waiting)


def reconcile_keys(stream: Stream, settings: ProcessorSettings) -> bool:
    """For a stream that has a place in a topic. Returns whether that changed it."""
    if stream.stream_per == settings.stream_per:
        return False
    is_keyless = not stream.key and stream.name == stream_name(None, stream.partition)
    if not settings.allow_loss and is_keyless == (settings.stream_per == "key"):
        problem = f"stream_per is {settings.stream_per}, so its records would no longer reach it"
        raise _conflict(stream, [problem], ALLOW_LOSS)
    stream.stream_per = settings.stream_per
    return True


def check_quota(quota: Quota, partition: int, settings: ProcessorSettings) -> None:
    """For when the stored waiting events don't fit."""
    if not settings.allow_loss:
        raise PipelineError(
            f"The events that wait on partition {partition} take {quota.room.used} bytes, and "
            f"limits.partition_bytes leaves them {quota.room.limit}, so some would be dropped. "
            "Raise it, or accept this with --allow-loss."
        )


def _conflict(stream: Stream, differences: list[str], advice: str) -> PipelineError:
    return PipelineError(
        f"Stream {quoted(stream.name)} on partition {stream.partition} does not fit the "
        f"settings: {'; '.join(differences)}. {advice}"
    )


def waiting_losses(stream: Stream, settings: ProcessorSettings) -> Iterator[str]:
    """Say why the settings would lose some of its waiting events."""
    budgets, store = settings.budgets, stream.join.store
    for setting, given, needed in (
        ("budgets.waiting_events", budgets.waiting_events, stream.waiting),
        ("budgets.waiting_bytes", budgets.waiting_bytes, stream.waiting_bytes),
    ):
        if given < needed:
            yield f"{setting} is {given}, and it needs {needed}, so waiting events would be dropped"
    held = (store.heads["label"][store.slots(WAITING)] >= 0).sum()
    if held and not stream.join.rules.wait:
        yield f"labels.wait is not set, so {held} events that hold a label would never be learned"


def _losses(stream: Stream, settings: ProcessorSettings) -> Iterator[str]:
    yield from waiting_losses(stream, settings)
    limits = settings.limits
    categories = [shown(name) for column in stream.schema.columns for name in column.categories]
    texts = [*stream.classes, *stream.fields.features, *categories]
    longest = max([*map(len, texts), int(stream.join.progress.longest_id) if stream.waiting else 0])
    harm = "its events or labels would be refused"
    for setting, given, needed in (
        ("limits.features", limits.features, len(stream.fields.features)),
        ("limits.text_length", limits.text_length, min(longest, stream.text_length)),
    ):
        if given < needed:
            yield f"{setting} is {given}, and it needs {needed}, so {harm}"
    yield from dict.fromkeys(_unwanted_aggregates(stream, settings).values())


def _unwanted_aggregates(stream: Stream, settings: ProcessorSettings) -> dict[int, str]:
    """By column, why each would be lost. A stream keeps those that the settings are silent on."""
    unwanted, named = {}, settings.entities
    for index, own in stream.schema.aggregates.items():
        given = settings.aggregates.get(name := stream.schema.columns[index].feature)
        if given and Aggregate.given(given).as_setting() != own.as_setting():
            unwanted[index] = f"aggregates.{name} is not as it was, so its history would be lost"
        elif not given and own.is_automatic and named is not None and not own.is_for(named):
            unwanted[index] = "entities leaves out histories that it has, which would be lost"
    return unwanted


def _reconcile_models(stream: Stream, settings: ProcessorSettings) -> bool:
    """Add, promote and retire models as asked. A stream keeps its own where the user names none."""
    stored = {model.name: model for model in stream.models}
    kept = [name for name in stored if name not in settings.retire]
    if differences := [d for name in kept for d in _differences(stored[name], settings)]:
        advice = (
            "A model's settings are fixed once it has learned; to try others, add it under a new "
            "name as a challenger."
        )
        raise _conflict(stream, differences, advice)
    names = settings.model or kept or [spec.name for spec in settings.specs()]
    if stream.models.incumbent and INCUMBENT in names:
        problem = (
            f"its events' own answers are scored as {INCUMBENT}, so no model can have that name"
        )
        raise _conflict(stream, [problem], "Choose another.")
    if names == list(stored):
        return False
    if names[0] != stream.models.published.name:
        settle_guesses(stream.join.store.events, stream.join.rules)
    stream.rearrange_models(
        [ModelSpec(n, stored[n].kind, {}) if n in stored else settings.spec(n) for n in names]
    )
    return True


def _differences(model: NamedModel, settings: ProcessorSettings) -> Iterator[str]:
    if settings.model and model.name not in settings.model:
        yield (
            f"it has the model {model.name}, which would be lost "
            f"(keep it with --model {model.name}, or drop it with --retire {model.name})"
        )
        return
    if model.name not in settings.models and model.name != model.kind:
        return
    spec, stored = settings.spec(model.name), model.settings.model_dump()
    if spec.kind != model.kind:
        yield f"models.{model.name}.kind is {model.kind}, not {spec.kind}"
        return
    try:
        wanted = model.settings.model_validate(stored | spec.settings).model_dump()
    except ValidationError as error:
        yield explain(error, within=("models", model.name))
        return
    for setting, value in stored.items():
        if wanted[setting] != value:
            yield f"models.{model.name}.{setting} is {value}, not {wanted[setting]}"

"""Bringing a stored stream in line with the user's settings, where that loses nothing."""

from collections.abc import Iterator

from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.scoring.model_set import Member
from granulo.pipeline.settings import ModelSpec, ProcessorSettings, explain
from granulo.pipeline.stream import Stream


def reconcile(stream: Stream, settings: ProcessorSettings) -> bool:
    """Add, promote and retire models as asked. Returns whether that changed the stream.

    A stream keeps its own settings where the user gives none, and is never reset to suit one.
    """
    stored = {member.name: member for member in stream.models.members}
    kept = [name for name in stored if name not in settings.retire]
    if differences := list(_differences(stream, kept, settings)):
        raise PipelineError(
            f"Stream {quoted(stream.name)} on partition {stream.partition} was stored with other "
            f"settings: {'; '.join(differences)}. A model's settings are fixed once it has "
            "learned; to try others, add it under a new name as a challenger."
        )
    names = settings.model or kept or [spec.name for spec in settings.specs()]
    if names == list(stored):
        return False
    stream.line_up(
        [ModelSpec(n, stored[n].kind, {}) if n in stored else settings.spec(n) for n in names]
    )
    return True


def _differences(stream: Stream, kept: list[str], settings: ProcessorSettings) -> Iterator[str]:
    for member in stream.models.members:
        if member.name not in kept:
            continue
        if settings.model and member.name not in settings.model:
            yield (
                f"it has the model {member.name}, which would be lost "
                f"(keep it with --model {member.name}, or drop it with --retire {member.name})"
            )
        elif member.name in settings.models or member.name == member.kind:
            yield from _model_differences(member, settings)
    for name, stored in stream.space.types.items():
        if stored and settings.features.get(name, stored) != stored:
            yield f"feature {quoted(name)} is a {stored}, not a {settings.features[name]}"


def _model_differences(member: Member, settings: ProcessorSettings) -> Iterator[str]:
    spec, stored = settings.spec(member.name), member.model.settings.model_dump()
    if spec.kind != member.kind:
        yield f"models.{member.name}.kind is {member.kind}, not {spec.kind}"
        return
    try:
        wanted = member.model.settings.model_validate(stored | spec.settings).model_dump()
    except ValidationError as error:
        yield explain(error, within=("models", member.name))
        return
    for setting, value in stored.items():
        if wanted[setting] != value:
            yield f"models.{member.name}.{setting} is {value}, not {wanted[setting]}"

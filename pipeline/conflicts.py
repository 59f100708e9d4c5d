"""Where the user's explicit settings differ from those that a stored stream has learned with."""

from collections.abc import Iterator

from pydantic import ValidationError

from pipeline.errors import PipelineError, quoted
from pipeline.panel import Member
from pipeline.settings import ProcessorSettings, explain
from pipeline.stream import Stream


def check_settings(stream: Stream, settings: ProcessorSettings) -> None:
    """A stream keeps its own settings where the user gives none, and is never reset to suit one."""
    if differences := list(_differences(stream, settings)):
        raise PipelineError(
            f"Stream {quoted(stream.name)} on partition {stream.partition} was stored with other "
            f"settings: {'; '.join(differences)}. Use the stored values or leave these settings "
            "out; to learn afresh beside the stored state, choose another --prefix."
        )


def _differences(stream: Stream, settings: ProcessorSettings) -> Iterator[str]:
    stored_names = [member.name for member in stream.panel.members]
    if settings.model and settings.model != stored_names:
        yield f"model is {', '.join(stored_names)}, not {', '.join(settings.model)}"
    for member in stream.panel.members:
        if member.name in settings.models or member.name == member.kind:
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

"""What a name that is new to a stream is taken for. Ids and raw times are not to be learned.

A row's own id and a merchant's id look alike, so a field with such a name is left out until its
values are seen to repeat. A feature that the stream already has, or that is named in the settings,
is never left out.
"""

from typing import Any

from granulo.pipeline.decoding import readings
from granulo.pipeline.decoding.words import count_words
from granulo.pipeline.errors import quoted
from granulo.pipeline.features import fields
from granulo.pipeline.features.fields import Fields
from granulo.pipeline.inputs import meanings
from granulo.pipeline.settings import ProcessorSettings

MOST_WATCHED = 20  # ids, in a stream
SURELY_TEXT_WORDS = 12  # more than the name of any category


def kind_of_new(name: str, value: Any, known: Fields, settings: ProcessorSettings) -> int:
    """By a value that is readable, and that would not be missing as a category."""
    flags, declared = readings.reading_of(value).flags, settings.feature_types.get(name)
    if declared:
        return fields.KINDS[declared]
    if known.kind_of(name) == fields.ID:  # its values have repeated, though they may be numbers
        return fields.CATEGORY
    if flags & readings.COLLECTION:
        return fields.TEXT if flags & readings.SENTENCE else fields.UNSEEN
    if flags & readings.SENTENCE and settings.preset != "paper":
        return fields.TEXT if count_words(value) >= SURELY_TEXT_WORDS else fields.CATEGORY
    if not _is_named(name, settings) and type(value) in (str, int, float):
        if flags & readings.PLACEHOLDER:
            if meanings.is_id_name(name) or meanings.is_time_name(name):
                return fields.SUSPECT
        elif meanings.is_raw_time(name, value):
            return fields.TIME
        elif meanings.may_be_id(name, value) and _watched(known) < MOST_WATCHED:
            return fields.ID
    if flags & readings.NO_NUMBER:
        return fields.UNSEEN
    return fields.NUMBER if flags & readings.LIKE_NUMBER else fields.CATEGORY


def admit_named(known: Fields, settings: ProcessorSettings) -> bool:
    """Forget that those were left out which the settings now name. Returns whether any were."""
    named = [
        name
        for name in known.left_out | known.undecided
        if name in settings.feature_types
        or (_is_named(name, settings) and known.kind_of(name) != fields.UNSEEN)
    ]
    known.add(dict.fromkeys(named, fields.UNKNOWN))
    return bool(named)


def note_on_left_out(known: Fields, has_time: bool) -> str | None:
    """What the user should know of the fields that are left out."""
    kinds = {name: "time" if one.is_time else "id" for name, one in known.left_out.items()}
    if not kinds:
        return None
    listed = ", ".join(f"{quoted(name)} ({kind})" for name, kind in kinds.items())
    advice = " To learn the hour and weekday of a time, send it as ts, or name it in fields.ts."
    return (
        f"These fields are not learned: {listed}. To learn one, give its type in features.NAME."
        + advice * ("time" in kinds.values() and not has_time)
    )


def _is_named(name: str, settings: ProcessorSettings) -> bool:
    return name in settings.paths.features if settings.paths else settings.preset == "paper"


def _watched(known: Fields) -> int:
    return int((known.table["kind"] == fields.ID).sum())

"""A Classifier's settings, and the stream that it starts with."""

from collections.abc import Iterator, Mapping
from typing import Any

from granulo.api.values import as_settings
from granulo.pipeline.errors import PipelineError, RefusedError, quoted
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.model_files import snapshot_in, start_from
from granulo.pipeline.storage.reconcile import reconcile, waiting_losses
from granulo.pipeline.storage.snapshots import MAIN, Snapshot
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import announce_compiling

NAME = "python"  # of the stream
FOR_RECORDS = "fields", "format", "schema_file", "shared_features", "warm_start"
LEFT_OUT = (
    "The saved model's {:,} waiting events were left out, so their labels can't be learned: {}. "
    "Give load the labels and budgets that the model was saved with."
)


def settings_of(given: Mapping[str, Any]) -> ProcessorSettings:
    for name in sorted(given.keys() & FOR_RECORDS):
        raise ValueError(f"Bad setting: {name} is for records, and a Classifier is given dicts")
    settings = as_settings(given)
    if settings.label_fields.model_dump(exclude_none=True).keys() - {"entity"}:
        raise ValueError("Bad setting: label_fields is for records, apart from its entity")
    return settings


def stream_of(
    saved: bytes | Snapshot | None, settings: ProcessorSettings
) -> tuple[Stream, str | None]:
    """Return it, with a warning if its waiting events don't fit the settings.

    A file must open with no settings, to predict. A pickle of release 0.2.0 has a snapshot.
    """
    announce_compiling()
    limit, loss = settings.limits.partition_bytes, None
    if saved is None:
        stream = Stream.blank(NAME, 0, settings, Quota(limit))
    else:
        try:
            snapshot = snapshot_in(saved) if isinstance(saved, bytes) else migrate(saved)
            stream = start_from(snapshot, NAME, 0, settings, Quota(limit))
            if not settings.allow_loss and (why := "; ".join(waiting_losses(stream, settings))):
                loss = LEFT_OUT.format(stream.waiting, why)
                stream = start_from({MAIN: snapshot[MAIN]}, NAME, 0, settings, Quota(limit))
            reconcile(stream, settings)
        except (RefusedError, PipelineError) as error:
            raise ValueError(str(error)) from None
    stream.update_charge()
    return stream, loss


def absent_features(stream: Stream) -> Iterator[str]:
    """Give a message for each feature that a setting relies on, and that no event has had."""
    settings = stream.settings
    named = [("entities", name) for name in settings.entities or ()]
    if entity := settings.label_fields.entity:
        named.append(("label_fields.entity", entity))
    for aggregate, own in settings.aggregates.items():
        names = filter(None, (*own.by, *own.role, own.of))
        named += [(f"aggregates.{aggregate}", name) for name in names]
    for setting, name in dict.fromkeys(named):
        if name not in stream.fields.features:
            yield f"{setting} names {quoted(name)}, but the rows have no such feature."

"""The files that `backtest --save`, `export` and `Classifier.save` write.

A file is a list of a snapshot's parts, so a stream that starts from it goes on with its events, its
clock and its tickets. An earlier version, and a file of formats 1 and 2, is the part `main` alone.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

import msgspec

from granulo.pipeline.barrier import teach_corrections
from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.labels.segments import Segments
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ANY_STREAM, ProcessorSettings
from granulo.pipeline.storage.envelope import (
    UnreadableStateError,
    reading_contents,
    seal,
    unseal,
    version_of,
)
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.storage.sharing import log_private_features, make_shareable, with_needed_names
from granulo.pipeline.storage.snapshots import (
    MAIN,
    PLACE,
    Snapshot,
    load_stream,
    place_of,
    saved_model,
)
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

FIRST_WITH_PARTS = 3  # format


def saved_file(stream: Stream, has_all_names: bool = False) -> bytes:
    """Return all of a stream but what ties it to one topic. The stream is left as it is."""
    events, segments = Segments().take_changes(stream.join.store)
    place = place_of(stream, events)
    place.key, place.stream_per, place.join = None, "key", place.join.moved()
    main = saved_model(stream, None if has_all_names else with_needed_names(stream))
    parts = {MAIN: main, PLACE: seal(msgspec.msgpack.encode(place))}
    return file_of(parts | {name: part for name, part in segments.items() if part})


def file_of(snapshot: Snapshot) -> bytes:
    return seal(msgspec.msgpack.encode(list(snapshot.items())))


def snapshot_in(file: bytes, with_events: bool = True) -> Snapshot:
    """Return it in the present format."""
    parts = {MAIN: file}
    if version_of(file) >= FIRST_WITH_PARTS:
        with reading_contents():
            either = list[tuple[str, bytes]] | dict[str, msgspec.Raw]
            if type(listed := msgspec.msgpack.decode(unseal(file), type=either)) is list:
                parts = dict(listed)
    return migrate({name: part for name, part in parts.items() if with_events or name == MAIN})


def start_from(
    saved: Snapshot, name: str, partition: int, settings: ProcessorSettings, quota: Quota
) -> Stream:
    """Load a saved stream for a new place. It has yet to be reconciled with the settings."""
    stream = load_stream(name, partition, saved, settings, quota)
    stream.stream_per, stream.segments = settings.stream_per, Segments()  # none is stored there
    teach_corrections(stream)  # if it was saved in a pause
    stream.finish_batch()
    return stream


def read_model_file(
    path: Path, name: str, settings: ProcessorSettings, with_events: bool = False
) -> tuple[Snapshot, Stream]:
    """Return the file's snapshot, and the stream in it."""
    try:
        snapshot = snapshot_in(path.read_bytes(), with_events)
        return snapshot, start_from(snapshot, name, 0, settings, Quota(0))
    except OSError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error.strerror}") from error
    except UnreadableStateError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error}") from error


def read_warm_start(
    name: str, settings: ProcessorSettings, logs: bool = False
) -> tuple[Snapshot, Stream]:
    """The file for any stream gives only its models, since its values were one stream's."""
    snapshot, stream = read_model_file(
        settings.warm_start[name], name, settings, name != ANY_STREAM
    )
    if name != ANY_STREAM:
        return snapshot, stream
    if logs:
        log_private_features(stream, settings.shared_features)
    make_shareable(stream, settings.shared_features)
    snapshot = {MAIN: saved_model(stream)}
    return snapshot, start_from(snapshot, name, 0, settings, Quota(0))


def read_warm_starts(settings: ProcessorSettings) -> dict[str, Snapshot]:
    """Checked now, so that a bad file stops the start and not the stream's first event."""
    snapshots = {}
    for name in settings.warm_start:
        snapshots[name], stream = read_warm_start(name, settings, logs=True)
        reconcile(stream, settings)
        _check_time(name, stream, settings)
    return snapshots


def _check_time(name: str, stream: Stream, settings: ProcessorSettings) -> None:
    """A table's time is found by itself, and a record's is not."""
    paths, column = settings.paths, stream.schema.time_name
    if paths and "ts" not in paths.model_fields_set and column and column != paths.ts:
        raise PipelineError(
            f"The model for warm_start.{name} took its times from the column {quoted(column)}. "
            "With `fields`, records are read by those paths and not in Granulo's own form, so name "
            "their time in fields.ts."
        )


def that_fit(saved: Mapping[str, Snapshot], settings: ProcessorSettings) -> dict[str, Snapshot]:
    fitting = {}
    for name, snapshot in saved.items():
        try:
            reconcile(load_stream(name, 0, snapshot, settings, Quota(0)), settings)
            fitting[name] = snapshot
        except PipelineError as error:
            log.warning("This worker's warm_start is left out under the newer settings. %s", error)
    return fitting

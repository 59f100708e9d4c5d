"""Reading the models that `backtest --save` and `export` write."""

import logging
from collections.abc import Mapping
from pathlib import Path

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.storage.snapshots import MAIN, Snapshot, load_stream
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)


def read_model_file(path: Path, name: str, settings: ProcessorSettings) -> tuple[Snapshot, Stream]:
    """The file in the present format, and the stream in it."""
    try:
        snapshot = migrate({MAIN: path.read_bytes()})
        return snapshot, load_stream(name, 0, snapshot, settings, Quota(0))
    except OSError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error.strerror}") from error
    except UnreadableStateError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error}") from error


def read_warm_starts(settings: ProcessorSettings) -> dict[str, Snapshot]:
    """Checked now, so that a bad file stops the start and not the stream's first event."""
    snapshots = {}
    for name, path in settings.warm_start.items():
        snapshots[name], stream = read_model_file(path, name, settings)
        reconcile(stream, settings)
    return snapshots


def that_fit(saved: Mapping[str, Snapshot], settings: ProcessorSettings) -> dict[str, Snapshot]:
    fitting = {}
    for name, snapshot in saved.items():
        try:
            reconcile(load_stream(name, 0, snapshot, settings, Quota(0)), settings)
            fitting[name] = snapshot
        except PipelineError as error:
            log.warning("This worker's warm_start is left out under the newer settings. %s", error)
    return fitting

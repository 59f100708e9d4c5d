"""The models that are being served, and their latest stored versions."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.envelope import FORMAT_VERSION, UnreadableStateError, version_of
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.snapshots import (
    MAIN,
    PLACE,
    Snapshot,
    load_stream,
    restore_label_supply,
)

log = logging.getLogger(__name__)


class Version(NamedTuple):
    stored_at: float  # in seconds since 1970
    read: Callable[[], Snapshot]  # its parts `main` and, if it has one, `place`


class Served(NamedTuple):
    previewer: Previewer
    stored_at: float


class ServedModels:
    """A stream is loaded when it is first asked for, and from then on whenever it changes.

    One thread puts versions on it. A request sees either the whole old model or the whole new one.
    """

    def __init__(self, settings: ProcessorSettings) -> None:
        self.is_ready = False
        self.loads = 0
        self.versions: dict[str, Version] = {}
        self.served: dict[str, Served] = {}
        self._settings = settings
        self._loading = threading.Lock()

    def update(self, versions: Mapping[str, Version | None]) -> None:
        """With all that there are now. One that can't be read stays as it was."""
        for name in versions.keys() | self.versions.keys():
            if (version := versions.get(name)) is self.versions.get(name):
                continue
            with self._loading:
                if version is None:
                    self.versions.pop(name, None)
                    self.served.pop(name, None)
                    continue
                self.versions[name] = version
                try:
                    if name in self.served:
                        self._load(name)
                except PipelineError as error:
                    log.error("%s Its earlier version is still served.", error)
        self.is_ready = True

    def load(self, name: str) -> Served | None:
        """It may take a while."""
        with self._loading:
            return self.served.get(name) or (self._load(name) if name in self.versions else None)

    def _load(self, name: str) -> Served:
        version, settings = self.versions[name], self._settings
        try:
            stored = version.read()
            main = migrate({MAIN: stored[MAIN]})[MAIN]
            stream = load_stream(name, 0, {MAIN: main}, settings, Quota(0))
            if PLACE in stored and version_of(stored[PLACE]) == FORMAT_VERSION:
                restore_label_supply(stream, stored[PLACE])
        except (UnreadableStateError, OSError) as error:
            raise PipelineError(f"The model {quoted(name)} can't be read: {error}.") from error
        self.loads += 1
        self.served[name] = Served(Previewer(stream, settings), version.stored_at)
        return self.served[name]

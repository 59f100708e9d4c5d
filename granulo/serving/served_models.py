"""The models that are being served, and their latest stored versions."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.changelog import LOOK_SECONDS
from granulo.pipeline.storage.envelope import FORMAT_VERSION, UnreadableStateError, version_of
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.replica import StoredStream
from granulo.pipeline.storage.snapshots import (
    MAIN,
    PLACE,
    changed_parts,
    load_stream,
    restore_join,
)
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)


class Served(NamedTuple):
    previewer: Previewer
    stored_at: float


class ServedModels:
    """A stream is loaded when it is first asked for, and from then on whenever it changes.

    One thread puts versions on it. A journal's entries are applied to a copy that no request uses,
    so a request sees either the whole old model or the whole new one.
    """

    def __init__(self, settings: ProcessorSettings) -> None:
        self.is_ready = False
        self.loads = 0
        self.versions: dict[str, StoredStream] = {}
        self.served: dict[str, Served] = {}
        self._learners: dict[str, tuple[Stream, StoredStream]] = {}  # and how far each has come
        self._settings = settings
        self._loading = threading.Lock()

    def update(self, versions: Mapping[str, StoredStream]) -> None:
        """Takes all that there are now. One that can't be read stays as it was."""
        for name in versions.keys() | self.versions.keys():
            if (version := versions.get(name)) is self.versions.get(name):
                continue
            with self._loading:
                if version is None:
                    for held in (self.versions, self.served, self._learners):
                        held.pop(name, None)
                    continue
                self.versions[name] = version
                try:
                    if name in self.served:
                        self._load(name)
                except PipelineError as error:
                    log.error("%s Its earlier version is still served.", error)
        self.is_ready = True

    def follow_file(self, path: Path, stopping: threading.Event) -> None:
        name, seen = path.stem, None
        while True:
            with suppress(FileNotFoundError):  # some programs replace a file by deleting it first
                status = path.stat()
                if (now := (status.st_ino, status.st_mtime_ns, status.st_size)) != seen:
                    seen = now
                    own = status.st_mtime, {MAIN: now}, lambda _: path.read_bytes()
                    self.update({name: StoredStream(name, 0, *own)})
            if stopping.wait(LOOK_SECONDS):
                return

    def load(self, name: str) -> Served | None:
        """It may take a while."""
        with self._loading:
            return self.served.get(name) or (self._load(name) if name in self.versions else None)

    def _load(self, name: str) -> Served:
        version, settings = self.versions[name], self._settings
        try:
            main, place = self._present_parts(version)
            stream = load_stream(name, 0, migrate({MAIN: main}), settings, Quota(0))
            if place and version_of(place) == FORMAT_VERSION:
                restore_join(stream, place)
        except (UnreadableStateError, OSError) as error:
            raise PipelineError(f"The model {quoted(name)} can't be read: {error}.") from error
        self.loads += 1
        self.served[name] = Served(Previewer(stream, needs_features=True), version.stored_at)
        return self.served[name]

    def _present_parts(self, version: StoredStream) -> tuple[bytes, bytes | None]:
        """Returns `main` and `place`, with all that the journal adds to them."""
        known = self._learners.pop(version.name, None)  # so that a failure leaves none half done
        if not version.tail:
            return version.read(MAIN), version.read(PLACE) if PLACE in version.checksums else None
        stream = known[0] if known and version.catch_up(*known) else version.load()
        self._learners[version.name], parts = (stream, version), changed_parts(stream)
        return parts[MAIN] or b"", parts[PLACE]

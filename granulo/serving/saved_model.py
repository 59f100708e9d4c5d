"""Serving a saved file, and each one that takes its place."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from granulo.models.arrays import NONE
from granulo.pipeline.errors import PipelineError, listed, quoted
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.model_files import read_model_file
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import warm_up
from granulo.serving.served import Served, Status, in_thread

log = logging.getLogger(__name__)

LOOK_SECONDS = 1


class SavedModel:
    """It holds one stream, which is named after the file."""

    is_ready = True

    def __init__(self, path: Path, settings: ProcessorSettings) -> None:
        self.settings, self._path, self._name, self._loads = settings, path, path.stem, 1
        self._seen = self._version()
        self._served = self._load()
        _check_decision(settings, stream := self._served.previewer.stream)
        warm_up(settings.model_copy(update={"model": [stream.models.published.kind], "models": {}}))

    def find(self, name: str) -> Served | None:
        return self._served if name == self._name else None

    def two_names(self) -> list[str]:
        return [self._name]

    def status(self) -> Status:
        return Status(1, self._loads, self._served.as_of)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            # Some programs replace a file by deleting it first.
            if (version := self._version()) not in (None, self._seen):
                try:
                    self._seen = version
                    self._served, self._loads = await in_thread(self._load), self._loads + 1
                except PipelineError as error:
                    log.error("%s. Its earlier version is still served.", error)

    def _version(self) -> tuple[float, int, int] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_mtime, status.st_ino, status.st_size
        return None

    def _load(self) -> Served:
        _, stream = read_model_file(self._path, self._name, self.settings)
        return Served(Previewer(stream, needs_features=True), self._seen[0] if self._seen else 0)


def _check_decision(settings: ProcessorSettings, stream: Stream) -> None:
    """A file learns nothing, so a decision that can't apply to it would never flag an event."""
    if problem := settings.why_no_decision(stream.models.published.kind):
        raise PipelineError(f"The saved model does not fit the settings: {problem}.")
    decision = settings.decision
    if decision and decision.changes_predictions and stream.decision_class == NONE:
        raise PipelineError(
            f"decision.class is {quoted(decision.label)}, and the saved model has no such class. "
            f"It has {listed(stream.classes) or 'none'}."
        )

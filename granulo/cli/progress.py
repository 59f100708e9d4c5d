"""Following a source's rows on standard error: how it is read, how far, and what was damaged."""

import logging
from collections.abc import Generator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from granulo.cli.terminal import printable
from granulo.producers.source import Row, Source

log = logging.getLogger(__name__)

REPORTED_REJECTIONS = 20


class Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.rejected = 0

    def rows(self) -> Generator[Row, None, None]:
        """The rows that could be read. The others are reported and counted."""
        log.info("Reading %s: %s", self.source.name, self.source.reading)
        console = Console(stderr=True)
        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        ) as progress:
            name = printable(self.source.name)
            for row in progress.track(self.source.rows, self.source.length, description=name):
                if isinstance(row, Row):
                    yield row
                else:
                    self.reject(row.line, row.reason)

    def reject(self, line: int, reason: str) -> None:
        self.rejected += 1
        if self.rejected <= REPORTED_REJECTIONS:
            log.warning("%s %d was rejected: %s", self.source.numbered_by, line, reason)
        if self.rejected == REPORTED_REJECTIONS + 1:
            log.warning("More were rejected. They are counted, but not listed.")

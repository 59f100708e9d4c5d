"""Following a source's rows on standard error: how it is read, how far, and what was damaged."""

import logging
import sys
from collections.abc import Generator, Iterator

from granulo.cli.terminal import printable
from granulo.producers.blocks import DAMAGED, Block
from granulo.producers.source import Source

log = logging.getLogger(__name__)

REPORTED_REJECTIONS = 20


class Reader:
    """It holds a source, and counts the rows of it that have been rejected."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.rejected = 0

    def blocks(self) -> Generator[Block, None, None]:
        """Give the rows that could be read. The others are reported and counted."""
        log.info("Reading %s: %s", self.source.name, self.source.reading)
        for block in self._with_progress() if sys.stderr.isatty() else self.source.blocks:
            if not (is_damaged := block.kinds == DAMAGED).any():
                yield block
                continue
            damaged = block[is_damaged]
            for line, reason in zip(damaged.lines.tolist(), damaged.text.spans(), strict=True):
                self.reject(line, reason.decode())
            if not is_damaged.all():
                yield block[~is_damaged]

    def _with_progress(self) -> Iterator[Block]:
        from rich import progress  # takes a while
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as shown:
            task = shown.add_task(printable(self.source.name), total=self.source.length)
            for block in self.source.blocks:
                yield block
                shown.advance(task, len(block))

    def reject(self, line: int, reason: str) -> None:
        self.rejected += 1
        if self.rejected <= REPORTED_REJECTIONS:
            log.warning("%s %d was rejected: %s", self.source.numbered_by, line, reason)
        if self.rejected == REPORTED_REJECTIONS + 1:
            log.warning("More were rejected. They are counted, but not listed.")

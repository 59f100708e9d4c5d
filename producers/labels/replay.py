"""Putting each label among a source's events, at the time when it became known."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from granulo.models.arrays import Floats
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.spans import UNIT_SECONDS
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.blocks import Block, Blocks
from granulo.producers.disturbances.delays import timed
from granulo.producers.disturbances.verbatim import decoded
from granulo.producers.labels.reading import LabelFile
from granulo.producers.opening import SourceOptions
from granulo.producers.source import Disturbances, LabelNotes, Source, SourceError

log = logging.getLogger(__name__)

DISORDERED_SHARE = 0.1  # of the events, that must be far from the replay's clock for a warning
NO_TIMES = (
    "No times were found in %s, so each label comes with its event, which flatters the scores. "
    "Name their column with %s, or add --delay-labels."
)


def with_labels(
    source: Source,
    file: LabelFile,
    settings: ProcessorSettings,
    options: SourceOptions,
    disturbances: Disturbances,
    readers: Readers | None = None,
) -> Source:
    """Give the source with these labels among its events."""
    has_tickets = bool(settings.label_fields.entity)
    if options.loop:
        raise SourceError("a file of labels is replayed once, so the source can't loop")
    if source.features and not (has_tickets or source.id_column):
        raise SourceError(
            f"{file.name} names events by their ids, and {source.name} has no column of those. "
            "Name it in fields.id, or for labels that name an entity, set label_fields.entity"
        )
    blocks = decoded(source.blocks, settings, readers) if source.is_verbatim else source.blocks
    first = next(blocks, Block.of([]))
    if len(first) and first.origins[0]:
        raise SourceError("a topic's labels come from topics.labels, and not from a file")
    replay = _Replay(file, source.name, options.limit)
    blocks = replay.counted(chain([first], blocks))
    untimed = None
    if file.times is None:
        untimed = file.name, "label_fields.ts"
    elif first.ts.is_given.any() or not first.is_event.any():
        if options.shuffle is not None or disturbances.delay_labels is not None:
            raise SourceError(
                f"the labels of {file.name} come at their own times, so the events can't be "
                "shuffled, nor the labels delayed"
            )
        spans = settings.labels.wait, settings.labels.horizon
        longest = next((s.length for s in spans if s and s.is_time), UNIT_SECONDS["d"])
        replay.goes_by_time, blocks = True, replay.by_time(blocks, file.times, longest)
    elif has_tickets:
        raise SourceError(
            f"the labels of {file.name} name a time, and the events of {source.name} have none; "
            "name theirs with --time or fields.ts"
        )
    else:
        untimed = source.name, "--time or fields.ts"
    if untimed and disturbances.delay_labels is None:
        log.warning(NO_TIMES, *untimed)
    return replace(
        source,
        blocks=filter(None, chain([file.damaged], replay.finished(blocks))),
        reading=f"{source.reading}; with {file.name} ({file.source.reading})",
        length=source.length and source.length + len(file.labels),
        label_file=replay.notes,
    )


class _Replay:
    """It holds a file's labels, and which of them have been sent."""

    def __init__(self, file: LabelFile, source_name: str, limit: int | None) -> None:
        self.notes, self.goes_by_time = LabelNotes(file.name), False
        self._labels, self._is_sent = file.labels, np.zeros(len(file.labels), np.bool_)
        self._source_name, self._limit, self._rows = source_name, limit, 0
        self._by_id: dict[str, list[int]] = {}
        for row, own in enumerate(file.labels.id.tolist()):
            if own is not None:
                self._by_id.setdefault(str(own), []).append(row)

    def counted(self, blocks: Blocks) -> Blocks:
        for block in blocks:
            self._rows += len(block)
            yield block

    def finished(self, blocks: Blocks) -> Blocks:
        """The labels that are left come last, unless the source has been cut short."""
        yield from blocks if self.goes_by_time else map(self._with_their_events, blocks)
        if self._limit is None or self._rows < self._limit:
            yield self._send(np.flatnonzero(~self._is_sent))

    def by_time(self, blocks: Blocks, times: Floats, longest: float) -> Blocks:
        """A label goes before the first event that is later than it, as a worker merges topics."""
        sent, clock, events, misplaced = 0, -np.inf, 0, 0
        for block, own, now in timed(blocks, longest, needs_first=False):
            rows, now = np.flatnonzero(block.is_event), np.maximum.accumulate(np.fmax(now, clock))
            clock = now.max(initial=clock)
            events += len(own)
            misplaced += int(np.count_nonzero(abs(own - now) > longest))
            for event, labels in self._matches(block[rows]):
                self.notes.delays += [t - own[event] for t in times[labels] if t >= own[event]][:1]
            due = np.arange(sent, times.searchsorted(clock))
            sent += len(due)
            places = [
                2 * np.arange(len(block)),
                2 * rows[now.searchsorted(times[due], "right")] - 1,
            ]
            whole = Block.joined([block, self._send(due)])
            yield whole[np.concatenate(places).argsort(kind="stable")]
        if misplaced > DISORDERED_SHARE * events:
            log.warning(
                "%s is not in the order of time, so its labels could not come at theirs. "
                "Sort it, oldest first.",
                self._source_name,
            )

    def _with_their_events(self, block: Block) -> Block:
        """Of several labels for one event, the last counts."""
        rows, found = np.flatnonzero(block.is_event), dict(self._matches(block[block.is_event]))
        self._send(np.array([row for own in found.values() for row in own], np.int64))
        last = self._labels.label[np.array([own[-1] for own in found.values()], np.int64)]
        return replace(block, label=block.label.changed(rows[list(found)], last))

    def _matches(self, events: Block) -> Iterator[tuple[int, list[int]]]:
        for event, own in enumerate(events.id.tolist() if self._by_id else ()):
            if own is not None and (rows := self._by_id.get(str(own))):
                yield event, rows

    def _send(self, rows: np.ndarray) -> Block:
        self.notes.labels += int(np.count_nonzero(~self._is_sent[np.unique(rows)]))
        self._is_sent[rows] = True
        return self._labels[rows]

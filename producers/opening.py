"""From a source's name to its rows, in the order and number asked for."""

import logging
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from granulo.producers.blocks import BLOCK_ROWS, Block, Blocks
from granulo.producers.files.formats import read_file
from granulo.producers.source import Source, SourceError, TableOptions
from granulo.producers.synthetic.catalogue import generate

log = logging.getLogger(__name__)

GENERATED_EVENTS = 10_000  # where nothing else ends a synthetic stream
LEAST_SORTED_RUN = 10  # rows per class, for the order to be no accident


class OwnTopics(NamedTuple):
    """It holds how a worker would read the user's topics."""

    events: str
    sources: Sequence[str]
    labels: Sequence[str]
    stream: str  # that sources feed

    def is_source(self, topic: str) -> bool:
        return topic in self.sources or (bool(self.labels) and topic != self.events)


@dataclass(frozen=True)
class SourceOptions:
    table: TableOptions = field(default_factory=TableOptions)
    limit: int | None = None
    shuffle: int | None = None  # a seed
    loop: bool = False
    kafka: Mapping[str, Any] = field(default_factory=dict)  # the client's options
    own_topics: OwnTopics | None = None
    has_fields: bool = False  # the settings say where the parts of a record are


def open_source(reference: str, options: SourceOptions) -> Source:
    if reference.startswith(("synthetic:", "kafka:")) and options.table != TableOptions():
        raise SourceError(f"{reference} holds whole events, so options for columns don't apply")
    if reference.startswith("synthetic:"):
        source = _open_generator(reference.removeprefix("synthetic:"), options)
    else:
        source = _open_once(reference, options)
        if options.loop:
            source = replace(source, blocks=_looped(source, reference, options), length=None)
    return _limited(source, options)


def open_frame(frame: Any, options: SourceOptions) -> Source:
    """Open an Arrow table."""
    from granulo.producers.tables.frames import read_frame  # pyarrow takes a while to import

    return _limited(_ordered(read_frame(frame, options.table), options.shuffle), options)


def _limited(source: Source, options: SourceOptions) -> Source:
    if options.limit is not None:
        length = min(source.length or options.limit, options.limit)
        source = replace(source, blocks=_first(source.blocks, options.limit), length=length)
    is_table_in_order = source.features and options.shuffle is None
    return replace(source, blocks=_noting_sorted_classes(source)) if is_table_in_order else source


def _open_generator(reference: str, options: SourceOptions) -> Source:
    source = generate(reference)
    if options.loop and options.shuffle is None:
        return source
    length = options.limit or GENERATED_EVENTS
    source = replace(source, blocks=_first(source.blocks, length), length=length)
    return _ordered(source, options.shuffle)


def _open_once(reference: str, options: SourceOptions) -> Source:
    if reference.startswith("uci:"):
        from granulo.producers.uci import read_uci

        source = read_uci(reference.removeprefix("uci:"), options.table)
    elif reference.startswith("kafka:"):
        from granulo.producers.topics import read_range  # the client takes a while to import

        source = read_range(reference.removeprefix("kafka:"), options.kafka, options.own_topics)
    elif reference == "-" and options.loop:
        raise SourceError("standard input can be read only once, so it can't loop")
    else:
        source = read_file(reference, options.table, options.has_fields)
    return _ordered(source, options.shuffle)


def _first(blocks: Blocks, count: int) -> Blocks:
    while count > 0 and (block := next(blocks, None)):
        yield block[:count]
        count -= len(block)


def _ordered(source: Source, seed: int | None) -> Source:
    """Shuffle it, or put a table whose newest row comes first in the order of time."""
    if seed is None and not source.is_newest_first:
        return source
    whole = Block.joined(list(source.blocks))
    order = list(range(len(whole)))
    if seed is None:
        times: list[Any] = list(accumulate(whole.ts.tolist(), lambda before, time: time or before))
        order.sort(key=lambda row: (times[row] or math.inf, -row))
        source = replace(source, reading=f"{source.reading}; newest first, so sorted by time")
    else:
        random.Random(seed).shuffle(order)
    starts = range(0, len(order), BLOCK_ROWS)
    blocks = (whole[np.array(order[start : start + BLOCK_ROWS])] for start in starts)
    return replace(source, blocks=blocks, length=len(order), changes=tuple)


def _looped(first: Source, reference: str, options: SourceOptions) -> Blocks:
    yield from first.blocks
    while head := next(blocks := _open_once(reference, options).blocks, None):
        yield head
        yield from blocks


def _noting_sorted_classes(source: Source) -> Blocks:
    runs: list[object] = []  # stops growing once a class comes back
    is_sorted, labelled = True, 0
    for block in source.blocks:
        yield block
        labels = block.label[block.label.is_given].tolist() if is_sorted else []
        labelled += len(labels)
        for label, _ in groupby(labels):
            if is_sorted and [label] != runs[-1:]:
                is_sorted = label not in runs and len(runs) < 1_000
                runs.append(label)
    if is_sorted and 1 < len(runs) <= labelled / LEAST_SORTED_RUN:
        log.warning(
            "%s is sorted by class, which looks like drift and flatters every model. "
            "Unless that is the order in time, add --shuffle 1.",
            source.name,
        )

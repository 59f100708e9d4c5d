"""Verbatim records as events and labels, so that they can be disturbed."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from granulo.models.arrays import NONE, Flags
from granulo.pipeline import barrier
from granulo.pipeline.decoding.decoder import RecordReader
from granulo.pipeline.decoding.places import FEATURE
from granulo.pipeline.decoding.values import EVENT as DECODED_EVENT
from granulo.pipeline.decoding.values import PARTS, REFUSED, SKIPPED, Values
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.quota import Quota
from granulo.pipeline.routing import Router
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream
from granulo.producers.blocks import EVENT, LABEL, VERBATIM, Blocks
from granulo.producers.packed import Packed, ragged_maps


def decoded(blocks: Blocks, settings: ProcessorSettings, readers: Readers | None) -> Blocks:
    """With classes and labels as the processor would find them. A bad record stays as it is."""
    reader, sorter = RecordReader(settings, readers), _Sorter(settings)
    for block in blocks:
        rows, is_kept = np.flatnonzero(block.kinds == VERBATIM), np.ones(len(block), np.bool_)
        if not len(rows):
            yield block
            continue
        reader.readers.fetch(reader.readers.unknown(records := block[rows].records(None)))
        for values in reader.read(records):
            own, rows = np.split(rows, [len(found := values.table.items["kind"])])
            is_event, kinds = sorter.events_among(values), block.kinds.copy()
            kinds[own] = np.select([found == REFUSED, is_event], [VERBATIM, EVENT], LABEL)
            is_kept[own] = found != SKIPPED
            parts: dict[str, Any] = {
                name: getattr(block, name).changed(own, column)
                for name, column in (*parts_of(values), ("features", _features(values, is_event)))
            }
            block = replace(block, kinds=kinds, **parts)
        yield block[is_kept]


def parts_of(values: Values) -> Iterator[tuple[str, Packed]]:
    """Give the columns of a block, but for its features."""
    items, spans = values.table.items, _spans(values)
    is_read = ~np.isin(items["kind"], (REFUSED, SKIPPED))
    for part in (*PARTS, "entity"):
        if part != "label":
            yield part, spans[items[part]].only(is_read & (items[part] != NONE))
    _, firsts, classes = np.unique(items["code"] * is_read, True, True)
    labels = Packed.of(values.label(at) if is_read[at] else None for at in firsts.tolist())
    yield "label", labels[classes].only(is_read)


def _spans(values: Values) -> Packed:
    data, _, cells, _ = values.table
    return Packed(data, cells["start"].astype(np.int64), cells["end"].astype(np.int64))


def _features(values: Values, is_event: Flags) -> Packed:
    _, items, cells, _ = values.table
    sizes = (items["last"] - items["first"]) * is_event
    owners = np.arange(len(items)).repeat(sizes)
    places = np.arange(len(owners)) + (items["first"] + sizes - sizes.cumsum())[owners]
    is_feature = cells["role"][places] == FEATURE
    codes, named = np.unique(cells["name"][places[is_feature]], return_inverse=True)
    names = Packed.of(map(values.names.get, codes.tolist()))[named]
    counts = np.bincount(owners[is_feature], minlength=len(items))
    return ragged_maps(names, _spans(values)[places[is_feature]], counts).only(is_event)


class _Unscored(Stream):
    """A stream that takes records as any does, and never runs its models."""

    def run_models(self) -> None:
        self.join.progress.rows = 0
        self.results.clear()


class _Sorter:
    """Under `fields`, a label may have other fields. Only a stream can tell it from an event."""

    def __init__(self, settings: ProcessorSettings) -> None:
        self._settings, self._router = settings, Router(settings, 0)
        self._streams: dict[bytes | None, Stream] = {}

    def events_among(self, values: Values) -> Flags:
        items = values.table.items
        is_event: Flags = items["kind"] == DECODED_EVENT
        have_ids = np.flatnonzero(is_event & (items["key"] != 0))
        for at in have_ids.tolist() if self._settings.paths else ():
            stream = self._stream(self._router.key_of(values, at))
            with suppress(RefusedError):
                barrier.take(stream, values, at, at + 1)
                is_event[at] = stream.intake.is_event
        return is_event

    def _stream(self, key: bytes | None) -> Stream:
        if len(self._streams) >= self._settings.limits.partition_streams:
            key = key if key in self._streams else None
        if key not in self._streams:
            self._streams[key] = _Unscored.blank("", 0, self._settings, Quota(sys.maxsize))
        return self._streams[key]

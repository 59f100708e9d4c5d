"""Verbatim records as events and labels, so that they can be disturbed."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from granulo.pipeline.decoding.records import RecordDecoder
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.labels.label_records import UsualFields
from granulo.pipeline.settings import Limits, ProcessorSettings
from granulo.producers.blocks import EVENT, FIELDS, LABEL, VERBATIM, Blocks
from granulo.producers.packed import Packed

# In Granulo's own form. It is empty for a record that teaches nothing, and None for a bad one.
Document = dict[str, Any] | None

REMEMBERED_IDS = 1_000_000
WIDEST = Limits(record_bytes=2**31, text_length=10_000, features=2**20)  # the processor has its own


def decoded(blocks: Blocks, settings: ProcessorSettings, readers: Readers | None) -> Blocks:
    """With classes and labels as the processor would find them. A bad record stays as it is."""
    read = _reader(settings.model_copy(update={"limits": WIDEST}), readers)
    for block in blocks:
        if not len(rows := np.flatnonzero(block.kinds == VERBATIM)):
            yield block
            continue
        documents = list(read(block[rows].records(None)))
        parts: dict[str, Any] = {
            name: getattr(block, name).changed(
                rows, Packed.of(document.get(name) if document else None for document in documents)
            )
            for name in FIELDS
        }
        kinds = block.kinds.copy()
        kinds[rows] = [(EVENT if "features" in d else LABEL) if d else VERBATIM for d in documents]
        useless = rows[[document == {} for document in documents]]
        yield replace(block, kinds=kinds, **parts)[np.delete(np.arange(len(block)), useless)]


def _reader(
    settings: ProcessorSettings, readers: Readers | None
) -> Callable[[Records], Iterator[Document]]:
    decoder = RecordDecoder(settings, readers)
    finders: defaultdict[object, _LabelFinder] = defaultdict(_LabelFinder)  # by stream

    def documents(records: Records) -> Iterator[Document]:
        decoder.readers.fetch(decoder.readers.unknown(records))
        for record, item in zip(records, decoder.decode_all(records, None, {}), strict=True):
            if isinstance(item, RefusedError):
                yield None
                continue
            if settings.paths and isinstance(item, Event):
                item = finders[item.stream or record.stream_key or record.key].sort(item)
            found = msgspec.structs.asdict(item) if item else {}
            yield found | {"features": item.features} if isinstance(item, Event) else found

    return documents


class _LabelFinder:
    def __init__(self) -> None:
        self._usual, self._came_labelled = UsualFields(), OrderedDict[str, bool]()  # by id

    def sort(self, event: Event) -> Event | Label:
        if event.id is None:
            return event
        if event.label and self._usual.is_label(event, self._came_labelled.get(f"{event.id}")):
            return Label(event.id, event.label, event.stream)
        self._usual.note_event(event)
        self._came_labelled[f"{event.id}"] = event.label is not None
        if len(self._came_labelled) > REMEMBERED_IDS:
            self._came_labelled.popitem(last=False)
        return event

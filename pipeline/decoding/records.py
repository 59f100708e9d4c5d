"""From whole records, in any format and from any topic, to events and labels."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from granulo.models.arrays import Flags
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.errors import Cause, RefusedError, quoted
from granulo.pipeline.formats.documents import DocumentReader, label_paths
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.schema import CONTENT_ERRORS, unpack
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.settings import ProcessorSettings

Decoded = Event | Label | RefusedError | None


def without_typed(given: Iterable[Record]) -> tuple[Records, dict[int, Event | Label]]:
    """Take the values that are typed already out of the records, by position."""
    records: list[Any] = list(given)
    typed = {at: r.value for at, r in enumerate(records) if isinstance(r.value, Event | Label)}
    plain = (replace(r, value=None) if at in typed else r for at, r in enumerate(records))
    return Records.of(plain), typed


class RecordDecoder:
    def __init__(self, settings: ProcessorSettings, readers: Readers | None = None) -> None:
        self._documents = DocumentReader(settings, readers)
        self.readers = self._documents.readers
        paths = settings.paths or settings.fields
        self._events = Decoder(settings.limits, paths, settings.format == "debezium")
        self._labels, self._packed = _LabelDecoder(settings), _PackedDecoder(settings.limits)

    def decode(self, record: Record) -> Event | Label | None:
        """As `Decoder.decode`."""
        records, typed = without_typed([record])
        self.readers.fetch(self.readers.unknown(records))
        if isinstance(item := next(self.decode_all(records, None, typed)), RefusedError):
            raise item
        return item

    def decode_all(
        self, records: Records, is_dropped: Flags | None, typed: dict[int, Event | Label]
    ) -> Iterator[Decoded]:
        first, are_labels = 0, records.table["is_label"].tolist()
        while first < len(records):
            rest = None if is_dropped is None else is_dropped[first:]
            found = self._documents.read(records[first:], rest)
            for at, (start, end) in enumerate(zip(found.starts, found.ends, strict=True)):
                decoder = self._labels if are_labels[first + at] else self._events
                decoder = self._packed if records.is_packed else decoder
                try:
                    if first + at in typed:
                        yield decoder.decode(typed[first + at])
                    elif start == end:
                        yield found.refusals.get(at)
                    else:
                        document = unpack(found.data.data[start:end])
                        yield decoder.from_row(document, bool(found.is_update[at]))
                except RefusedError as refusal:
                    yield refusal
                except CONTENT_ERRORS as error:  # which would come again at every start
                    problem = f"the record can't be read: {quoted(error)}"
                    yield RefusedError(Cause.MALFORMED, problem)
            first += len(found.starts)


class _PackedDecoder(Decoder):
    """Packed records are in Granulo's own form, and may name their stream."""

    def from_row(self, document: dict[str, Any], is_update: bool) -> Event | Label | None:
        if item := super().from_row(document, is_update):
            item.stream = self.name("stream", document.get("stream"))
        return item


class _LabelDecoder(Decoder):
    """For a topic of labels, where no record is an event."""

    def __init__(self, settings: ProcessorSettings) -> None:
        self._paths, self._always = label_paths(settings), settings.label_fields.always
        super().__init__(settings.limits, self._paths)

    def _label(self, event_id: Any, label: Any, stream: Any) -> Label:
        label = self._always or label
        for part, value in (("id", event_id), ("label", label)):
            if value is None:
                problem = f"the record has nothing at {getattr(self._paths, part)!r}"
                raise RefusedError(Cause.BAD_FIELD, f"{problem}; check label_fields.{part}")
        return super()._label(event_id, label, stream)

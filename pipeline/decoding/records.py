"""From a whole record, in any format and from any topic, to an event or a label."""

from typing import Any

from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.flat import FlatDecoder
from granulo.pipeline.decoding.shapes import ShapeDecoder
from granulo.pipeline.errors import Cause, RefusedError, quoted, too_many_bytes
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.schema import CONTENT_ERRORS
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.records import Copy, InputRecord
from granulo.pipeline.settings import Fields, LabelFields, Limits, ProcessorSettings

JSON_START = ord("{")


class RecordDecoder:
    def __init__(self, settings: ProcessorSettings, readers: Readers | None = None) -> None:
        self.readers = readers or Readers(settings)
        limits, self._most_bytes = settings.limits, settings.limits.record_bytes
        paths, is_debezium = settings.paths, settings.format == "debezium"
        self._events: Decoder
        if paths:
            self._events = (
                Decoder(limits, paths, is_debezium) if is_debezium else FlatDecoder(limits, paths)
            )
        else:
            self._events = ShapeDecoder(limits, settings.fields)
        self._labels = _LabelDecoder(limits, paths or Fields(), settings.label_fields, is_debezium)
        self._may_be_json = settings.schema_file is None

    def decode(self, record: InputRecord, key: bytes = b"") -> Event | Label | None:
        """As `Decoder.decode`."""
        value: Any = record.value
        is_label = type(record) is Copy and record.is_label
        is_plain = self._may_be_json and not (is_label or record.headers)
        try:
            if isinstance(value, bytes) and value and not (is_plain and value[0] == JSON_START):
                if len(value) > self._most_bytes:
                    raise too_many_bytes(len(value), self._most_bytes)
                value = self.readers.read(record, value, is_label)
            return (self._labels if is_label else self._events).decode(value, key)
        except CONTENT_ERRORS as error:  # which would come again at every start
            problem = f"the record can't be read: {quoted(error)}"
            raise RefusedError(Cause.MALFORMED, problem) from None


class _LabelDecoder(Decoder):
    """For a topic of labels, where no record is an event."""

    def __init__(self, limits: Limits, fields: Fields, own: LabelFields, is_debezium: bool) -> None:
        self._paths = Fields(
            features=[],
            id=own.id or fields.id,
            label=own.label or fields.label,
            stream=own.stream or fields.stream,
        )
        self._always = own.always
        super().__init__(limits, self._paths, is_debezium)

    def _label(self, event_id: Any, label: Any, stream: Any) -> Label:
        label = self._always or label
        for part, value in (("id", event_id), ("label", label)):
            if value is None:
                problem = f"the record has nothing at {getattr(self._paths, part)!r}"
                raise RefusedError(Cause.BAD_FIELD, f"{problem}; check label_fields.{part}")
        return super()._label(event_id, label, stream)

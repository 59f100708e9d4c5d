"""From scored batches and refusals to the records to publish."""

import base64
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.inputs.events import Event, Label, to_json
from granulo.pipeline.inputs.records import (
    DEAD_LETTER_KEY_BYTES,
    DEAD_LETTER_VALUE_BYTES,
    Copy,
    Entry,
    Headers,
    InputRecord,
    KeyAndValue,
    tracing_headers,
)
from granulo.pipeline.outputs.alerts import alerts_of, as_alert
from granulo.pipeline.outputs.predictions import ENCODER, Prediction, predictions
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.stream import Stream

PREVIEW_BYTES = 200
LEAST_CUT_BYTES = 256  # of a part of an output. A topic that needs more cut is set wrongly
KEY, HEADERS = attrgetter("key"), attrgetter("headers")


class Published(list[KeyAndValue]):
    def __init__(self) -> None:
        self.headers: dict[int, Headers] = {}  # by position, of those that have any

    def add(self, record: InputRecord, key: bytes | None, fields: dict[str, Any]) -> None:
        """An output about that record."""
        if type(record) is Copy:
            fields["source"] = record.source
        self.trace([record])
        self.append((key, ENCODER.encode(fields)))

    def with_headers(self) -> Iterable[KeyAndValue | tuple[bytes | None, bytes, Headers]]:
        if not self.headers:
            return self
        return ((*entry, self.headers.get(position, [])) for position, entry in enumerate(self))

    def trace(self, records: Iterable[InputRecord]) -> None:
        """Give their tracing headers to the next outputs."""
        for position, record in enumerate(records, len(self)):
            if record.headers and (headers := tracing_headers(record.headers)):
                self.headers[position] = headers


class Displaced(NamedTuple):
    """What a stream had learned, until a command took it away."""

    stream: Stream
    by: str  # the kind of command
    timestamp: int


class Outputs:
    """What to publish, by topic. Each stream's records are in the order of its input."""

    def __init__(self, partition: int) -> None:
        self.alerts, self.dead_letters = Published(), Published()
        self.refusals: Counter[Cause] = Counter()
        self.problems: Counter[str] = Counter()  # of the partition's own alerts
        self.stray_labels = 0  # that no stream here has taken
        self.batches: list[ScoredBatch] = []
        self.displaced: list[Displaced] = []
        self._partition = partition

    @cached_property
    def predictions(self) -> Published:
        """Ask for these once all the batches are in. A backtest may never."""
        published, records, made = Published(), list[InputRecord](), list[Prediction]()
        for batch in self.batches:
            own_records, own = predictions(batch, self._partition)
            records += own_records
            made += own
        if any(map(HEADERS, records)):
            published.trace(records)
        published += zip(map(KEY, records), ENCODER.encode_lines(made).splitlines(), strict=True)
        return published

    def add_batch(self, batch: ScoredBatch) -> None:
        self.batches.append(batch)
        if batch.result.has_alarms:
            self.add_alerts(batch)

    def add_alerts(self, batch: ScoredBatch) -> None:
        for notice in alerts_of(batch):
            self.add_alert(notice)

    def add_alert(self, notice: Notice) -> None:
        self.alerts.add(notice.record, notice.record.key, as_alert(notice, self._partition))

    def add_confirmation(self, record: InputRecord, kind: str, stream: str) -> None:
        """Of a command."""
        place = {"stream": stream, "partition": self._partition, "offset": record.offset}
        self.alerts.add(record, record.key, {"type": kind, **place})

    def add_dead_letter(self, record: InputRecord, refusal: RefusedError) -> None:
        value = record.value or b""
        value = to_json(value) if isinstance(value, Event | Label) else value
        kept = value[:DEAD_LETTER_VALUE_BYTES]
        letter = {
            "partition": self._partition,
            "offset": record.offset,
            "reason": str(refusal),
            "cause": refusal.cause,
            "preview": value[:PREVIEW_BYTES].decode(errors="replace"),
            "size": len(value),
            "value_base64": base64.b64encode(kept).decode(),
            "truncated": len(value) > len(kept),
        }
        key = record.key and record.key[:DEAD_LETTER_KEY_BYTES]
        self.dead_letters.add(record, key, letter)
        self.refusals[refusal.cause] += 1


def shortened_output(entry: Entry) -> Entry | None:
    """With less of its largest part, and marked `truncated`. Half a name would be a wrong name."""
    key, headers = entry[0], entry[2] if len(entry) == 3 else []
    fields = msgspec.json.decode(entry[1] or b"")
    sizes = {name: len(ENCODER.encode(value)) for name, value in fields.items()}
    sizes["key"] = len(key or b"")
    sizes["headers"] = sum(len(name) + len(content or b"") + 2 for name, content in headers)
    if sizes[largest := max(sizes, key=sizes.__getitem__)] < LEAST_CUT_BYTES:
        return None
    if largest == "key":
        key = None
    elif largest == "headers":
        headers = []
    elif largest == "value_base64":
        fields[largest] = fields[largest][: sizes[largest] // 8 * 4]
    else:
        fields[largest] = None
    return key, ENCODER.encode(fields | {"truncated": True}), headers

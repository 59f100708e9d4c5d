"""From scored batches and refusals to the records to publish."""

import base64
from collections import defaultdict
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.inputs.records import (
    DEAD_LETTER_KEY_BYTES,
    DEAD_LETTER_VALUE_BYTES,
    Record,
    Records,
)
from granulo.pipeline.inputs.wire import tracing_headers
from granulo.pipeline.outputs.alerts import alerts_of, as_alert
from granulo.pipeline.outputs.predictions import ENCODER, Predicted, as_json
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.stream import Stream

PREVIEW_BYTES = 200
LEAST_CUT_BYTES = 256  # of a part of an output. A topic that needs more cut is set wrongly


def _about(record: Record, key: bytes | None, fields: dict[str, Any]) -> Record:
    """Make an output about that record."""
    if record.source:
        fields["source"] = record.source
    return Record(record.offset, key, ENCODER.encode(fields), 0, tracing_headers(record.headers))


class Displaced(NamedTuple):
    """What a stream had learned, until a command took it away."""

    stream: Stream
    by: str  # the kind of command
    timestamp: int


class Outputs:
    """It holds what to publish, by topic. Each stream's records are in the order of its input."""

    def __init__(self, partition: int) -> None:
        self.alerts: list[Record] = []
        self.dead_letters: list[Record] = []
        self.refusals: dict[Cause, int] = defaultdict(int)
        self.problems: dict[str, int] = defaultdict(int)  # of the partition's own alerts
        self.stray_labels = 0  # that no stream here has taken
        self.batches: list[ScoredBatch] = []
        self.displaced: list[Displaced] = []
        self.forgotten = 0  # the partition's count of entities, if that has risen
        self.forgotten_streams: set[int] = set()  # the codes of their names
        self._versions: list[int] = []  # by batch, its stream's before it
        self._partition = partition
        self._predictions: Records | None = None

    @property
    def predictions(self) -> Records:
        """Ask for these once all the batches are in. A backtest may never."""
        if self._predictions is None:
            parts, rows = [], []
            for batch, version, following in zip_longest(
                self.batches, self._versions, self.batches[1:]
            ):
                result = batch.result
                rows.append(Predicted(batch.names, result.published, version, result.is_repeat))
                if following is None or following.values is not batch.values:
                    data, ends, positions = as_json(batch.values, rows, self._partition)
                    parts.append(batch.values.records.replies(positions, data, ends))
                    rows = []
            self._predictions = Records.joined(parts)
        return self._predictions

    def add_batch(self, batch: ScoredBatch, version: int) -> None:
        self.batches.append(batch)
        self._versions.append(version)
        if batch.result.has_alarms:
            self.add_alerts(batch)

    def add_alerts(self, batch: ScoredBatch) -> None:
        for notice in alerts_of(batch):
            self.add_alert(notice)

    def add_alert(self, notice: Notice) -> None:
        alert = as_alert(notice, self._partition)
        self.alerts.append(_about(notice.record, notice.record.key, alert))

    def add_confirmation(self, record: Record, kind: str, stream: str, **details: Any) -> None:
        """Of a command."""
        place = {"stream": stream, "partition": self._partition, "offset": record.offset}
        self.alerts.append(_about(record, record.key, {"type": kind, **place, **details}))

    def add_dead_letter(self, record: Record, refusal: RefusedError) -> None:
        value: Any = record.value or b""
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
        self.dead_letters.append(_about(record, key, letter))
        self.refusals[refusal.cause] += 1


def shortened_output(output: Record) -> Record | None:
    """With less of its largest part, and marked `truncated`. Half a name would be a wrong name."""
    key, headers = output.key, output.headers
    fields = msgspec.json.decode(output.value or b"")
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
    value = ENCODER.encode(fields | {"truncated": True})
    return replace(output, key=key, value=value, headers=headers)

"""One stream: its features, classes, models and waiting events."""

import orjson
from msgspec.structs import astuple

from models.arrays import UNLABELLED, WITHHELD
from pipeline import publishing
from pipeline.errors import over_limit, quoted
from pipeline.events import Event, Features
from pipeline.features import FeatureSpace, Row, for_models
from pipeline.panel import Panel
from pipeline.pending import Pending
from pipeline.publishing import Names
from pipeline.quota import Quota
from pipeline.records import InputRecord, Outputs, Trace
from pipeline.settings import ModelSpec, ProcessorSettings
from pipeline.waiting import Waiting, WaitingRoom

# A row has every column, however few its event names, so short events can make a vast batch.
MOST_CELLS = 2**16


class Stream:
    """Accepts records one by one, and runs its models over many at once.

    All that can refuse a record is checked before anything changes. The models are run before
    their columns change, so they see the same input however the records were batched.
    """

    def __init__(
        self, name: str, partition: int, settings: ProcessorSettings, quota: Quota, panel: Panel
    ) -> None:
        self.name = name
        self.partition = partition
        self.panel = panel
        self.space = FeatureSpace(settings)
        self.waiting = WaitingRoom(settings.budgets)
        self.classes: dict[str, int] = {}
        self.events = 0
        self.last_offset = -1
        self._limits = settings.limits
        self._is_foreign = settings.fields is not None
        self._quota = quota
        self._charged = 0
        self._pending = Pending()
        self.measure()

    def accept_usual(self, record: InputRecord) -> bool:
        """Take the record if it is an event like the last ones, of a known class."""
        decode, value = self.space.decode_usual, record.value
        if decode is None or value is None or len(value) > self._limits.record_bytes:
            return False
        try:
            event = decode(value)
        except ValueError:
            return False
        label = self.classes.get(str(event.label))
        if label is None:
            return False
        row = event.features if type(event.features) is tuple else astuple(event.features)
        self._pending.add(record, event.id, row, row, label)
        self.events += 1
        self.last_offset = record.offset
        return True

    def accept(self, record: InputRecord, event: Event, outputs: Outputs) -> None:
        if event.features is None or (self._is_foreign and self._repeats_an_event(event)):
            self._accept_late_label(record, event)
        elif event.label is None and event.id is not None:
            self._accept_before_label(record, event, event.features, outputs)
        else:
            low, high = self._admit(event.features, event.label, outputs)
            label = UNLABELLED if event.label is None else self._class_index(event.label)
            self._pending.add(record, event.id, low, high, label)
        self.last_offset = record.offset
        if len(self._pending) * len(self.space.columns) > MOST_CELLS:
            self.flush(outputs)

    def flush(self, outputs: Outputs) -> None:
        """Run the models over the rows that have been accepted."""
        if not self._pending:
            return
        pending, self._pending = self._pending, Pending()
        batch, classes = pending.batch(len(self.classes)), list(self.classes)
        verdict = self.panel.process(batch, pending.joins)
        models = [member.name for member in self.panel.members]
        names = Names(self.name, self.partition, models, classes, self.space.columns)
        repeats = {row: waiting.number for row, waiting in pending.joins.labelled.items()}
        scored = (self.panel.predictors, classes, verdict.guesses, batch.labels)
        trace = Trace(pending.records, *scored, self.events, repeats)
        outputs.predictions += publishing.predictions(names, pending, verdict)
        outputs.alerts += publishing.alerts(names, pending, verdict, trace)
        outputs.traces.append(trace)

    def line_up(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models. Those that stay keep all that they have learned."""
        sources = self.panel.line_up(specs, for_models(dict(enumerate(self.space.columns))))
        self.waiting.rearrange_guesses(sources)
        self.measure()

    def measure(self) -> None:
        """Call this when the models, columns or classes have changed."""
        self.model_bytes = self.panel.most_bytes(len(self.space.columns), len(self.classes))

    def charge(self) -> None:
        """Bring the partition's quota up to date with this stream's size."""
        size = self.model_bytes + self.waiting.size
        self._quota.used += size - self._charged
        self._charged = size

    def refund(self) -> None:
        self._quota.used -= self._charged
        self._charged = 0

    def _repeats_an_event(self, event: Event) -> bool:
        """In other people's JSON, a late label often comes with more fields than an id."""
        return None not in (event.id, event.label) and self.waiting.knows(str(event.id))

    def _accept_before_label(
        self, record: InputRecord, event: Event, features: Features, outputs: Outputs
    ) -> None:
        event_id = str(event.id)
        if early_label := self.waiting.early_label(event_id, self.events):
            low, high = self._admit(features, early_label, outputs)
            self.waiting.join(event_id, record.timestamp)
            self._pending.add(record, event.id, low, high, self._class_index(early_label))
            return
        low, high = self._admit(features, None, outputs, extra_bytes=len(record.value or b""))
        as_json = orjson.dumps(features, option=orjson.OPT_SORT_KEYS).decode()
        waiting = Waiting(event_id, self.events, as_json, record.timestamp)
        self.waiting.admit(waiting)
        self.charge()
        self._pending.joins.waiting[len(self._pending)] = waiting
        self._pending.add(record, event.id, low, high, WITHHELD)

    def _accept_late_label(self, record: InputRecord, event: Event) -> None:
        event_id, label = str(event.id), str(event.label)
        self._require_room(len(self.space.columns), label)
        waiting = self.waiting.event(event_id)
        if waiting is None:
            self.waiting.hold_label(event_id, label, self.events)
        else:
            features = orjson.loads(waiting.features)
            row = self.space.plain_row(features)
            low, high = (row, row) if row else self.space.encode(self.space.parse(features))
            self.waiting.join(event_id, record.timestamp)
            self._pending.joins.labelled[len(self._pending)] = waiting
            self._pending.add(record, event.id, low, high, self._class_index(label))
        self.charge()

    def _admit(
        self, features: Features, label: str | None, outputs: Outputs, extra_bytes: int = 0
    ) -> tuple[Row, Row]:
        """Check an event, make room for what is new in it, and count it."""
        if row := self.space.plain_row(features):
            self._require_room(len(row), label, extra_bytes)
            self.events += 1
            return row, row

        values = self.space.parse(features)
        opened = self.space.plan(values, self.events)
        width = max(len(self.space.columns), max(opened, default=-1) + 1)
        self._require_room(width, label, extra_bytes)
        if opened:
            self.flush(outputs)
            self.panel.open_columns(for_models(opened))
        self.space.adopt(values, opened, self.events)
        if opened:
            self.measure()
            self.charge()
        self.events += 1
        return self.space.encode(values)

    def _require_room(self, width: int, label: str | None, extra_bytes: int = 0) -> None:
        is_new_class = label is not None and label not in self.classes
        if is_new_class and len(self.classes) >= self._limits.classes:
            problem = f"label {quoted(label)} is one class too many for this stream"
            raise over_limit(problem, "classes", self._limits.classes)
        if is_new_class or width > len(self.space.columns):
            grown = self.panel.most_bytes(width, len(self.classes) + is_new_class)
            extra_bytes += grown - self.model_bytes
        self._quota.require(extra_bytes)

    def _class_index(self, label: str) -> int:
        if label not in self.classes:
            self.classes[label] = len(self.classes)
            self._pending.new_classes[len(self._pending)] = label
            self.measure()
            self.charge()
        return self.classes[label]

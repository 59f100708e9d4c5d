"""One stream: its features, classes, models and waiting events."""

import orjson

from granulo.models.arrays import UNLABELLED, WITHHELD
from granulo.pipeline import outputs as publishing
from granulo.pipeline.decoding.events import Event, Features
from granulo.pipeline.errors import over_limit, quoted
from granulo.pipeline.features.encoder import FeatureSpace
from granulo.pipeline.features.rows import Row
from granulo.pipeline.features.schema import Column, for_models
from granulo.pipeline.features.values import Values
from granulo.pipeline.labels.join import Waiting, WaitingRoom
from granulo.pipeline.outputs import Names
from granulo.pipeline.quota import Quota
from granulo.pipeline.records import InputRecord, Outputs, Trace
from granulo.pipeline.scoring.batch import Pending
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings


class Stream:
    """Accepts records one by one, and runs its models over many at once.

    All that can refuse a record is checked before anything changes. The models are run before
    their columns change, so they see the same input however the records were batched.
    """

    def __init__(
        self, name: str, partition: int, settings: ProcessorSettings, quota: Quota, models: ModelSet
    ) -> None:
        self.name = name
        self.partition = partition
        self.models = models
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

    def accept_usual(self, record: InputRecord, outputs: Outputs) -> bool:
        """Take the record if it is an event with usual features and a known label, or no label."""
        layout, value = self.space.layout, record.value
        if layout.usual is None or value is None or len(value) > self._limits.record_bytes:
            return False
        try:
            event = layout.usual.decode(value)
        except ValueError:
            return False
        if event.label is not None:
            label = self.classes.get(str(event.label))
        else:
            label = UNLABELLED if event.id is None else None
        if label is None or (row := layout.checked_row(event.features)) is None:
            return False
        if layout.has_categories:
            layout.note_use(row, self.events)
        self._pending.add(record, event.id, row, label)
        self.events += 1
        self.last_offset = record.offset
        if len(self._pending.rows) >= layout.most_rows:
            self.flush(outputs)
        return True

    def accept(self, record: InputRecord, event: Event, outputs: Outputs) -> None:
        if event.features is None or (self._is_foreign and self._repeats_an_event(event)):
            self._accept_late_label(record, event)
        elif event.label is None and event.id is not None:
            self._accept_before_label(record, event, event.features, outputs)
        else:
            row = self._admit(event.features, event.label, outputs)
            label = UNLABELLED if event.label is None else self._class_index(event.label)
            self._pending.add(record, event.id, row, label)
        self.last_offset = record.offset
        if len(self._pending.rows) >= self.space.layout.most_rows:
            self.flush(outputs)

    def flush(self, outputs: Outputs) -> None:
        """Run the models over the rows that have been accepted."""
        if not self._pending.rows:
            return
        pending, self._pending = self._pending, Pending()
        batch, classes = pending.batch(self.space.layout, len(self.classes)), list(self.classes)
        result = self.models.process(batch, pending.joins)
        models = [member.name for member in self.models.members]
        names = Names(self.name, self.partition, models, classes, self.space.columns)
        repeats = {row: waiting.number for row, waiting in pending.joins.labelled.items()}
        scored = (self.models.predictors, classes, result.guesses, batch.labels)
        trace = Trace(pending.records, *scored, self.events, repeats)
        outputs.predictions += publishing.predictions(names, pending, result)
        outputs.alerts += publishing.alerts(names, pending, result, trace)
        outputs.traces.append(trace)

    def line_up(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models. Those that stay keep all that they have learned."""
        sources = self.models.line_up(specs, for_models(dict(enumerate(self.space.columns))))
        self.waiting.rearrange(sources)
        self.measure()

    def measure(self) -> None:
        """Call this when the models, columns or classes have changed."""
        self.model_bytes = self.models.most_bytes(len(self.space.columns), len(self.classes))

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
            row = self._admit(features, early_label, outputs)
            self.waiting.join(event_id, record.timestamp)
            self._pending.add(record, event.id, row, self._class_index(early_label))
            return
        row = self._admit(features, None, outputs, extra_bytes=len(record.value or b""))
        as_json = orjson.dumps(features).decode()  # unsorted, as the reader likes its own order
        waiting = Waiting(event_id, self.events, as_json, record.timestamp)
        self.waiting.admit(waiting)
        self.charge()
        self._pending.joins.waiting[len(self._pending.rows)] = waiting
        self._pending.add(record, event.id, row, WITHHELD)

    def _accept_late_label(self, record: InputRecord, event: Event) -> None:
        event_id, label = str(event.id), str(event.label)
        self._require_room(len(self.space.columns), label)
        waiting = self.waiting.event(event_id)
        if waiting is None:
            self.waiting.hold_label(event_id, label, self.events)
        else:
            features, layout = orjson.loads(waiting.features), self.space.layout
            row = layout.usual_row(features) or layout.encode(self.space.parse(features))
            self.waiting.join(event_id, record.timestamp)
            self._pending.joins.labelled[len(self._pending.rows)] = waiting
            self._pending.add(record, event.id, row, self._class_index(label))
        self.charge()

    def _admit(
        self, features: Features, label: str | None, outputs: Outputs, extra_bytes: int = 0
    ) -> Row:
        """Check an event, make room for what is new in it, and count it."""
        space = self.space
        if row := space.layout.usual_row(features):
            self._require_room(len(space.columns), label, extra_bytes)
        else:
            values = space.parse(features)
            opened = space.plan(values, self.events)
            width = max(len(space.columns), max(opened, default=-1) + 1)
            self._require_room(width, label, extra_bytes)
            if opened or not space.knows(values):
                self.flush(outputs)
                self._adopt(values, opened)
            elif space.count_steady_event():
                self.flush(outputs)
                space.specialise(values)
            row = space.layout.encode(values)
        space.crowded_out += space.layout.note_use(row, self.events)
        self.events += 1
        return row

    def _adopt(self, values: Values, opened: dict[int, Column]) -> None:
        self.space.adopt(values, opened)
        if opened:
            self.models.open_columns(for_models(opened))
            self.measure()
            self.charge()

    def _require_room(self, width: int, label: str | None, extra_bytes: int = 0) -> None:
        is_new_class = label is not None and label not in self.classes
        if is_new_class and len(self.classes) >= self._limits.classes:
            problem = f"label {quoted(label)} is one class too many for this stream"
            raise over_limit(problem, "classes", self._limits.classes)
        if is_new_class or width > len(self.space.columns):
            grown = self.models.most_bytes(width, len(self.classes) + is_new_class)
            extra_bytes += grown - self.model_bytes
        self._quota.require(extra_bytes)

    def _class_index(self, label: str) -> int:
        if label not in self.classes:
            self.classes[label] = len(self.classes)
            self._pending.new_classes[len(self._pending.rows)] = label
            self.measure()
            self.charge()
        return self.classes[label]

"""One stream: events become rows, rows meet their labels, and the models take them in batches."""

import numpy as np

from granulo.models.arrays import UNLABELLED, WITHHELD, Batch
from granulo.pipeline.decoding.events import Event, EventId, Label
from granulo.pipeline.errors import over_limit, quoted
from granulo.pipeline.features.encoder import Encoder
from granulo.pipeline.features.rows import Row, to_columns
from granulo.pipeline.features.schema import Column, Schema, for_models
from granulo.pipeline.labels.answers import LateRows, rearranging
from granulo.pipeline.labels.join import LabelJoin
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.quota import Quota
from granulo.pipeline.records import InputRecord
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings

# A batch has every column, however few its events name, so short events could make a vast one.
MOST_BATCH_CELLS = 2**16
LEAST_WIDTH = 8


class Stream:
    """All that can refuse a record is checked before anything changes.

    The models are run before their columns change, so they see the same input however the records
    were batched.
    """

    def __init__(
        self,
        name: str,
        partition: int,
        settings: ProcessorSettings,
        quota: Quota,
        models: ModelSet,
        schema: Schema,
    ) -> None:
        self.name = name
        self.partition = partition
        self.key: bytes | None = None  # empty for records that have none; None until one comes
        self.stream_per = settings.stream_per
        self.text_length = settings.limits.text_length  # that its names and ids were held to
        self.schema = schema
        self.encoder = Encoder(settings, schema)
        self.join = LabelJoin(settings.budgets, quota)
        self.models = models
        self.classes: dict[str, int] = {}
        self.events = 0
        self.revision = 0  # rises with each change since it was made or loaded
        self.inherited: dict[tuple[str, ...], float] = {}  # its counters when it was loaded
        self._most_classes = settings.limits.classes
        # In other people's JSON, a late label often comes with more fields than an id.
        self._labels_have_features = settings.fields is not None
        self._quota = quota
        self._most_rows = MOST_BATCH_CELLS // max(len(schema.columns), LEAST_WIDTH)
        self._scored: list[ScoredBatch] = []
        self._start_batch()

    def accept_event(self, record: InputRecord, event: Event) -> None:
        event_id, label, join = event.id, event.label, self.join
        if event_id is not None:
            if label is None:
                label = join.early_label(f"{event_id}", self.events) if join.early else None
            elif self._labels_have_features and join.knows(f"{event_id}"):
                self.accept_label(record, Label(event_id, label))
                return
        if label is not None and (known := self.classes.get(label)) is None:
            self._check_new_class(label)
        row = self.encoder.encode(event, self.events + 1, self._open_columns)
        self.events += 1
        if label is not None:
            index = self._add_class(label) if known is None else known
            if event.label is None:
                join.note_early(f"{event_id}")
        elif event_id is None:
            index = UNLABELLED
        else:
            index, waiting = WITHHELD, Waiting(self.events, record.timestamp, row)
            self._late.waiting.append(waiting)
            join.wait(f"{event_id}", waiting)
        self._records.append(record)
        self._ids.append(event_id)
        self._rows.append(row)
        self._labels.append(index)
        if len(self._rows) >= self._most_rows:
            self._run_models()

    def accept_label(self, record: InputRecord, late: Label) -> None:
        label = late.label
        if (index := self.classes.get(label)) is None:
            self._check_new_class(label)
        if (waiting := self.join.join(f"{late.id}", record.timestamp)) is None:
            self.join.hold_label(f"{late.id}", label, self.events)
            return
        self._late.labelled[len(self._rows)] = waiting
        self._labels.append(self._add_class(label) if index is None else index)
        self._records.append(record)
        self._ids.append(late.id)
        self._rows.append(waiting.row)
        if len(self._rows) >= self._most_rows:
            self._run_models()

    def finish_batch(self) -> list[ScoredBatch]:
        """The results of all the records that were accepted since the last call."""
        self._run_models()
        self.revision += 1
        scored, self._scored = self._scored, []
        return scored

    def rearrange_models(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models. Those that stay keep all that they have learned."""
        before, columns = len(self.models), for_models(dict(enumerate(self.schema.columns)))
        sources = self.models.rearrange(specs, columns)
        self.join.waiting.change_answers(rearranging(sources, before))

    def model_bytes(self, columns: int = 0) -> int:
        """At the most, with at least this many columns."""
        return self.models.most_bytes(max(columns, len(self.schema.columns)), len(self.classes))

    def _check_new_class(self, label: str) -> None:
        if len(self.classes) >= self._most_classes:
            problem = f"label {quoted(label)} is one class too many for this stream"
            raise over_limit(problem, "classes", self._most_classes)

    def _add_class(self, label: str) -> int:
        """It is never refused for room."""
        self.classes[label] = len(self.classes)
        self._new_classes[len(self._rows)] = label
        self._quota.charge(self.name, self.model_bytes())
        return self.classes[label]

    def _open_columns(self, placed: dict[int, Column]) -> None:
        width = max(max(placed) + 1, len(self.schema.columns))
        size = self.model_bytes(width)
        self._quota.require(self.name, size)
        self._quota.charge(self.name, size)
        self._run_models()
        self.models.open_columns(for_models(placed))
        self._most_rows = MOST_BATCH_CELLS // max(width, LEAST_WIDTH)

    def _run_models(self) -> None:
        if not self._rows:
            return
        labels, classes = np.array(self._labels, np.int64), list(self.classes)
        batch = Batch(*to_columns(self._rows, self.schema.map), labels, len(classes))
        result = self.models.process(batch, self._late)
        now = self.name, self.events, self.models.predictors, classes, self.schema.columns
        rows = self._records, self._ids, labels, result, self._late.labelled, self._new_classes
        self._scored.append(ScoredBatch(*rows, *now))
        self._start_batch()
        self.join.tidy()

    def _start_batch(self) -> None:
        self._records: list[InputRecord] = []
        self._ids: list[EventId | None] = []
        self._rows: list[Row] = []
        self._labels: list[int] = []
        self._late = LateRows()
        self._new_classes: dict[int, str] = {}  # by row

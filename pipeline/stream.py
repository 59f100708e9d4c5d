"""One stream: events become rows, rows meet their labels, and the models take them in batches."""

import numpy as np

from granulo.models.arrays import NONE, UNLABELLED, WITHHELD, Batch
from granulo.models.forecasts import Request, ranks_for
from granulo.models.kernel import as_record
from granulo.pipeline.decoding.events import Event, Label
from granulo.pipeline.decoding.times import parse_time
from granulo.pipeline.errors import over_limit, quoted
from granulo.pipeline.features.derived import DerivedFeatures
from granulo.pipeline.features.encoder import Encoder
from granulo.pipeline.features.rows import Row, to_columns
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.labels.answers import AnswerShape, converted
from granulo.pipeline.labels.join import LabelJoin
from granulo.pipeline.labels.late_rows import LateRows, Recall
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.records import InputRecord
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ModelSpec, ProcessorSettings

# A batch has every column, however few its events name, so short events could make a vast one.
MOST_BATCH_CELLS = 2**16
LEAST_WIDTH = 8
FIRST_HORIZON, LAST_HORIZON = 2**8, 2**20


class Stream:
    """All that can refuse a record is checked before anything changes.

    The models are run before their columns, classes or horizon change, so they see the same input
    however the records were batched.
    """

    def __init__(
        self,
        name: str,
        partition: int,
        settings: ProcessorSettings,
        quota: Quota,
        models: ModelSet,
        schema: Schema,
        horizon: int = FIRST_HORIZON,
    ) -> None:
        self.name = name
        self.partition = partition
        self.key: bytes | None = None  # empty for records that have none; None until one comes
        self.stream_per = settings.stream_per
        self.text_length = settings.limits.text_length  # that its names and ids were held to
        self.schema = schema
        self.encoder = Encoder(settings, schema)
        self.join = LabelJoin(settings.budgets, quota)
        self.derived = DerivedFeatures(settings.budgets.category_values)
        self.derived.follow(schema.columns)
        self.models = models
        self.horizon = horizon  # the past events that the quota has room for
        models.set_horizon(self.horizon)
        self.classes: dict[str, int] = {}
        self.events = 0
        self.revision = 0  # rises with each change since it was made or loaded
        self.inherited: dict[tuple[str, ...], float] = {}  # its counters when it was loaded
        self._most_classes = settings.limits.classes
        # In other people's JSON, a late label often comes with more fields than an id.
        self._labels_have_features = settings.fields is not None
        self._quota = quota
        self._decision = settings.decision
        self._request = _request(settings)
        self._most_rows = MOST_BATCH_CELLS // max(len(schema.columns), LEAST_WIDTH)
        self._scored: list[ScoredBatch] = []
        self._new_class: str | None = None  # of the batch's first row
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
        time = None if event.ts is None else parse_time(event.ts)
        if time is not None and not self.schema.has_time:
            self._open_columns(self.schema.place_time())
        if self.events % FIRST_HORIZON == 0 and self.horizon <= min(self.events, LAST_HORIZON):
            self._look_further_back()
        if label is not None:
            index = self._add_class(label) if known is None else known
            if event.label is None:
                join.note_early(f"{event_id}")
        elif event_id is None:
            index = UNLABELLED
        else:
            index, waiting = WITHHELD, Waiting(self.events + 1, record.timestamp, row)
            self._late.waiting.append(waiting)
            join.wait(f"{event_id}", waiting)
        self.events += 1
        if time is not None:
            self._times[len(self._rows)] = time
        self._records.append(record)
        self._items.append(event)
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
        index = self._add_class(label) if index is None else index
        self._late.repeats[len(self._rows)] = waiting
        self._labels.append(index)
        self._records.append(record)
        self._items.append(late)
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
        before = list(self.models.forecasters)
        predictors = self.models.rearrange(specs, self.schema.for_models())
        self.models.set_horizon(self.horizon)
        forecasters = [before.index(n) if n in before else None for n in self.models.forecasters]
        shape = self.answer_shape
        self.join.waiting.change_answers(lambda a: converted(a, shape, predictors, forecasters))

    @property
    def answer_shape(self) -> AnswerShape:
        forecasters = len(self.models.forecasters)
        ranks = ranks_for(len(self.classes) if forecasters else 0)
        return AnswerShape(len(self.models), forecasters, ranks, len(self.derived))

    @property
    def decision_class(self) -> int:
        return self.classes.get(self._decision.label, NONE) if self._decision else NONE

    def charge(self, columns: int = 0, horizon: int = 0) -> Charge:
        """What it can take at the most, with at least this many columns and this horizon."""
        columns, horizon = max(columns, len(self.schema.columns)), max(horizon, self.horizon)
        classes = len(self.classes)
        history = self.models.history_bytes(horizon, classes) + self.derived.history_bytes(horizon)
        return Charge(self.models.most_bytes(columns, classes), history)

    def _check_new_class(self, label: str) -> None:
        if len(self.classes) >= self._most_classes:
            problem = f"label {quoted(label)} is one class too many for this stream"
            raise over_limit(problem, "classes", self._most_classes)

    def _add_class(self, label: str) -> int:
        """It is never refused for room."""
        self._run_models()
        self.classes[label] = len(self.classes)
        self._new_class = label
        self._quota.charge(self.name, self.charge())
        return self.classes[label]

    def _open_columns(self, placed: dict[int, Column]) -> None:
        """Derived ones are never refused for room, since the user didn't ask for them."""
        width = max(max(placed) + 1, len(self.schema.columns))
        if not all(column.derived for column in placed.values()):
            self._quota.require(self.name, self.charge(width))
        self._run_models()
        self.models.open_columns(self.schema.for_models(placed))
        self.schema.open(placed)
        self.derived.follow(self.schema.columns)
        self._quota.charge(self.name, self.charge())
        self._most_rows = MOST_BATCH_CELLS // max(width, LEAST_WIDTH)

    def _look_further_back(self) -> None:
        charge = self.charge(horizon=2 * self.horizon)
        if self._quota.has_room_for_history(self.name, charge):
            self._run_models()
            self.horizon *= 2
            self.models.set_horizon(self.horizon)
            self._quota.charge(self.name, charge)

    def _run_models(self) -> None:
        if not self._rows:
            return
        labels, classes = np.array(self._labels, np.int64), list(self.classes)
        batch = Batch(*to_columns(self._rows, self.schema.map), labels, len(classes))
        late = Recall(self._late, labels, self.answer_shape, self.events)
        if self.derived:
            self._derive(batch, late)
        if self._decision and self._decision.changes_predictions:
            self._request.label = self.decision_class
        result = self.models.process(batch, late, self._request)
        late.finish()
        now = self.name, self.events, self.models.predictors, classes, self.schema.columns
        rows = self._records, self._items, labels, result, self._late.repeats, self._new_class
        self._scored.append(ScoredBatch(*rows, *now))
        self._start_batch()
        self.join.tidy()

    def _derive(self, batch: Batch, late: Recall) -> None:
        times = np.full(len(self._rows), np.nan)
        times[list(self._times)] = list(self._times.values())
        values = np.empty((len(times), len(self.derived)), np.float32)
        late.recall("derived", values)
        self.derived.fill(batch, times, late.origin, values, self.horizon)
        late.keep("derived", values)

    def _start_batch(self) -> None:
        self._records: list[InputRecord] = []
        self._items: list[Event | Label] = []
        self._times: dict[int, float] = {}  # by row
        self._rows: list[Row] = []
        self._labels: list[int] = []
        self._late = LateRows()
        self._new_class = None


def _request(settings: ProcessorSettings) -> Request:
    decision, reasons = settings.decision, settings.reasons
    threshold, share = (decision.threshold, decision.share) if decision else (None, None)
    return as_record(
        Request(NONE, threshold or 0.0, share or 0.0, reasons == "always", reasons != "never")
    )

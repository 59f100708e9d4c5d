"""One stream: events become rows, rows meet their labels, and the models take them in batches."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import NONE, UNLABELLED, WITHHELD
from granulo.models.drift.period import has_ended
from granulo.models.forecasts import MOST_RANKS, Request, ranks_for
from granulo.models.state import positions_in
from granulo.pipeline.errors import over_limit, quoted
from granulo.pipeline.features.derived import DerivedFeatures
from granulo.pipeline.features.encoder import Encoder
from granulo.pipeline.features.rows import CELL_BYTES
from granulo.pipeline.features.schema import Column, Schema, time_columns
from granulo.pipeline.features.screening import Screen
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.meanings import READ_AS_DATES, TimeForm, parse_time, read_time
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.answers import AnswerShape, converted
from granulo.pipeline.labels.join import LabelJoin, Lesson
from granulo.pipeline.labels.learned import LEAST_KEPT
from granulo.pipeline.labels.segments import Waiting, stamp_of
from granulo.pipeline.labels.supply import LABEL_PROBLEMS, LEAST_SILENCE, NO_IDS
from granulo.pipeline.labels.waiting import ENTRY_BYTES
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.scoring.incumbent import likeliest
from granulo.pipeline.scoring.late_rows import LateRows
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.scoring.pending import PendingRows
from granulo.pipeline.scoring.problems import FEATURE_PROBLEMS, about_problem, problem_of
from granulo.pipeline.scoring.request import request_for
from granulo.pipeline.scoring.workspace import Size, workspace_for
from granulo.pipeline.settings import BASELINES, INCUMBENT, ModelSpec, ProcessorSettings

# A batch has every column, however few its events name, so short events could make a vast one.
MOST_BATCH_CELLS = 2**16
LEAST_WIDTH = 8
TIDY_EVERY = 64  # rows
BACKLOG_ROWS = 128  # in one batch
FIRST_HORIZON, LAST_HORIZON = 2**8, 2**20
RELIANCE_EVERY = 2**12  # events; and at each doubling before that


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
        self.screen = Screen(settings, self.encoder)
        self.join = LabelJoin(settings, quota)
        self.derived = DerivedFeatures(schema, settings.budgets.category_values)
        self.cells = np.array(list(schema.index.values()), np.int64)  # their columns
        self.models = models
        self.horizon = horizon  # the past events that the quota has room for
        models.set_horizon(self.horizon)
        models.alarms.ranks_outliers = settings.preset != "paper"
        self.classes: dict[str, int] = {}
        self.label_values: dict[str, bool | int | float] = {}  # where Python gave no text
        self.events = 0
        self.small_times: TimeForm = "unknown"
        self.revision = 0  # rises with each change since it was made or loaded
        self.inherited: dict[tuple[str, ...], float] = {}  # its counters when it was loaded
        self.problems = dict.fromkeys(LABEL_PROBLEMS + FEATURE_PROBLEMS, 0)  # alerts, since then
        self._most_classes = settings.limits.classes
        self._has_paths = settings.paths is not None
        self._default = settings.labels.default
        self._correctable_bytes = settings.budgets.correctable_bytes
        self.quota = quota
        self._decision = settings.decision
        self._request = request_for(settings)
        self._abstains = False  # as in the request, which is slow to read
        self._most_rows = MOST_BATCH_CELLS // max(len(schema.columns), LEAST_WIDTH)
        self._results: list[ScoredBatch | Notice] = []
        self._size: Size | None = None  # of its workspaces, until it grows
        self._untidy = 0  # rows
        self.pending = PendingRows()

    @classmethod
    def blank(
        cls, name: str, partition: int, settings: ProcessorSettings, quota: Quota
    ) -> "Stream":
        schema = Schema({}, [], settings.budgets.categories)
        return cls(name, partition, settings, quota, ModelSet(settings.specs(), schema), schema)

    def accept_event(self, record: Record, event: Event) -> None:
        event_id, label, join = None if event.id is None else f"{event.id}", event.label, self.join
        if event.id is not None:
            if label is None:
                label = join.early_label(f"{event_id}", self.events) if join.early else None
            elif self._has_paths and join.is_label(event):
                self.accept_label(record, Label(event.id, label))
                return
        if label is not None and (known := self.classes.get(label)) is None:
            self._check_new_class(label)
        features = self.screen.screened(event) if self._has_paths else event
        row = self.encoder.encode(features, self.events + 1, self)
        time = None if event.ts is None else self._read_time(record, event)
        if time is not None and not self.schema.has_time:
            self.open_columns(time_columns())
        if self.events % FIRST_HORIZON == 0:
            self._keep_up(record.timestamp / 1000 if time is None else time)
        first = None
        if event_id is not None and (time is not None or label is not None):
            first = join.first_self(event_id, row, time, label is not None)
        if first:  # it gets a prediction, and any new label is for its first self
            is_old = label is None or self.classes.get(label) == first.came_with
            late, label, event_id = None if is_old else label, None, None
            join.supply.latest_at += 1  # no label is due for it
        elif join.wait:
            self._end_waits(event_id, time, record, event)
        if self._has_paths and event_id is not None:
            join.usual_fields.note_event(event)
        answer = () if event.incumbent is None else self._read_answer(record, event)
        number, index, supply = self.events + 1, UNLABELLED, join.supply
        if label is not None:
            index = self._class(label, record, event) if known is None else known
            supply.note_label(index, number)
            if event.label is None:
                join.note_early(f"{event_id}")
        if event.id is not None or label is not None:
            supply.nameless = 0
        elif supply.note_nameless():
            self._report("no_ids", NO_IDS.format(supply.nameless), record, event)
        is_doubtful = supply.only_class >= 0 or number - supply.latest_at >= LEAST_SILENCE
        if self._abstains or is_doubtful or number % FIRST_HORIZON == 0:
            self._check_supply(record, event, number)

        # Nothing may run the models from here on, until the row has been added.
        pending, self.events = self.pending, number
        position = len(pending.rows)
        if first:
            index = WITHHELD
        elif event_id is None and label is None and join.holds_labels and supply.needs_ids:
            index = WITHHELD  # no label can reach it, so its silence means nothing
            join.outcomes["expired"] += 1
        elif event_id is not None or join.holds_labels:
            came_with, stamp = NONE if event.label is None else index, stamp_of(time)
            kept = Waiting(number, record.timestamp, row, b"", index, came_with, stamp)
            pending.kept[position] = kept
            if label is None or join.holds_labels:
                index = WITHHELD
                join.add(event_id or f"\0{number}", kept)
            else:
                join.add_learned(f"{event_id}", kept)
        if time is not None:
            pending.times[position] = time
        if answer:
            pending.answers += [(position, rank, *named) for rank, named in enumerate(answer)]
        if pending.add(row, index, record, event, number) >= self._most_rows:
            self._run_models()
        if first and late is not None and event.id is not None:
            self.accept_label(record, Label(event.id, late))

    def accept_label(self, record: Record, late: Label) -> None:
        if (known := self.classes.get(late.label)) is None:
            self._check_new_class(late.label)
        index = len(self.classes) if known is None else known  # an orphan adds no class
        if (lessons := self.join.match(f"{late.id}", index, record.timestamp, self.events)) is None:
            self.join.keep_early(f"{late.id}", late.label, self.events)
            self._check_supply(record, late, self.events)
            return
        if known is None:
            self._class(late.label, record, late)
        for lesson in lessons:
            self._add_lesson(lesson, record, late)

    def resume(self, record: Record) -> None:
        """End a pause. There must be no batch under way."""
        names = list(self.classes)
        for event_id, lesson in self.join.resume():
            self._add_lesson(lesson, record, Label(event_id, names[lesson.event.label]))

    def _report(self, problem: str, message: str, record: Record, item: Event | Label) -> None:
        self.problems[problem] += 1
        self._alert(record, item, "data_quality", about_problem(problem, message))

    def finish_batch(self) -> list[ScoredBatch | Notice]:
        """The results of all the records that were accepted since the last call."""
        self._run_models()
        self.revision += 1
        results, self._results = self._results, []
        return results

    def rearrange_models(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models. Those that stay keep all that they have learned."""
        models = self.models
        names, forecasters = [model.name for model in models], list(models.forecasters)
        models.rearrange(specs)
        models.set_horizon(self.horizon)
        models.measure_reliance()
        self._size = None
        convert = partial(
            converted,
            shape=self.answer_shape,
            predictors=positions_in([*names, *BASELINES], [*(s.name for s in specs), *BASELINES]),
            forecasters=positions_in(forecasters, list(models.forecasters)),
        )
        self.join.rewrite(lambda event: replace(event, answers=convert(event.answers)))

    @property
    def is_paused(self) -> bool:
        return self.join.is_paused

    @property
    def answer_shape(self) -> AnswerShape:
        models, ranks = self.models, ranks_for(len(self.classes))
        forecasters, incumbent = len(models.forecasters), ranks if models.incumbent else 0
        return AnswerShape(
            len(models), forecasters, ranks if forecasters else 1, len(self.derived), incumbent
        )

    @property
    def size(self) -> Size:
        if self._size is None:
            widths = len(self.schema.columns), len(self.classes)
            self._size = Size(*widths, self.models.forecaster_rows, self.answer_shape)
        return self._size

    @property
    def decision_class(self) -> int:
        return self.classes.get(self._decision.label, NONE) if self._decision else NONE

    @property
    def request(self) -> Request:
        if self._decision and self._decision.changes_predictions:
            self._request.label = self.decision_class
        return self._request

    @property
    def waiting_size(self) -> int:
        """What an event with all its features counts for in `budgets.waiting_bytes`."""
        return CELL_BYTES * len(self.cells) + ENTRY_BYTES

    def charge(self, columns: Sequence[Column] = (), horizon: int = 0) -> Charge:
        """What it can take at the most, with these columns too and at least this horizon."""
        columns, horizon = [*self.schema.columns, *columns], max(horizon, self.horizon)
        classes, (correctable, size) = len(self.classes), self._correctable(horizon)
        history = self.models.history_bytes(horizon, classes) + self.derived.history_bytes(horizon)
        return Charge(self.models.most_bytes(columns, classes), history + correctable * size)

    def update_charge(self) -> None:
        """Call this whenever it has grown."""
        self._size = None
        self.quota.charge(self.name, self.charge())
        self.join.learned.set_limit(self._correctable(self.horizon)[0])

    def _correctable(self, horizon: int) -> tuple[int, int]:
        """How many learned events are kept, and the size of one."""
        size = self.waiting_size + self.answer_shape.dtype.itemsize
        return min(horizon, max(self._correctable_bytes // size, LEAST_KEPT)), size

    def _add_lesson(self, lesson: Lesson, record: Record, item: Event | Label) -> None:
        now = self.events + (type(item) is Event)
        if self.pending.add_lesson(lesson, record, item, now) >= self._most_rows:
            self._run_models()

    def _read_time(self, record: Record, event: Event) -> float | None:
        time, small_times = read_time(event.ts, self.small_times)
        if small_times == "dates" != self.small_times:
            self._report("clock", READ_AS_DATES.format(parse_time(event.ts)), record, event)
        self.small_times = small_times
        return time

    def _end_waits(
        self, event_id: str | None, time: float | None, record: Record, event: Event
    ) -> None:
        join, sent_at = self.join, record.timestamp
        default = NONE if self._default is None else self._class(self._default, record, event)
        if join.wait and join.wait.is_time and (problem := join.review_clock(sent_at, self.events)):
            self._report(*problem, record, event)
        for lesson in join.end_waits(event_id, time, sent_at, self.events, default):
            self._add_lesson(lesson, record, event)

    def _check_new_class(self, label: str) -> None:
        if len(self.classes) >= self._most_classes:
            problem = f"label {quoted(label)} is one class too many for this stream"
            raise over_limit(problem, "classes", self._most_classes)

    def _class(self, label: str, record: Record, item: Event | Label) -> int:
        """Its number. A new one is never refused for room."""
        if (index := self.classes.get(label)) is None:
            self._alert(record, item, "new_class", {"class": label})
            index = self.classes[label] = len(self.classes)
            self.update_charge()
        return index

    def _read_answer(self, record: Record, event: Event) -> list[tuple[int, float]]:
        """The incumbent's, as classes and probabilities, likeliest first."""
        if isinstance(answer := event.incumbent, str):
            answer = {answer: math.nan}
        if not isinstance(answer, dict):
            self.encoder.count_unreadable(INCUMBENT)
            return []
        if not self.models.incumbent:
            if INCUMBENT in self.models.records:  # one of the user's models has that name
                return []
            self._run_models()
            self.models.add_incumbent()
            self.update_charge()
        ranked = likeliest(answer, self.classes, self._most_classes)
        return [(self._class(name, record, event), chance) for name, chance in ranked][:MOST_RANKS]

    def _check_supply(self, record: Record, item: Event | Label, now: int) -> None:
        abstains, problems = self.join.review_supply(now)
        if abstains != self._abstains:
            self._run_models()
            self._request.abstains = self._abstains = abstains
        for problem, message in problems:
            self._report(problem, message, record, item)

    def _alert(
        self, record: Record, item: Event | Label, kind: str, details: dict[str, Any]
    ) -> None:
        self._run_models()
        events = self.events + (type(item) is Event)
        self._results.append(Notice(record, item.id, self.name, events, kind, details))

    def open_columns(self, columns: list[Column]) -> None:
        """Derived ones are never refused for room, since the user didn't ask for them."""
        if not all(column.derived for column in columns):
            self.quota.require(self.name, self.charge(columns))
        self._run_models()
        self.schema.open(columns)
        self.models.follow_schema()
        self.derived.follow_schema()
        self.cells = np.array(list(self.schema.index.values()), np.int64)
        self.update_charge()
        self._most_rows = MOST_BATCH_CELLS // max(len(self.schema.columns), LEAST_WIDTH)

    def hand_over(self, column: int, slot: int, category: str, now: int) -> None:
        self._run_models()
        self.schema.hand_over(column, slot, category, now)
        self.models.forget_category(column, slot)

    def _keep_up(self, time: float) -> None:
        """Call this before every so many events."""
        events, alarms = self.events, self.models.alarms
        if columns := self.schema.class_statistics(len(self.classes)):
            self.open_columns(columns)
        if self.horizon <= min(events, LAST_HORIZON):
            self._look_further_back()
        if events and (events.bit_count() == 1 or events % RELIANCE_EVERY == 0):
            self._run_models()
            self.models.measure_reliance()
        if has_ended(alarms.period, events, time):
            self._run_models()
            alarms.monitor.start_period()

    def _look_further_back(self) -> None:
        if self.quota.has_room_for_history(self.name, self.charge(horizon=2 * self.horizon)):
            self._run_models()
            self.horizon *= 2
            self.models.set_horizon(self.horizon)
            self.update_charge()

    def _run_models(self) -> None:
        if not (pending := self.pending).rows:
            return
        models, teaches, late = self.models, not self.is_paused, None
        work = workspace_for(len(pending.rows), self.size)
        work.load(pending.rows, self.cells)
        pending.fill(work, teaches)
        if pending.kept or pending.repeats:
            late = LateRows(work, pending.kept, pending.repeats, self.events)
        if pending.learned_ahead:
            pending.learned_ahead(work)
        else:
            self.derived.fill(work.batch, work.context, self.horizon)
            models.learn(work, self.request)
        if self._abstains:  # the classes can't be trusted either
            work.by_classes.score[:] = 0
        result = models.assess(work, late, teaches)
        now = self.name, self.events, models.predictors, list(self.classes), self.schema.columns
        scored = ScoredBatch(pending.records, pending.items, result, pending.repeats, *now)
        self._results.append(scored)
        for breakage in result.breakages:
            self.problems[problem_of(scored, breakage)] += 1
        self.pending = PendingRows()
        self._untidy += len(pending.rows)
        if self._untidy >= TIDY_EVERY:
            self._untidy = 0
            self.join.tidy(has_time=len(pending.rows) < BACKLOG_ROWS)

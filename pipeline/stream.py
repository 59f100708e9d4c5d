"""One stream: its features, its events and its models, and the batch that passes between them."""

from functools import partial
from typing import Any, cast
from weakref import proxy

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.forecasts import Request, ranks_for
from granulo.models.runtime.kernel import as_record
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import positions_in
from granulo.pipeline.admission import CLASS_ROW, Intake, State
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.decoding.values import NO_VALUES, Values
from granulo.pipeline.features.derived import DerivedFeatures
from granulo.pipeline.features.discovery import Discovery
from granulo.pipeline.features.encoder import VERDICT, YOUNG_EVENTS, Encoder, Notes
from granulo.pipeline.features.index import index_of
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.inputs.meanings import TimeForm, as_name
from granulo.pipeline.labels import store
from granulo.pipeline.labels.answers import Answers, AnswerShape
from granulo.pipeline.labels.join import NO_OUTCOME, OUTCOMES, Join
from granulo.pipeline.labels.segments import Segments
from granulo.pipeline.labels.store import Store
from granulo.pipeline.labels.stored import JoinState, join_of, usual_fields_of
from granulo.pipeline.labels.supply import LABEL_PROBLEMS
from granulo.pipeline.questions import Questions
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.scoring.batch import Names, Notice, ScoredBatch
from granulo.pipeline.scoring.gathering import texts_of
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.scoring.problems import FEATURE_PROBLEMS
from granulo.pipeline.scoring.request import request_for
from granulo.pipeline.scoring.workspace import Size, workspace_for
from granulo.pipeline.settings import BASELINES, ModelSpec, ProcessorSettings

# A batch has every column, however few its events name, so short events could make a vast one.
MOST_BATCH_CELLS, LEAST_WIDTH = 2**17, 32
MOST_IDLE_VERDICTS = 2**13
FIRST_HORIZON, LAST_HORIZON = 2**8, 2**20


class Stream:
    """It holds all that has been learned under one key.

    `admission.py` adds records' rows to its `state`, and `run_models` scores them as a batch. The
    methods that change its columns or classes run the models first, so those see the same input
    however the records were batched. Each method leaves `state` with the stream's present arrays.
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
        self.name, self.partition, self.settings, self.quota = name, partition, settings, quota
        self.key: bytes | None = None  # empty for records that have none; None until one comes
        self.stream_per = settings.stream_per
        self.text_length = settings.limits.text_length  # that its names and ids were held to
        self.schema, self.fields, self.models = schema, schema.fields, models
        self.derived = DerivedFeatures(schema, settings.budgets.category_values)
        self.discovery = Discovery(schema, settings)
        self.entity_room = 0  # the bytes that the quota last let its entities grow to
        self.horizon = horizon  # the past events that the quota has room for
        models.set_horizon(horizon)
        models.alarms.ranks_outliers = settings.preset != "paper"
        self.classes: dict[str, int] = {}
        self.spellings: dict[str, int] = {}  # other names that have been met for some of those
        self.early_names: dict[int, str] = {}  # by code, of early labels that are of no class yet
        self.label_values: dict[str, bool | int | float] = {}  # where Python gave no text
        self.time_form: TimeForm = "unknown"
        self.takes_answers = False  # of an incumbent, if only in previews
        self.settles_at = 0  # the events by which its newest feature is no longer new
        self.segments = Segments()
        # It rises with each row that the models take and each command that changes them.
        self.version = 0
        self.revision = 0  # rises with each change since it was made or loaded
        self.inherited: dict[tuple[str, ...], float] = {}  # its counters when it was loaded
        self.problems = dict.fromkeys(LABEL_PROBLEMS + FEATURE_PROBLEMS, 0)  # alerts, since then
        self.values = NO_VALUES  # the records that its rows are from
        self.results: list[ScoredBatch | Notice] = []  # since `finish_batch`
        self.request: Request = request_for(settings)
        self.questions = Questions(weak_self := proxy(self))  # see `garbage.py`
        self._functions = self.questions.functions()
        unreadable, category, time, answer = map(id, self._functions)
        self.intake = as_record(Intake(bool(settings.paths), on_time=time, on_answer=answer))
        self.notes = as_record(Notes(float(settings.limits.magnitude), 0, 0, unreadable, category))
        self.notes.finds_text = settings.preset != "paper"
        self._verdicts, self._time = np.zeros(0, VERDICT), np.zeros(1)
        self.state = Pinned(cast(State, ()))  # which the next line fills
        self.start_join(JoinState.after(0, 0), Store.empty(quota.room, self.answer_shape))
        self.fields.on_growth = partial(Stream._pin, weak_self)

    @classmethod
    def blank(
        cls, name: str, partition: int, settings: ProcessorSettings, quota: Quota
    ) -> "Stream":
        schema = Schema({}, [], settings.budgets.categories)
        return cls(name, partition, settings, quota, ModelSet(settings.specs(), schema), schema)

    def read_from(self, values: Values, is_preview: bool = False) -> None:
        """Call this before the kernel gives it any of these records."""
        if values is not self.values:
            self.values, self.intake.first = values, NONE
        self.questions.is_preview = is_preview

    def run_models(self) -> None:
        """On the rows that have been added, if any."""
        if not (progress := self.join.progress).rows:
            return
        work = workspace_for(progress.rows, self.size)
        self.version += progress.rows
        work.gather(self.state)
        self.derived.fill(work.batch, work.context, self.horizon)
        if self.discovery.progress.columns:
            self.discovery.note(work.sheet.times, work.sent, work.sheet.counts)
        texts = texts_of(self.state, self.schema, work.classes)
        self.models.learn(work, self.request, self.derived.entities, texts)
        result = self.models.assess(work, self.state, not progress.is_paused)
        self.results.append(ScoredBatch(self.values, result, progress.events, self.names))

    def finish_batch(self) -> list[ScoredBatch | Notice]:
        """The results of all the records that it has taken since the last call."""
        self.run_models()
        results, self.results, self.intake.first = self.results, [], NONE
        self.values = NO_VALUES  # or each quiet stream would keep a whole fetch alive
        if len(self._verdicts) > MOST_IDLE_VERDICTS:  # ignored values have them too
            self._verdicts = np.zeros(0, VERDICT)
            self._pin()
        return results

    def start_join(self, state: JoinState, events: Store) -> None:
        self.join: Join = join_of(state, events, self.settings)
        self.usual_fields = usual_fields_of(state, self.fields)
        self._follow_classes()

    def make_room(self, values: int = 0, **of_join: Any) -> None:
        """Make room for an event's values, and replace any of the join's parts."""
        if values > len(self._verdicts):
            self._verdicts = np.zeros(2 * values, VERDICT)
        self.join = self.join._replace(**of_join)
        self._pin()

    def open_columns(self, columns: list[Column]) -> None:
        if columns:
            self.run_models()
            self.schema.open(columns)
            self.models.follow_schema()
            self.derived.follow_schema(self.class_of)
            self.update_charge()
            self._follow_growth()
            self.open_columns(list(self.discovery.given()))

    def retire_aggregates(self, columns: list[int]) -> None:
        for column in columns:
            self.schema.retire(column)
        self._follow_classes()

    def hand_over(self, column: int, slot: int, category: str, now: int | None = None) -> None:
        """Give a slot to a category of the next event, or else of the one with that number."""
        self.run_models()
        self.schema.hand_over(column, slot, category, self.events + 1 if now is None else now)
        self.models.forget_category(column, slot)
        self._follow_growth()

    def name_category(self, column: int, slot: int, category: str) -> None:
        self.run_models()
        self.schema.name(column, slot, category)
        self._follow_growth()

    def add_class(self, name: str) -> None:
        """Add a class, or another spelling of one. It is never refused for room."""
        if (number := self.class_of(name)) == NONE:
            self.run_models()
            self.classes[name] = len(self.classes)
            self.update_charge()
        elif name not in self.classes:
            self.spellings[name] = number
        self._follow_classes()

    def add_incumbent(self) -> None:
        """A preview only needs room for its answers."""
        self.run_models()
        self.takes_answers = True
        if not (self.questions.is_preview or self.models.incumbent):
            self.models.add_incumbent()
            self.update_charge()
        self._follow_growth()

    def rearrange_models(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models. Those that stay keep all that they have learned."""
        models, events = self.models, self.join.store.events
        names, forecasters = [model.name for model in models], list(models.forecasters)
        models.rearrange(specs)
        models.set_horizon(self.horizon)
        models.measure_reliance()
        answers = events.answers.converted(
            self.answer_shape,
            positions_in([*names, *BASELINES], [*(spec.name for spec in specs), *BASELINES]),
            positions_in(forecasters, list(models.forecasters)),
        )
        self.segments.are_stale = True
        self._follow_growth(answers)

    @property
    def allowance(self) -> tuple[int, int]:
        """What the quota has given it so far."""
        return self.horizon, self.entity_room

    @property
    def label_names(self) -> dict[int, str]:
        """By code, all the names that an early label may have."""
        return self.early_names | {code_of(name): name for name in self._known_labels}

    @property
    def _known_labels(self) -> dict[str, int]:
        return (
            self.spellings | self.classes | dict.fromkeys(self.settings.labels.unknown, NO_OUTCOME)
        )

    def class_of(self, name: str | None) -> int:
        return NONE if name is None else self.classes.get(as_name(name, self.classes), NONE)

    @property
    def events(self) -> int:
        return self.join.progress.events

    @property
    def text_features(self) -> list[str]:
        """Those whose words are read."""
        schema, types = self.schema, self.schema.types
        names = [column.feature for column in schema.active_columns().values() if column.is_text]
        is_young = self.events <= YOUNG_EVENTS
        return [n for n in names if is_young or types[n] == "text" or n in schema.with_statistics]

    @property
    def waiting(self) -> int:
        return self.join.store.counts.waiting

    @property
    def waiting_bytes(self) -> int:
        return self.join.store.counts.used

    @property
    def outcomes(self) -> dict[str, int]:
        """Waits for a label or for an event, by how they ended."""
        return dict(zip(OUTCOMES, self.join.outcomes.tolist(), strict=True))

    @property
    def is_paused(self) -> bool:
        return self.join.progress.is_paused

    @property
    def answer_shape(self) -> AnswerShape:
        models, ranks = self.models, ranks_for(len(self.classes))
        forecasters = len(models.forecasters)
        incumbent = ranks if models.incumbent or self.takes_answers else 0
        return AnswerShape(
            len(models), forecasters, ranks if forecasters else 1, len(self.derived), incumbent
        )

    @property
    def decision_class(self) -> int:
        return self.class_of(self.settings.decision.label) if self.settings.decision else NONE

    @property
    def waiting_size(self) -> int:
        """What an event with all its features counts for in `budgets.waiting_bytes`."""
        return store.VALUE_BYTES * len(self.schema.index) + store.EVENT_BYTES

    def charge(self, more: list[Column] | None = None, horizon: int = 0, room: int = 0) -> Charge:
        """What it can take at the most, with more columns, and at least this horizon and room."""
        horizon, classes = max(horizon, self.horizon), len(self.classes)
        correctable, size = self._correctable(horizon)
        history = self.models.history_bytes(horizon, classes) + self.derived.history_bytes(horizon)
        history += max(room, self.derived.entities.size) + self.discovery.size
        return Charge(self.models.most_bytes(more or [], classes), history + correctable * size)

    def update_charge(self, may_refuse: bool = False) -> None:
        charge = self.charge()
        if may_refuse:
            self.quota.require(self.name, charge)
        self.quota.charge(self.name, charge)
        self.join.store.keep_learned(self._correctable(self.horizon)[0])

    def _follow_classes(self) -> None:
        codes = map(code_of, known := self._known_labels)
        self._classes = np.array(list(zip(codes, known.values(), strict=True)), CLASS_ROW)
        self._class_index = index_of(self._classes["key"])
        if self.schema.aggregates or self.derived.entities.counts:
            self.derived.follow_schema(self.class_of)
        self.intake.has_all_classes = len(self.classes) >= self.settings.limits.classes
        self.join.rules.default = self.class_of(self.settings.labels.default)
        if self.settings.decision and self.settings.decision.blocks:
            self.join.rules.blocked = self.decision_class
        if self.settings.decision and self.settings.decision.changes_predictions:
            self.request.label = self.decision_class
        self._follow_growth()

    def _follow_growth(self, answers: Answers | None = None) -> None:
        """Bring all that depends on its columns, classes and models in line with them."""
        columns, models, shape = self.schema.columns, self.models, self.answer_shape
        predictors = models.forecaster_rows, shape, bool(models.incumbent)
        self.size = Size(len(columns), len(self.classes), *predictors)
        self.names = Names(self.name, models.predictors, list(self.classes), columns)
        self.intake.has_time = self.schema.has_time
        self.intake.has_unnamed = self.schema.has_unnamed
        self.notes.has_text, self.notes.names = bool(len(self.schema.texts)), self.schema.names
        self._is_text = np.array([column.is_text for column in columns], np.bool_)
        entity = self.settings.label_fields.entity or ""
        self.join.tickets.rules.column = self.schema.index.get((entity, "category"), NONE)
        self.intake.most_rows = MOST_BATCH_CELLS // max(len(columns), LEAST_WIDTH)
        own = self.join.store
        if answers or own.events.answers.shape != shape:
            events = own.events._replace(answers=answers or own.events.answers.converted(shape))
            self.join = self.join._replace(store=own._replace(events=events))
        self._pin()

    def _pin(self) -> None:
        fields = self.fields
        names = fields.table, fields.ids, fields.watches, fields.seen
        encoder = Encoder(self.notes, *names, self.schema.vocabulary, self._verdicts, self._is_text)
        classes = self._classes, self._class_index
        self.state.replace(
            State(self.intake, encoder, self.usual_fields, self.join, *classes, self._time)
        )

    def _correctable(self, horizon: int) -> tuple[int, int]:
        """How many learned events are kept, and the size of one."""
        if (shape := self.answer_shape).incumbent and not self.models.incumbent:
            shape = shape._replace(incumbent=0)  # only previews have widened it
        size = self.waiting_size + shape.size
        most = max(self.settings.budgets.correctable_bytes // size, store.LEAST_LEARNED)
        return min(horizon, most), size

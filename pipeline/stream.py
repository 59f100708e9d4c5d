"""One stream: its features, its events and its models, and the batch that passes between them."""

from typing import Any

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.forecasts import Request, ranks_for
from granulo.models.runtime.kernel import as_record
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import positions_in
from granulo.pipeline.admission import CLASS_ROW, Intake, State
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.features.derived import DerivedFeatures
from granulo.pipeline.features.encoder import VERDICT, Encoder, Notes
from granulo.pipeline.features.index import index_of
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.inputs.meanings import TimeForm, as_name
from granulo.pipeline.labels import store
from granulo.pipeline.labels.answers import AnswerShape
from granulo.pipeline.labels.join import OUTCOMES, Join
from granulo.pipeline.labels.segments import Segments
from granulo.pipeline.labels.store import Store
from granulo.pipeline.labels.stored import JoinState, join_of, usual_fields_of
from granulo.pipeline.labels.supply import LABEL_PROBLEMS
from granulo.pipeline.questions import Questions
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.scoring.batch import Names, Notice, ScoredBatch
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
    models are run before their columns, classes or horizon change, and `follow_growth` is called
    after. So they see the same input however the records were batched.
    """

    values: Values  # the records that its rows are from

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
        self.revision = 0  # rises with each change since it was made or loaded
        self.inherited: dict[tuple[str, ...], float] = {}  # its counters when it was loaded
        self.problems = dict.fromkeys(LABEL_PROBLEMS + FEATURE_PROBLEMS, 0)  # alerts, since then
        self.results: list[ScoredBatch | Notice] = []  # since `finish_batch`
        self.request: Request = request_for(settings)
        self.questions = Questions(self)
        unreadable, category, time, answer = self.questions.addresses
        self.intake = as_record(Intake(bool(settings.paths), on_time=time, on_answer=answer))
        self.notes = as_record(Notes(float(settings.limits.magnitude), 0, 0, unreadable, category))
        self._verdicts, self._time = np.zeros(0, VERDICT), np.zeros(1)
        self.start_join(JoinState.after(0, 0), Store.empty(quota.room, self.answer_shape))

    @classmethod
    def blank(
        cls, name: str, partition: int, settings: ProcessorSettings, quota: Quota
    ) -> "Stream":
        schema = Schema({}, [], settings.budgets.categories)
        return cls(name, partition, settings, quota, ModelSet(settings.specs(), schema), schema)

    def run_models(self) -> None:
        """On the rows that have been added, if any."""
        if not (rows := self.join.progress.rows):
            return
        work = workspace_for(int(rows), self.size)
        work.gather(self.state)
        self.derived.fill(work.batch, work.context, self.horizon)
        self.models.learn(work, self.request)
        result = self.models.assess(work, self.state, not self.is_paused)
        self.results.append(ScoredBatch(self.values, result, self.events, self.names))

    def finish_batch(self) -> list[ScoredBatch | Notice]:
        """The results of all the records that it has taken since the last call."""
        self.run_models()
        results, self.results, self.intake.first = self.results, [], NONE
        vars(self).pop("values", None)  # or each quiet stream would keep a whole fetch alive
        if len(self._verdicts) > MOST_IDLE_VERDICTS:  # ignored values have them too
            self._verdicts = np.zeros(0, VERDICT)
            self.pin()
        return results

    def start_join(self, state: JoinState, events: Store) -> None:
        self.join: Join = join_of(state, events, self.settings)
        self.usual_fields = usual_fields_of(state, self.fields)
        self.follow_growth()

    def follow_growth(self) -> None:
        """Bring all that depends on its columns, classes, models and horizon in line with them."""
        schema, models, join, shape = self.schema, self.models, self.join, self.answer_shape
        self.size = Size(
            len(schema.columns),
            len(self.classes),
            models.forecaster_rows,
            shape,
            bool(models.incumbent),
        )
        self.names = Names(self.name, models.predictors, list(self.classes), schema.columns)
        self.intake.has_time = schema.has_time
        self.intake.has_all_classes = len(self.classes) >= self.settings.limits.classes
        self.intake.most_rows = MOST_BATCH_CELLS // max(len(schema.columns), LEAST_WIDTH)
        join.rules.default = self.class_of(self.settings.labels.default)
        if self.settings.decision and self.settings.decision.changes_predictions:
            self.request.label = self.decision_class
        if (events := join.store.events).answers.shape != shape:
            self.replace_events(events._replace(answers=events.answers.converted(shape)))
        codes = map(code_of, known := self.spellings | self.classes)
        self._classes = np.array(list(zip(codes, known.values(), strict=True)), CLASS_ROW)
        self._class_index = index_of(self._classes["key"])
        self.pin()

    def pin(self, values: int = 0, **of_join: Any) -> None:
        """Call this whenever an array has been replaced. It makes room for an event's values."""
        if values > len(self._verdicts):
            self._verdicts = np.zeros(2 * values, VERDICT)
        fields, self.join = self.fields, self.join._replace(**of_join)
        names = fields.table, fields.ids, fields.watches, fields.seen
        encoder = Encoder(self.notes, *names, self.schema.vocabulary, self._verdicts)
        classes = self._classes, self._class_index
        state = State(self.intake, encoder, self.usual_fields, self.join, *classes, self._time)
        self.state: Pinned[State] = getattr(self, "state", None) or Pinned(state)
        self.state.replace(state)

    def replace_events(self, events: store.Events) -> None:
        """With others in the same slots. Call `pin` after."""
        self.join = self.join._replace(store=self.join.store._replace(events=events))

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
        self.replace_events(events._replace(answers=answers))
        self.segments.are_stale = True
        self.follow_growth()

    @property
    def label_names(self) -> dict[int, str]:
        """By code, all the names that an early label may have."""
        return self.early_names | {code_of(name): name for name in self.spellings | self.classes}

    def class_of(self, name: str | None) -> int:
        return NONE if name is None else self.classes.get(as_name(name, self.classes), NONE)

    @property
    def events(self) -> int:
        return int(self.join.progress.events)

    @property
    def waiting(self) -> int:
        return int(self.join.store.counts.waiting)

    @property
    def waiting_bytes(self) -> int:
        return int(self.join.store.counts.used)

    @property
    def outcomes(self) -> dict[str, int]:
        """Waits for a label or for an event, by how they ended."""
        return dict(zip(OUTCOMES, self.join.outcomes.tolist(), strict=True))

    @property
    def is_paused(self) -> bool:
        return bool(self.join.progress.is_paused)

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

    def charge(self, more: list[Any] | None = None, horizon: int = 0) -> Charge:
        """What it can take at the most, with more columns, and at least this horizon."""
        columns, horizon = self.schema.columns + (more or []), max(horizon, self.horizon)
        classes, (correctable, size) = len(self.classes), self._correctable(horizon)
        history = self.models.history_bytes(horizon, classes) + self.derived.history_bytes(horizon)
        return Charge(self.models.most_bytes(columns, classes), history + correctable * size)

    def update_charge(self) -> None:
        self.quota.charge(self.name, self.charge())
        self.join.store.keep_learned(self._correctable(self.horizon)[0])

    def _correctable(self, horizon: int) -> tuple[int, int]:
        """How many learned events are kept, and the size of one."""
        shape = self.answer_shape  # which previews may have widened
        shape = shape if self.models.incumbent else shape._replace(incumbent=0)
        size = self.waiting_size + shape.size
        most = max(self.settings.budgets.correctable_bytes // size, store.LEAST_LEARNED)
        return min(horizon, most), size

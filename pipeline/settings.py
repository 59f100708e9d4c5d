"""The settings that decide the processor's results, and so apply to every driver alike."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    PlainSerializer,
    PositiveInt,
    ValidationError,
    model_validator,
)

from granulo.models.catalogue import DEFAULT_MODEL, KINDS
from granulo.pipeline.inputs.meanings import as_name
from granulo.pipeline.inputs.spans import Span, parse_span, span_text

FeatureType = Literal["number", "category", "text"]
Take = Literal["count", "sum", "mean", "ratio", "difference", "rate", "since_last", "score"]
MOST_BY, MOST_AGGREGATES = 3, 200
BASELINES = ("majority", "no_change")
ANY_STREAM = "*"  # in warm_start
INCUMBENT = "incumbent"  # the name under which the user's own model is scored


def split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _as_entities(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        raise ValueError('write a list as a,b or as ["a", "b"]')
    return split_commas(value) if value != "" else []


def _as_class(value: Any) -> Any:
    """As a label would be read, so that 1 and true need no quotes."""
    return as_name(value) if isinstance(value, str | int | float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else split_commas(value)


def _as_span(value: Any) -> Span:
    # Stored settings give a number of events as "200.0".
    span = value if isinstance(value, Span) else parse_span(str(value).removesuffix(".0"))
    if not span.length:
        raise ValueError("it must be more than 0")
    return span


ClassName = Annotated[str, BeforeValidator(_as_class), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(split_commas)]
Entities = Annotated[list[str], BeforeValidator(_as_entities)]
Length = Annotated[Span, BeforeValidator(_as_span), PlainSerializer(span_text)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Limits(Section):
    """Past one of these, a record is dead-lettered."""

    record_bytes: PositiveInt = 1_000_000
    text_length: Annotated[int, Field(ge=1, le=10_000)] = 1_000
    magnitude: Annotated[float, Field(gt=0, le=1e30)] = 1e30
    features: Annotated[int, Field(ge=1, le=9_000)] = 2_000  # at seven columns each, in 16 bits
    classes: Annotated[int, Field(ge=1, le=30_000)] = 1_000  # scores keep them in 16 bits
    partition_streams: PositiveInt = 10_000
    partition_bytes: PositiveInt = 2**32


class Budgets(Section):
    """Past one of these, something that a stream holds gives way."""

    categories: PositiveInt = 32
    category_values: PositiveInt = 2**18
    entity_bytes: PositiveInt = 160_000_000
    waiting_events: PositiveInt = 100_000
    waiting_bytes: PositiveInt = 2**26
    correctable_bytes: PositiveInt = 2**21


class Labels(Section):
    wait: Length | None = None
    default: ClassName | None = None  # of an event whose wait ends with no label
    accept_predictions: bool = False  # such an event was predicted rightly
    unknown: Annotated[list[ClassName], BeforeValidator(_as_list)] = []  # no outcome will be known
    horizon: Length | None = None  # before a label's time, of the events that it is for

    @property
    def settle_silence(self) -> bool:
        """Whether an event that gets no label is learned all the same."""
        return self.default is not None or self.accept_predictions

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.default is not None and self.accept_predictions:
            raise ValueError("give a default or accept_predictions, not both")
        if self.accept_predictions and not (self.wait or self.horizon):
            raise ValueError("accept_predictions needs a wait, within which corrections come")
        if self.default in self.unknown:
            raise ValueError("the default can't be one of the unknown labels")
        if self.horizon and not self.horizon.is_time:
            raise ValueError("the horizon must be a time, such as 24h")
        if self.horizon and self.wait and self.wait.is_time and self.wait < self.horizon:
            raise ValueError("the wait must be as long as the horizon, and then a label's delay")
        return self


class Fields(Section):
    """Where the parts of an event are in a user's own JSON, as paths with dots."""

    features: Names = ["*"]  # a path to an object takes all that is in it; * takes all the rest
    ignore: Names = []
    id: str = "id"
    ts: str = "ts"
    label: str = "label"
    stream: str | None = None
    incumbent: str | None = None
    incumbent_class: ClassName | None = None  # whose probability a bare number is

    @property
    def has_paths(self) -> bool:
        """`incumbent_class` by itself leaves events in Granulo's own form."""
        return self.model_fields_set != {"incumbent_class"}


class LabelFields(Section):
    """The same for the records of `topics.labels`. A path that is not given is as in `fields`."""

    id: str | None = None
    label: str | None = None
    stream: str | None = None
    ts: str | None = None  # when the label became known
    entity: str | None = None  # in place of an id: a feature, whose value a label has at that path
    always: Annotated[ClassName | None, Field(alias="class")] = None  # in place of a label's field


class Decision(Section):
    """The class that matters, and when to predict it though it is not the likeliest."""

    label: Annotated[ClassName, Field(alias="class")]
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    blocks: bool = False  # so the outcome of an event that is predicted as it won't be known

    @property
    def changes_predictions(self) -> bool:
        return bool(self.threshold or self.share)

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if self.threshold and self.share:
            raise ValueError("give a threshold or a share, not both")
        return self


class AggregateSettings(Section):
    """One of the user's own things to tell of an entity's history."""

    by: Annotated[Entities, Field(max_length=MOST_BY)] = []  # none is the whole stream
    take: Take
    of: str | None = None
    label: Annotated[ClassName | None, Field(alias="class")] = None
    half_life: Length | None = None
    last: Annotated[int, Field(ge=0, le=10**6)] = 0  # of the entity's own events
    recent: Annotated[int, Field(ge=0, le=10**6)] = 0
    role: Annotated[Names, Field(alias="as")] = []

    @model_validator(mode="after")
    def _check_take(self) -> Self:
        given = {name for name, own in self.model_dump(by_alias=True).items() if own}
        given -= {"by", "take", "as"}
        needed, allowed = TAKES[self.take]
        for name in needed - given:
            raise ValueError(f"take = {self.take!r} needs {name}")
        for name in sorted(given - needed - allowed):
            raise ValueError(f"take = {self.take!r} has no use for {name}")
        if self.role and (len(self.role) != len(self.by) or self.take == "score" or self.recent):
            raise ValueError(
                "as needs one feature for each in by, and goes with no score or recent"
            )
        return self


# For each take, the settings that it needs, and the others that it may have.
TAKES: dict[Take, tuple[set[str], set[str]]] = {
    "count": (set(), {"class", "half_life"}),
    "sum": ({"of"}, {"half_life"}),
    "mean": ({"of"}, {"half_life", "last"}),
    "ratio": ({"of"}, {"half_life", "last", "recent"}),
    "difference": ({"of"}, {"half_life", "last", "recent"}),
    "rate": ({"class"}, {"half_life", "last"}),
    "since_last": (set(), set()),
    "score": ({"class"}, {"last"}),
}

# Those about one machine's files, and one start.
LOCAL_SETTINGS = frozenset(
    {"allow_loss", "format", "label_schema_file", "schema_file", "shared_features", "warm_start"}
)


class ModelSpec(NamedTuple):
    name: str
    kind: str
    settings: dict[str, Any]  # only those that the user chose, by name or through a preset


class ProcessorSettings(Section):
    model: Names = []  # the first is published; none means the default for a new stream
    retire: Names = []  # stored models to drop
    allow_loss: bool = False  # start even though stored streams don't fit the other settings
    preset: Literal["default", "paper"] = "default"
    models: dict[str, dict[str, Any]] = {}
    features: dict[str, FeatureType] = {}
    entities: Entities | None = None  # they are found by default
    aggregates: Annotated[dict[str, AggregateSettings], Field(max_length=MOST_AGGREGATES)] = {}
    fields: Fields | None = None
    label_fields: LabelFields = LabelFields()
    format: Literal["json", "avro", "protobuf", "debezium"] | None = None
    schema_file: FilePath | None = None
    label_schema_file: FilePath | None = None
    labels: Labels = Labels()
    decision: Decision | None = None
    reasons: Literal["uncommon", "always", "never"] = "uncommon"
    stream_per: Literal["key", "partition"] = "key"
    warm_start: dict[str, Path] = {}  # saved models, by the stream that starts from each
    shared_features: Names = []  # whose values mean the same in every stream, and name nobody
    limits: Limits = Limits()
    budgets: Budgets = Budgets()

    @property
    def feature_types(self) -> dict[str, FeatureType]:
        """Those that are given, and those that `entities` and `aggregates` call for."""
        return {**dict.fromkeys(self._entity_features(), "category"), **self.features}

    @property
    def paths(self) -> Fields | None:
        """Where records are not in Granulo's own form."""
        if self.format == "debezium":
            return self.fields or Fields()
        return self.fields if self.fields and self.fields.has_paths else None

    @property
    def stream_path(self) -> str | None:
        return self.fields.stream if self.fields else None

    @property
    def incumbent_class(self) -> str | None:
        return self.fields.incumbent_class if self.fields else None

    def json_without(self, names: Set[str]) -> bytes:
        """Those that were given, of the processor's own."""
        kept = ProcessorSettings.model_fields.keys() - names
        chosen = self.model_dump(mode="json", include=kept, exclude_unset=True, by_alias=True)
        return orjson.dumps(chosen, option=orjson.OPT_SORT_KEYS)

    def stream_json(self) -> bytes:
        """Those that decide what a stream makes of a decoded record."""
        return self.json_without(LOCAL_SETTINGS - {"format"})

    def spec(self, name: str) -> ModelSpec:
        chosen = dict(self.models.get(name, {}))
        kind = chosen.pop("kind", name)
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(f"there is no model {kind!r}; choose from {', '.join(KINDS)}")
        preset = KINDS[kind].settings.PAPER if self.preset == "paper" else {}
        return ModelSpec(name, kind, preset | chosen)

    def specs(self) -> list[ModelSpec]:
        """The models of a new stream."""
        return [self.spec(name) for name in self.model or [DEFAULT_MODEL]]

    def _entity_features(self) -> Iterator[str]:
        yield from self.entities or ()
        if (entity := self.label_fields.entity) and entity != self.stream_path:
            yield entity
        for own in self.aggregates.values():
            yield from (*own.by, *own.role)

    @model_validator(mode="after")
    def _check_types(self) -> Self:
        types = self.feature_types
        wrong = [name for name in self._entity_features() if types[name] != "category"]
        numbers = [own.of for own in self.aggregates.values() if own.of]
        for name in wrong + [name for name in numbers if types.get(name) == "category"]:
            raise ValueError(
                f"{name!r} can't be both a category and a number: an entity is a category, "
                "and an aggregate is of a number"
            )
        for name in self.aggregates.keys() & {*types, *numbers}:
            raise ValueError(f"aggregates.{name} has the name of a feature; choose another")
        return self

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        labels, fields = self.labels, self.label_fields
        if bool(labels.horizon) != bool(fields.entity):
            raise ValueError("give both label_fields.entity and labels.horizon, or neither")
        if fields.entity and fields.id:
            raise ValueError("give label_fields.entity or label_fields.id, not both")
        if self.decision and self.decision.blocks and not (labels.wait or labels.settle_silence):
            raise ValueError("decision.blocks needs labels.wait, to know that no label will come")
        return self

    @model_validator(mode="after")
    def _check_streams(self) -> Self:
        if self.stream_path and self.stream_per == "partition":
            raise ValueError("give fields.stream or stream_per, not both")
        if self.label_fields.stream and not self.stream_path:
            raise ValueError("label_fields.stream needs fields.stream")
        return self

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        for name in set(self.model or [DEFAULT_MODEL]) & set(self.retire):
            raise ValueError(
                f"the model {name!r} can't be both run and retired; "
                "name the models to run in its place with --model"
            )
        for name in [*self.model, *self.models]:
            if self.model.count(name) > 1 or name in BASELINES:
                raise ValueError(f"the model name {name!r} is already in use")
            spec = self.spec(name)
            try:
                KINDS[spec.kind].settings.model_validate(spec.settings)
            except ValidationError as error:
                raise ValueError(explain(error, within=("models", name))) from None
        if problem := self.model and self.why_no_decision(self.spec(self.model[0]).kind):
            raise ValueError(problem)
        return self

    def why_no_decision(self, published_kind: str) -> str | None:
        if (
            self.decision
            and self.decision.changes_predictions
            and not KINDS[published_kind].forecasts
        ):
            return f"decision needs probabilities, and {published_kind} has none; publish ensemble"
        return None


def explain(error: ValidationError, within: tuple[str, ...] = ()) -> str:
    """Each mistake as `setting: what is wrong`. Values are left out, as one may be a secret."""
    mistakes = []
    for mistake in error.errors():
        setting = ".".join(map(str, (*within, *mistake["loc"])))
        problem = mistake["msg"].removeprefix("Value error, ")
        if mistake["type"] == "extra_forbidden":
            problem = "there is no such setting"
        elif mistake["type"] == "path_type":
            problem = "it must be the path of a file"
        mistakes.append(f"{setting}: {problem}" if setting else problem)
    return "; ".join(mistakes)

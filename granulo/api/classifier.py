"""One stream's models, driven from Python."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import wraps
from operator import is_
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.api.labels import Labels, as_array, as_label, labels_of
from granulo.api.old_pickles import as_plain_reading
from granulo.api.refusals import UnknownFeaturesError, first_refused, given_features, none_known
from granulo.api.values import Features, as_event, as_settings
from granulo.cli.files import replacing
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.errors import PipelineError, RefusedError
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.outputs.predictions import Prediction
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.previewing.stepping import Stepper
from granulo.pipeline.quota import Quota
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.storage.snapshots import MAIN, load_stream, saved_model
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import compile_models
from granulo.producers.source import TableReading

NAME = "python"  # of the stream
NO_RECORD = Record(0, None, None)
BATCH_EVENTS = 1024
SETTLED_AFTER = 10  # events that brought no new feature
MUTABLE = frozenset({list, dict, np.ndarray})
FOR_RECORDS = "fields", "format", "label_fields", "labels", "schema_file", "warm_start"

# A dict, its names and values as they were then, and its event.
Checked = tuple[Features, tuple[Any, ...], tuple[Any, ...], Event | None]
# The settings, the saved stream, the labels as they were given, and how to read a table.
State = tuple[dict[str, Any], bytes | None, dict[str, Any], dict[str, Any]]
Method = TypeVar("Method", bound=Callable[..., Any])


def _locked(method: Method) -> Method:
    """Even predicting works in the model's own arrays, and kernels let other threads run."""

    @wraps(method)
    def call(self: "Classifier", *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, call)


class Classifier:
    """Learns from one event at a time, exactly as a worker does. Threads take turns at it.

    The keywords are the models' settings, such as `model="egnn"` or `decision={"class": 1,
    "threshold": 0.3}`.

    >>> model = Classifier()
    >>> for temp in range(60, 90):
    ...     model.learn_one({"temp": temp, "line": "B"}, temp > 75)
    >>> model.predict_one({"temp": 88, "line": "B"})
    True
    """

    def __init__(self, **settings: Any) -> None:
        self.__setstate__((settings, None, {}, {}))

    @_locked
    def learn_one(self, x: Features, y: Any) -> None:
        """With None for `y`, the event is taken in as one that will get no label."""
        label = y if type(y) in (str, int, bool) else as_label(y)
        features = len(self._stream.schema.votes)
        try:
            given = self._checked(x)
            name = self._labels.names.get(label) or self._decoder.name("label", label)
            event = Event(given.names, given.values, None, name, given.ts)
            self._stream.accept_event(NO_RECORD, event)
        except RefusedError as refusal:
            raise ValueError(str(refusal)) from None
        if name is not None and name not in self._labels.given:
            self._labels.add(name, y)
        if len(self._stream.schema.votes) > features:
            self._settles_at = self._stream.events + SETTLED_AFTER
        self._unfinished += 1
        if self._unfinished == BATCH_EVENTS:
            self._finish()

    @_locked
    def predict_one(self, x: Features) -> Any:
        """The class, or None while there is nothing to go by."""
        return self._label((self._step(x) or self._predict(x)).prediction)

    @_locked
    def predict_proba_one(self, x: Features) -> dict[Any, float]:
        """By class, for the ten likeliest."""
        self._require_probabilities()
        chances = (self._step(x) or self._predict(x, counts=False)).probabilities
        return {self._label(name): chance for name, chance in (chances or {}).items()}

    @_locked
    def explain_one(self, x: Features) -> dict[str, Any]:
        """All that a worker would publish of it, with its reasons and its outlier score."""
        made = self._predict(x)
        found: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(made))
        del found["stream"], found["id"]
        chances = made.probabilities and {self._label(n): p for n, p in made.probabilities.items()}
        return found | {"prediction": self._label(made.prediction), "probabilities": chances}

    @_locked
    def learn_many(self, rows: Any, labels: Any) -> None:
        """In order. If a row is refused, those before it have been learned."""
        features, given = list(self._rows(rows, learns=True)), labels_of(labels)
        if len(features) != len(given):
            raise ValueError(f"there are {len(features)} rows, but {len(given)} labels")
        for number, (x, y) in enumerate(zip(features, given, strict=True)):
            try:
                self.learn_one(x, y)
            except (ValueError, TypeError) as error:
                raise _in_row(number, error) from None

    @_locked
    def predict_many(self, rows: Any) -> NDArray[Any]:
        """Each as `predict_one` would."""
        return as_array([self._label(made.prediction) for made in self._predict_many(rows)])

    @_locked
    def predict_proba_many(self, rows: Any) -> NDArray[np.float64]:
        """A column for each of `classes`. Those beyond the ten likeliest share what is left."""
        self._require_probabilities()
        names = self._labels.sorted_names()
        found = [made.probabilities or {} for made in self._predict_many(rows, counts=False)]
        table = np.array([[chances.get(name, np.nan) for name in names] for chances in found])
        table = table.reshape(len(found), len(names))
        unranked, left = np.isnan(table), np.maximum(1 - np.nansum(table, axis=1), 0)
        return np.where(unranked, (left / np.maximum(unranked.sum(axis=1), 1))[:, None], table)

    @property
    @_locked
    def classes(self) -> list[Any]:
        """Those seen so far, sorted."""
        return list(map(self._label, self._labels.sorted_names()))

    @_locked
    def rules(self) -> list[str]:
        """The published model as IF-THEN rules, strongest first."""
        stream = self._finish()
        return list(map(as_sentence, rules_of(stream, stream.models.published)))

    @_locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """For `granulo.load`, `granulo serve`, or a worker's `warm_start`."""
        with replacing(os.fspath(path)) as file:
            file.write(saved_model(self._finish()))

    @classmethod
    def from_bytes(cls, saved: bytes, **settings: Any) -> Self:
        """From the contents of a saved file."""
        return cls.from_state((settings, saved, {}, {}))

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls.__new__(cls)
        model.__setstate__(state)
        return model

    @_locked
    def __getstate__(self) -> State:
        saved = saved_model(self._finish())
        return self._given, saved, dict(self._labels.given), self._reading._asdict()

    @_locked
    def __repr__(self) -> str:
        stream = self._stream
        counts = stream.events, len(stream.schema.votes), len(stream.classes)
        return "<Classifier {}: {:,} events, {:,} features, {:,} classes>".format(
            stream.models.published.name, *counts
        )

    def __setstate__(self, state: State) -> None:
        given, saved, labels, reading = state
        reading = reading if isinstance(reading, dict) else as_plain_reading(reading)
        self._reading = TableReading(**reading)
        for name in sorted(given.keys() & FOR_RECORDS):
            raise ValueError(f"Bad setting: {name} is for records, and a Classifier is given dicts")
        self._given, settings = given, as_settings(given)
        compile_models(settings)
        quota = Quota(settings.limits.partition_bytes)
        if saved is None:
            stream = Stream.blank(NAME, 0, settings, quota)
        else:
            with _as_value_errors():
                stream = load_stream(NAME, 0, migrate({MAIN: saved}), settings, quota)
                reconcile(stream, settings)
        stream.update_charge()
        self._stream, self._previewer = stream, Previewer(stream, settings)
        self._decoder = Decoder(settings.limits)
        self._labels, self._declared = Labels(stream, labels), settings.features
        self._unfinished: int = 0  # events
        self._settles_at = 0  # the event from which its features count as settled
        self._lock = threading.RLock()
        self._last: Checked = {}, (), (), None

    def _finish(self) -> Stream:
        if self._unfinished:
            self._stream.finish_batch()
            self._unfinished = 0
        return self._stream

    def _checked(self, x: Features) -> Event:
        """Raises RefusedError. An event is mostly learned just after it was predicted."""
        given, names, values, last = self._last
        if last and x is given and tuple(x) == names and all(map(is_, x.values(), values)):
            return last
        if last and type(x) is dict and tuple(x) == names == last.names:
            values = tuple(x.values())
            if self._decoder.are_plain_numbers(values):  # so there is nothing to convert or refuse
                self._last = x, names, values, (plain_event := Event(last.names, list(values)))
                return plain_event
        event = self._decoder.decode(as_event(x, self._reading))
        assert isinstance(event, Event)
        values = tuple(x.values())
        # A list can change in place.
        is_settled = MUTABLE.isdisjoint(map(type, values))
        self._last = x, tuple(x), values, event if is_settled else None
        return event

    def _asked(self, x: Features) -> Event:
        """While new features keep coming, as words do, an event may well have only new ones."""
        event, known = self._checked(x), self._stream.schema.votes.keys()
        is_foreign = known and known.isdisjoint(event.names)
        if is_foreign and self._stream.events >= self._settles_at and given_features(event):
            raise UnknownFeaturesError(f"the event has {none_known(known, event.names)}")
        return event

    def _step(self, x: Features) -> Stepper | None:
        try:
            return self._previewer.step(self._asked(x))
        except RefusedError as refusal:
            raise ValueError(str(refusal)) from None

    def _rows(self, table: Any, learns: bool = False) -> Iterator[Features]:
        from granulo.api.tables import packed_table, positional_rows  # pyarrow is slow to import

        packed = packed_table(table, self._reading, self._stream.schema.types, self._declared)
        if packed is None:
            yield from positional_rows(table)
            return
        if learns:
            self._reading = packed.reading
        for records in packed.records():
            for event in map(msgspec.msgpack.decode, filter(None, records.spans("value"))):
                x = {name: None if v == {} else v for name, v in event["features"].items()}
                if (ts := event.get("ts")) is not None:
                    x[packed.reading.time] = datetime.fromtimestamp(ts, UTC)
                yield x

    def _predict_many(self, rows: Any, counts: bool = True) -> Iterator[Prediction]:
        events: list[Event] = []
        for x in self._rows(rows):
            try:
                events.append(self._checked(x))
            except (RefusedError, ValueError, TypeError) as error:
                raise _in_row(len(events), error) from None
        self._require_known_feature(events)
        self._finish()
        for start in range(0, len(events), BATCH_EVENTS):
            batch = events[start : start + BATCH_EVENTS]
            with _as_value_errors():
                try:
                    yield from self._previewer.predict(batch, counts)
                except RefusedError as refusal:
                    raise _in_row(start + first_refused(self._previewer, batch), refusal) from None

    def _predict(self, x: Features, counts: bool = True) -> Prediction:
        self._finish()
        with _as_value_errors():
            return self._previewer.predict([self._asked(x)], counts)[0]

    def _label(self, name: str | None) -> Any:
        return None if name is None else self._labels.given.get(name, name)

    def _require_known_feature(self, events: list[Event]) -> None:
        """Or a table with other names would be answered by chance."""
        known = self._stream.schema.votes.keys()
        given = next((event.names for event in events if event.names), None)
        if known and given and all(known.isdisjoint(event.names) for event in events):
            raise UnknownFeaturesError(f"the rows have {none_known(known, given)}")

    def _require_probabilities(self) -> None:
        if not (model := self._stream.models.published).forecaster:
            raise NotImplementedError(f"{model.kind} gives no probabilities; use the default model")


def load(path: str | os.PathLike[str], **settings: Any) -> Classifier:
    """A model from `Classifier.save`, `granulo backtest --save` or `granulo export`."""
    try:
        return Classifier.from_bytes(Path(path).read_bytes(), **settings)
    except ValueError as error:
        raise ValueError(f"The saved model {path} can't be used: {error}") from None


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except (RefusedError, PipelineError, UnreadableStateError) as error:
        raise ValueError(str(error)) from None


def _in_row(number: int, error: Exception) -> Exception:
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"row {number}: {error}")

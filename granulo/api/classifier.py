"""One stream's models, driven from Python."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from granulo.api.asked import AskedEvents
from granulo.api.labels import Labels, labels_of
from granulo.api.old_pickles import as_plain_reading
from granulo.api.predictor import Predictor
from granulo.api.reader import InputReader
from granulo.api.starting import absent_features, settings_of, stream_of
from granulo.api.values import Features, as_id, as_time, as_value, plain
from granulo.api.warning import warn
from granulo.cli.files import replacing
from granulo.models.arrays import Floats
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.admission import knows
from granulo.pipeline.barrier import events_of_ticket, take
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.erasing import roles_of
from granulo.pipeline.errors import PipelineError, RefusedError, listed, quoted
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.storage.forgotten import Entity, erase_all
from granulo.pipeline.storage.model_files import saved_file
from granulo.pipeline.stream import Stream

# The settings, a saved file, the labels as they were given, and how to read a table.
State = tuple[dict[str, Any], bytes | dict[str, bytes] | None, dict[str, Any], dict[str, Any]]
Method = TypeVar("Method", bound=Callable[..., Any])


def _locked(method: Method) -> Method:
    """Let one thread at a time call it, and turn the stream's refusals into ValueErrors.

    Even predicting works in the model's own arrays, and kernels let other threads run.
    """

    @wraps(method)
    def call(self: "Classifier", *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            try:
                return method(self, *arguments, **keywords)
            except RefusedError as refusal:
                raise ValueError(str(refusal)) from None

    return cast(Method, call)


class Classifier:
    """A classifier learns one event at a time, exactly as a worker does. Threads take turns at it.

    The keywords are the models' settings, such as `model="egnn"` or `decision={"class": 1,
    "threshold": 0.3}`.

    >>> model = Classifier()
    >>> for temp in range(60, 90):
    ...     model.learn_one({"temp": temp, "line": "B"}, temp > 75)
    >>> model.predict_one({"temp": 88, "line": "B"})
    True
    """

    _has_checked_names = False
    _loss: str | None  # a warning that has yet to be given

    def __init__(self, **settings: Any) -> None:
        self.__setstate__((settings, None, {}, {}))

    @_locked
    def learn_one(self, x: Features, y: Any) -> None:
        """Learn an event. With None for `y`, it is taken in as one that will get no label.

        If labels keep coming late, for events that were predicted one at a time, each of those is
        learned as it was when it was predicted.
        """
        event, name = self._reader.one(x), self._labels.name(y)
        try:
            if not self._asked.take_label(event, name):
                take(self._stream, self._reader.labelled(event, name), 0, 1)
                self._reader.note_time(event.document)
                self._asked.note_learned(event)
        finally:
            self._settle()

    @_locked
    def process_one(self, x: Features, id: Any = None) -> dict[str, Any]:  # noqa: A002
        """Take in an event as a worker does, and return what `explain_one` would have.

        It counts in its entities' histories, and waits for `label_one` to name its `id`.

        >>> model = Classifier()
        >>> model.process_one({"amount": 81.5, "card": "c7"}, id="t9")["prediction"]
        >>> model.label_one("t9", "fraud")
        True
        """
        event = self._reader.one(x)
        values = self._reader.decode([pack(event.document | {"id": as_id(id)})])
        try:
            take(self._stream, values, 0, 1)
            batches = [one for one in self._stream.finish_batch() if type(one) is ScoredBatch]
        finally:
            self._settle()
        self._reader.note_time(event.document)
        self._asked.drop(event)
        rows, version_before = batches[-1].result.published[-1:], self._stream.version - 1
        return self._predictor.record(values, rows, version_before)

    @_locked
    def label_one(self, id: Any, y: Any) -> bool:  # noqa: A002
        """Give an event of `process_one` its label, or correct it. Return whether it was found."""
        if (event_id := as_id(id)) in (None, "") or (name := self._labels.name(y)) is None:
            raise ValueError("label_one needs both an id and a label")
        return bool(self._take_label({"id": event_id, "label": name}))

    @_locked
    def label_entity(self, entity: Any, y: Any, ts: Any) -> int:
        """Label an entity's events within `labels.horizon` before `ts`. Return how many it found.

        >>> from datetime import datetime
        >>> model = Classifier(label_fields={"entity": "machine"}, labels={"horizon": "24h"})
        >>> answer = model.process_one({"machine": "M7", "at": datetime(2026, 3, 1, 9)})
        >>> model.label_entity("M7", "fail", datetime(2026, 3, 1, 14, 5))
        1
        """
        if not self._stream.settings.labels.horizon:
            raise ValueError("label_entity needs label_fields.entity and labels.horizon")
        time = as_time(plain(ts), self._reader.reading.time_form)
        ticket = {"entity": as_id(entity, "entity"), "label": self._labels.name(y), "ts": time}
        if any(part in (None, "") for part in ticket.values()):
            raise ValueError("label_entity needs an entity, a label and a time that can be read")
        return self._take_label(ticket)

    @_locked
    def forget(self, feature: str, value: Any) -> int:
        """Erase one entity: its history, its events and its name. Return how many events it had.

        The value is a category, a number, a whole text or a tag. It warns if it finds no trace.

        >>> model = Classifier()
        >>> answer = model.process_one({"amount": 81.5, "card": "c7"}, id="t9")
        >>> model.forget("card", "c7"), model.label_one("t9", "fraud")
        (1, False)
        """
        stream = self._finish()
        entity = Entity.of(feature, as_value(feature, plain(value)), stream.text_length)
        roles = entity.in_roles(roles_of(feature, [stream]))
        questions = self._asked.erase(roles)
        if (known := stream.fields.rows) and feature not in known:  # a misspelling must not pass
            raise ValueError(f"the model has no feature {quoted(feature)}, only {listed(known)}")
        stream.version, stream.revision = stream.version + 1, stream.revision + 1
        found = erase_all(stream, roles)
        if feature in stream.fields.left_out:
            warn(f"{quoted(feature)} is left out as an id or a time, so its events can't be found")
        elif not (questions or found.total()):
            warn(f"found nothing of that value of {quoted(feature)}; check the spelling")
        return found["events"]

    @_locked
    def predict_one(self, x: Features) -> Any:
        """Return the event's class, or None while there is nothing to go by."""
        return self._predictor.label(self._predict(x)[1])

    @_locked
    def predict_proba_one(self, x: Features) -> dict[Any, float]:
        """Return the probabilities of the ten likeliest classes, by class."""
        self._require_probabilities()
        return self._predictor.probabilities(self._predict(x, counts=False)[1])

    @_locked
    def explain_one(self, x: Features) -> dict[str, Any]:
        """Return all that a worker would publish of it, with its reasons and its outlier score."""
        return self._predictor.record(*self._predict(x), self._stream.version)

    @_locked
    def learn_many(self, rows: Any, labels: Any) -> None:
        """Learn the rows in order. If one is refused, those before it have been learned.

        >>> model = Classifier()
        >>> model.learn_many([[60, 1], [90, 2]] * 20, ["ok", "fault"] * 20)
        >>> model.predict_many([[60, 1], [90, 2]]).tolist()
        ['ok', 'fault']
        """
        done = 0
        try:
            names = list(map(self._labels.name, labels_of(labels)))
            for values in self._reader.blocks(rows, names):
                take(self._stream, values, 0, len(values.records))
                self._stream.results.clear()
                done += len(values.records)
        except RefusedError as refusal:
            raise ValueError(f"row {done + refusal.position}: {refusal}") from None
        finally:
            self._settle()
        if done and not self._has_checked_names:
            self._has_checked_names = True
            for message in absent_features(self._stream):
                warn(message)

    @_locked
    def predict_many(self, rows: Any) -> NDArray[Any]:
        """Predict each row as `predict_one` would."""
        return self._predictor.labels(self._predictor.many(rows, counts=True))

    @_locked
    def predict_proba_many(self, rows: Any) -> NDArray[np.float64]:
        """Return a column for each of `classes`. Those beyond the ten likeliest share the rest."""
        self._require_probabilities()
        return self._predictor.probability_table(self._predictor.many(rows, counts=False))

    @property
    @_locked
    def classes(self) -> list[Any]:
        """These are the classes seen so far, sorted."""
        return [self._labels.given[name] for name in self._labels.sorted_names()]

    @_locked
    def rules(self) -> list[str]:
        """Return the published model as IF-THEN rules, strongest first."""
        stream = self._finish()
        return list(map(as_sentence, rules_of(stream, stream.models.published)))

    @_locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `granulo.load`, `granulo serve`, or a worker's `warm_start`."""
        try:
            with replacing(os.fspath(path)) as file:
                file.write(saved_file(self._finish()))
        except PipelineError as error:
            raise OSError(str(error)) from None

    @classmethod
    def from_bytes(cls, saved: bytes, **settings: Any) -> Self:
        """Make one from the contents of a saved file."""
        return cls.from_state((settings, saved, {}, {}))

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls.__new__(cls)
        model.__setstate__(state)
        return model

    @_locked
    def __getstate__(self) -> State:
        saved = saved_file(self._finish(), has_all_names=True)
        return self._given, saved, self._labels.state(), self._reader.reading._asdict()

    @_locked
    def __repr__(self) -> str:
        stream = self._stream
        counts = stream.events, len(stream.fields.features), len(stream.classes)
        return "<Classifier {}: {:,} events, {:,} features, {:,} classes>".format(
            stream.models.published.name, *counts
        )

    def __setstate__(self, state: State) -> None:
        given, saved, labels, reading = state
        reading = reading if isinstance(reading, dict) else as_plain_reading(reading)
        self._given, settings = given, settings_of(given)
        stream, self._loss = stream_of(saved, settings)
        self._stream, self._lock = stream, threading.RLock()
        if (default := settings.labels.default) is not None:
            labels = {default: dict(given["labels"])["default"]} | labels
        self._labels, self._reader = Labels(stream, labels), InputReader(stream, reading)
        self._asked = AskedEvents(stream, self._reader)
        self._predictor = Predictor(stream, self._reader, self._labels)

    def _finish(self) -> Stream:
        self._stream.finish_batch()
        return self._stream

    def _take_label(self, label: dict[str, Any]) -> int:
        """Returns how many events it has found."""
        stream, values = self._stream, self._reader.decode([pack(label)])
        try:
            found: int = knows(stream.state, values.table.items["key"].item(0))
            if "entity" in label and not values.refusals:
                found = len(events_of_ticket(stream, values, 0)[1])
            take(stream, values, 0, 1)
        finally:
            self._settle()
        return found

    def _settle(self) -> None:
        """Call this when the stream has been given records, even if it refused one.

        The models run later: when the batch is full, or when an answer is needed.
        """
        self._stream.revision += 1
        self._stream.results.clear()
        self._labels.settle()
        if loss := self._loss:  # which is nothing to a model that only predicts
            self._loss = None
            warn(loss)

    def _predict(self, x: Features, counts: bool = True) -> tuple[Values, Floats]:
        rows = self._predictor.one(event := self._reader.one(x), counts)
        self._asked.add(event)
        return event.values, rows

    def _require_probabilities(self) -> None:
        if not (model := self._stream.models.published).forecaster:
            raise NotImplementedError(f"{model.kind} gives no probabilities; use the default model")


def load(path: str | os.PathLike[str], **settings: Any) -> Classifier:
    """Open a model from `Classifier.save`, `granulo backtest --save` or `granulo export`.

    >>> Classifier().save("presses.granulo")
    >>> load("presses.granulo", reasons="never")
    <Classifier ensemble: 0 events, 0 features, 0 classes>
    """
    try:
        return Classifier.from_bytes(Path(path).read_bytes(), **settings)
    except ValueError as error:
        raise ValueError(f"The saved model {path} can't be used: {error}") from None

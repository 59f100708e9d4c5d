"""One stream's models, driven from Python."""

import os
import threading
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.api.labels import Labels, as_array, labels_of
from granulo.api.old_pickles import as_plain_reading
from granulo.api.values import Features, as_event, as_settings, plain
from granulo.cli.files import replacing
from granulo.models.arrays import NONE, Floats
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.barrier import take
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.errors import PipelineError, RefusedError
from granulo.pipeline.formats.documents import Documents
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.meanings import DATE_ORDERS
from granulo.pipeline.outputs.predictions import as_json
from granulo.pipeline.previewing.previewer import Previewer, none_known
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.published import LABEL, blank_published, ranks_in
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.storage.snapshots import MAIN, load_stream, saved_model
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import announce_compiling
from granulo.producers.source import TableReading

NAME = "python"  # of the stream
BLOCK_BYTES = 2**18  # of dicts, which then stay in the CPU's cache
FOR_RECORDS = "fields", "format", "label_fields", "labels", "schema_file", "warm_start"

# The settings, the saved stream, the labels as they were given, and how to read a table.
State = tuple[dict[str, Any], bytes | None, dict[str, Any], dict[str, Any]]
Method = TypeVar("Method", bound=Callable[..., Any])


class UnknownFeaturesError(ValueError):
    """The answer would be only the classes' shares, and would look like a confident one."""


def _locked(method: Method) -> Method:
    """Even predicting works in the model's own arrays, and kernels let other threads run."""

    @wraps(method)
    def call(self: "Classifier", *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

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

    def __init__(self, **settings: Any) -> None:
        self.__setstate__((settings, None, {}, {}))

    @_locked
    def learn_one(self, x: Features, y: Any) -> None:
        """Learn an event. With None for `y`, it is taken in as one that will get no label."""
        event = as_event(x, self._reading)
        event["label"] = self._labels.name(y)
        try:
            self._learn(self._decoder.of_packed([pack(event)]))
        except RefusedError as refusal:
            raise ValueError(str(refusal)) from None
        finally:
            self._labels.settle()
        if "time_name" in event:
            self._note_time(event["time_name"])

    @_locked
    def predict_one(self, x: Features) -> Any:
        """Return the event's class, or None while there is nothing to go by."""
        return self._label(self._predict(x)[1].view(np.int64).item(LABEL))

    @_locked
    def predict_proba_one(self, x: Features) -> dict[Any, float]:
        """Return the probabilities of the ten likeliest classes, by class."""
        self._require_probabilities()
        return self._chances(self._predict(x, counts=False)[1])

    @_locked
    def explain_one(self, x: Features) -> dict[str, Any]:
        """Return all that a worker would publish of it, with its reasons and its outlier score."""
        values, rows = self._predict(x)
        line = as_json(values, [(self._stream.names, rows)])
        found: dict[str, Any] = msgspec.json.decode(line.data.data)
        del found["stream"], found["id"]
        found["prediction"] = self._label(rows.view(np.int64).item(LABEL))
        return found | {"probabilities": self._chances(rows) or None}

    @_locked
    def learn_many(self, rows: Any, labels: Any) -> None:
        """Learn the rows in order. If one is refused, those before it have been learned."""
        done = 0
        try:
            for values in self._blocks(rows, list(map(self._labels.name, labels_of(labels)))):
                self._learn(values)
                done += len(values.records)
        except RefusedError as refusal:
            raise ValueError(f"row {done + refusal.position}: {refusal}") from None
        finally:
            self._labels.settle()

    @_locked
    def predict_many(self, rows: Any) -> NDArray[Any]:
        """Predict each row as `predict_one` would."""
        found = self._predict_many(rows).view(np.int64)[:, LABEL]
        labels = sorted(set(found.tolist()))
        return as_array(list(map(self._label, labels)))[np.searchsorted(labels, found)]

    @_locked
    def predict_proba_many(self, rows: Any) -> NDArray[np.float64]:
        """Return a column for each of `classes`. Those beyond the ten likeliest share the rest."""
        self._require_probabilities()
        labels, chances = ranks_in(self._predict_many(rows, counts=False))
        classes, is_ranked = self._stream.classes, labels != NONE
        left = np.maximum(1 - chances.sum(axis=1, where=is_ranked), 0)
        share = left / np.maximum(len(classes) - is_ranked.sum(axis=1), 1)
        table: Floats = share[:, None].repeat(len(classes) + 1, axis=1)  # the last is for NONE
        table[np.arange(len(table))[:, None], labels] = chances
        return table[:, [classes[name] for name in self._labels.sorted_names()]]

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
        with replacing(os.fspath(path)) as file:
            file.write(saved_model(self._finish()))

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
        saved = saved_model(self._finish())
        return self._given, saved, dict(self._labels.given), self._reading._asdict()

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
        for name in sorted(given.keys() & FOR_RECORDS):
            raise ValueError(f"Bad setting: {name} is for records, and a Classifier is given dicts")
        self._given, settings = given, as_settings(given)
        announce_compiling()
        quota = Quota(settings.limits.partition_bytes)
        if saved is None:
            stream = Stream.blank(NAME, 0, settings, quota)
        else:
            try:
                stream = load_stream(NAME, 0, migrate({MAIN: saved}), settings, quota)
                reconcile(stream, settings)
            except (RefusedError, PipelineError, UnreadableStateError) as error:
                raise ValueError(str(error)) from None
        stream.update_charge()
        self._stream, self._previewer, self._decoder = stream, Previewer(stream), Decoder(settings)
        self._labels, self._lock = Labels(stream, labels), threading.RLock()
        if (time := stream.schema.time_name) is not None and not reading:
            form = stream.time_form if stream.time_form in DATE_ORDERS else "unknown"
            reading = {"time": time, "time_form": form, "skipped": (time,)}
        self._keep_reading(TableReading(**reading))

    def _keep_reading(self, reading: TableReading) -> None:
        """A saved file has only the time's name and form."""
        self._reading, stream = reading, self._stream
        stream.schema.time_name = reading.time
        if stream.time_form == "unknown" and reading.time_form in DATE_ORDERS:
            stream.time_form = reading.time_form

    def _note_time(self, name: str) -> None:
        if (reading := self._reading).time is None:
            self._keep_reading(reading._replace(time=name, skipped=(*reading.skipped, name)))

    def _finish(self) -> Stream:
        self._stream.finish_batch()
        return self._stream

    def _learn(self, values: Values) -> None:
        """The models run when the batch is full, or when an answer is needed."""
        self._stream.revision += 1
        try:
            take(self._stream, values, 0, len(values.table.items))
        finally:
            self._stream.results.clear()

    def _predict(self, x: Features, counts: bool = True) -> tuple[Values, Floats]:
        """While new features keep coming, as words do, an event may well have only new ones."""
        event, stream = as_event(x, self._reading), self._stream
        values, known = self._decoder.of_packed([pack(event)]), stream.fields.features
        given = event["features"]
        is_foreign = known and known.keys().isdisjoint(given) and stream.events >= stream.settles_at
        if is_foreign and any(plain(value) is not None for value in given.values()):
            raise UnknownFeaturesError(f"the event has {none_known(known, given)}")
        try:
            return values, self._previewer.predict([values], counts)
        except RefusedError as refusal:
            raise ValueError(str(refusal)) from None

    def _predict_many(self, rows: Any, counts: bool = True) -> Floats:
        found, names = [], dict[str, Any]()
        for values in self._blocks(rows, None, names):
            try:
                found.append(self._previewer.predict([values], counts))
            except RefusedError as refusal:
                row = sum(map(len, found)) + refusal.position
                raise ValueError(f"row {row}: {refusal}") from None
        known = self._stream.fields.features
        if known and names and known.keys().isdisjoint(names):  # it would be answered by chance
            raise UnknownFeaturesError(f"the rows have {none_known(known, names)}")
        return np.concatenate(found) if found else blank_published(0, 1)

    def _blocks(
        self, table: Any, labels: list[Any] | None, names: dict[str, Any] | None = None
    ) -> Iterator[Values]:
        """Give a table's rows, and add its features to the keys of `names`."""
        from granulo.api.tables import packed_table, positional_rows  # pyarrow is slow to import

        stream, decoder = self._stream, self._decoder
        packed = packed_table(table, self._reading, stream.schema.types, stream.settings.features)
        rows = [] if packed else positional_rows(table)
        length = packed.length if packed else len(rows)
        if labels is not None and length != len(labels):
            raise ValueError(f"there are {length} rows, but {len(labels)} labels")
        if packed is None:
            yield from map(decoder.of_packed, self._packed_dicts(rows, labels, names))
            return
        if names is None:
            self._keep_reading(packed.reading)
        elif length:
            names |= dict.fromkeys(packed.names)
        for records in packed.records(labels):
            yield decoder.decode(records, Documents.of_packed(records))

    def _packed_dicts(
        self, rows: list[Features], labels: list[Any] | None, names: dict[str, Any] | None
    ) -> Iterator[list[bytes]]:
        """The rows before a bad one are given first."""
        block, size = list[bytes](), 0
        for number, x in enumerate(rows):
            try:
                event = as_event(x, self._reading)
                if labels:
                    event["label"] = labels[number]
                block.append(packed := pack(event))
            except (ValueError, TypeError) as error:
                yield from [block] if block else []
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"row {number}: {error}") from None
            if names is not None:
                names |= event["features"]
            elif "time_name" in event:
                self._note_time(event["time_name"])
            if (size := size + len(packed)) > BLOCK_BYTES or number + 1 == len(rows):
                yield block
                block, size = [], 0

    def _label(self, number: int) -> Any:
        return None if number == NONE else self._labels.given[self._stream.names.classes[number]]

    def _chances(self, rows: Floats) -> dict[Any, float]:
        labels, chances = ranks_in(rows[0])
        ranks = zip(labels.tolist(), chances.tolist(), strict=True)
        return {self._label(label): chance for label, chance in ranks if label != NONE}

    def _require_probabilities(self) -> None:
        if not (model := self._stream.models.published).forecaster:
            raise NotImplementedError(f"{model.kind} gives no probabilities; use the default model")


def load(path: str | os.PathLike[str], **settings: Any) -> Classifier:
    """Open a model from `Classifier.save`, `granulo backtest --save` or `granulo export`."""
    try:
        return Classifier.from_bytes(Path(path).read_bytes(), **settings)
    except ValueError as error:
        raise ValueError(f"The saved model {path} can't be used: {error}") from None

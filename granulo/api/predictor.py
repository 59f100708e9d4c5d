"""A stream's predictions, with the labels as Python gave them."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.api.labels import Labels, as_array
from granulo.api.reader import Event, InputReader
from granulo.api.values import plain
from granulo.models.arrays import NONE, Floats
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.decoding.words import NAMES
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.outputs.predictions import Predicted, as_json
from granulo.pipeline.previewing.previewer import Previewer, none_known
from granulo.pipeline.scoring.published import LABEL, blank_published, ranks_in
from granulo.pipeline.stream import Stream


class UnknownFeaturesError(ValueError):
    """The answer would be only the classes' shares, and would look like a confident one."""


class Predictor:
    """It predicts without learning. `one` and `many` give arrays, which the others translate.

    An event that `counts` is one of the requests that `decision.share` is a share of.
    """

    def __init__(self, stream: Stream, reader: InputReader, labels: Labels) -> None:
        self._stream, self._reader, self._labels = stream, reader, labels
        self._previewer = Previewer(stream)

    def one(self, event: Event, counts: bool) -> Floats:
        stream = self._stream
        known, given = stream.fields.features, event.document["features"]
        # While new features keep coming, as words do, an event may well have only new ones.
        is_foreign = _knows_none(known, given) and stream.events >= stream.settles_at
        if is_foreign and any(plain(value) is not None for value in given.values()):
            raise UnknownFeaturesError(f"the event has {none_known(known, given)}")
        return self._previewer.predict([event.values], counts)

    def many(self, table: Any, counts: bool) -> Floats:
        found, names = [], dict[str, Any]()
        for values in self._reader.blocks(table, None, names):
            try:
                found.append(self._previewer.predict([values], counts))
            except RefusedError as refusal:
                row = sum(map(len, found)) + refusal.position
                raise ValueError(f"row {row}: {refusal}") from None
        known = self._stream.fields.features
        if names and _knows_none(known, names):
            raise UnknownFeaturesError(f"the rows have {none_known(known, names)}")
        return np.concatenate(found) if found else blank_published(0, 1)

    def label(self, rows: Floats) -> Any:
        return self._as_given(rows.view(np.int64).item(LABEL))

    def labels(self, rows: Floats) -> NDArray[Any]:
        found = rows.view(np.int64)[:, LABEL]
        numbers = sorted(set(found.tolist()))
        return as_array(list(map(self._as_given, numbers)))[np.searchsorted(numbers, found)]

    def probabilities(self, rows: Floats) -> dict[Any, float]:
        given, names = self._labels.given, self._stream.names.classes
        labels, chances = ranks_in(rows[0])
        ranks = zip(labels.tolist(), chances.tolist(), strict=True)
        return {given[names[label]]: chance for label, chance in ranks if label != NONE}

    def probability_table(self, rows: Floats) -> Floats:
        labels, chances = ranks_in(rows)
        classes, is_ranked = self._stream.classes, labels != NONE
        left = np.maximum(1 - chances.sum(axis=1, where=is_ranked), 0)
        share = left / np.maximum(len(classes) - is_ranked.sum(axis=1), 1)
        table: Floats = share[:, None].repeat(len(classes) + 1, axis=1)  # the last is for NONE
        table[np.arange(len(table))[:, None], labels] = chances
        return table[:, [classes[name] for name in self._labels.sorted_names()]]

    def record(self, values: Values, rows: Floats, version: int) -> dict[str, Any]:
        """Return what a worker would publish."""
        line = as_json(values, [Predicted(self._stream.names, rows, version)])
        found: dict[str, Any] = msgspec.json.decode(line.data.data)
        del found["stream"], found["id"]
        found["prediction"] = self.label(rows)
        return found | {"probabilities": self.probabilities(rows) or None}

    def _as_given(self, number: int) -> Any:
        return None if number == NONE else self._labels.given[self._stream.names.classes[number]]


def _knows_none(known: Mapping[str, int], given: Iterable[str]) -> bool:
    """A model that reads names as words may know any."""
    return bool(known) and NAMES not in known and known.keys().isdisjoint(given)

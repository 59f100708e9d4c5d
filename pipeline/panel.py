"""A stream's models and baselines, which all answer the same events and are all scored."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Batch, Columns, Ints
from models.baselines import Baselines
from models.catalogue import create_model
from models.model import Model, Predictions
from models.state import Arrays, flatten, nest, nested, unflatten
from pipeline.scores import Score, Scores, judge
from pipeline.settings import BASELINES, ModelSpec
from pipeline.waiting import Waiting


@dataclass
class Member:
    name: str
    kind: str
    model: Model
    outliers: int = 0


class Joins(NamedTuple):
    """The rows of a batch that involve a late label."""

    waiting: dict[int, Waiting]  # events whose label is still to come
    labelled: dict[int, Waiting]  # earlier events, repeated now that it has


class Panel:
    def __init__(self, specs: list[ModelSpec]) -> None:
        """The first model is the one that is published."""
        self.members = [Member(s.name, s.kind, create_model(s.kind, s.settings)) for s in specs]
        self._baselines = Baselines()
        self._scores = Scores.empty(len(specs) + len(BASELINES))

    @property
    def class_counts(self) -> Ints:
        return self._baselines.counts

    def scores(self) -> dict[str, Score]:
        names = [*(member.name for member in self.members), *BASELINES]
        return {name: self._scores.of(row) for row, name in enumerate(names)}

    def most_bytes(self, columns: int, classes: int) -> int:
        return sum(member.model.most_bytes(columns, classes) for member in self.members)

    def open_columns(self, columns: Columns) -> None:
        for member in self.members:
            member.model.open_columns(columns)

    def process(self, batch: Batch, joins: Joins) -> Predictions:
        """Predict, score and learn. Returns the published model's predictions."""
        answers = [member.model.process(batch) for member in self.members]
        baselines = self._baselines.process(batch.labels, batch.classes)
        guesses = np.array([*(answer.label for answer in answers), *baselines])

        # A late label is scored against what was predicted when its event came.
        for row, waiting in joins.waiting.items():
            waiting.guesses = guesses[:, row].tolist()
        for row, waiting in joins.labelled.items():
            guesses[:, row] = waiting.guesses
        self._scores = self._scores.with_classes(batch.classes)
        judge(self._scores, guesses, batch.labels)

        for member, answer in zip(self.members, answers, strict=True):
            if joins.labelled:
                answer.outlier_score[list(joins.labelled)] = 0  # they were judged when they came
            member.outliers += int(np.count_nonzero(answer.outlier))
        return answers[0]

    def document(self) -> list[dict[str, Any]]:
        return [
            {"name": m.name, "kind": m.kind, "outliers": m.outliers}
            | {"settings": m.model.settings.model_dump()}
            for m in self.members
        ]

    def state(self) -> Arrays:
        arrays = flatten("scores", self._scores) | nest("baselines", self._baselines.state())
        for position, member in enumerate(self.members):
            arrays |= nest(f"model{position}", member.model.state())
        return arrays

    @classmethod
    def restored(cls, document: list[dict[str, Any]], arrays: Arrays) -> "Panel":
        panel = cls([ModelSpec(m["name"], m["kind"], m["settings"]) for m in document])
        panel._scores = unflatten("scores", panel._scores, arrays)
        panel._baselines.restore(nested("baselines", arrays))
        for position, member in enumerate(panel.members):
            member.outliers = document[position]["outliers"]
            member.model.restore(nested(f"model{position}", arrays))
        return panel

"""How a stream's published model has done of late, in terms that compare across streams."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from granulo.pipeline.settings import BASELINES
from granulo.pipeline.stream import Stream

LEAST_RANKED = 30  # labels

Item = TypeVar("Item")


class Standing(msgspec.Struct):
    """Accuracies are over the last 1,000 labels, and the AUC over about 10,000."""

    scored: int  # labels in all, with those of unanswered events
    accuracy: float | None
    baseline_accuracy: float | None  # of the better one
    balanced_accuracy: float | None
    auc: float | None
    has_two_classes: bool

    @property
    def merit(self) -> float | None:
        """One half for guessing, however rare a class is. Accuracy would flatter an idle model."""
        if self.scored < LEAST_RANKED or not self.has_two_classes:
            return None
        return self.balanced_accuracy if self.auc is None else self.auc

    def scores(self) -> dict[str, float | None]:
        names = "accuracy", "baseline_accuracy", "balanced_accuracy", "auc"
        return {name: getattr(self, name) for name in names}


def standing_of(stream: Stream) -> Standing:
    models, classes = stream.models, list(stream.classes)
    rows = 0, *map(models.predictors.index, BASELINES)
    own, *baselines = (models.scores.recent_confusion(row, classes) for row in rows)
    baseline = max((one.accuracy() or 0 for one in baselines), default=0) if own else None
    auc = models.published.record.recent.scores(stream.decision_class)["auc"]
    scored, has_two_classes = (
        int(models.scores.totals[0, 0]),
        auc is not None or len(own.actual()) > 1,
    )
    return Standing(scored, own.accuracy(), baseline, own.balanced_accuracy(), auc, has_two_classes)


def worst_first(standings: Iterable[tuple[Standing, Item]]) -> list[tuple[Standing, Item]]:
    """Those that can't be judged yet come last. Ties keep their order."""
    return sorted(standings, key=lambda pair: (pair[0].merit is None, pair[0].merit or 0))

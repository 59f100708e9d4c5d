"""What is measured of a stream, by metric. docs/monitoring.md lists them."""

from collections import Counter
from typing import NamedTuple

from granulo.pipeline.scoring.scores import cohens_kappa
from granulo.pipeline.settings import BASELINES
from granulo.pipeline.stream import Stream

RECALLED_CLASSES = 20  # of each stream: the commonest of late
OUTCOMES = ("joined", "expired", "duplicate", "orphan")

Series = tuple[str, ...]  # a metric, then the values of its labels
Readings = dict[Series, float]


class Family(NamedTuple):
    labels: list[str]  # after `stream`
    help: str


COUNTERS = {
    "events": Family([], "Events with features that were accepted."),
    "labels": Family([], "Labels that were learned, whether they came at once or late."),
    "new_classes": Family([], "Classes seen for the first time."),
    "scored": Family(["model"], "Predictions whose label has come. Baselines are models here."),
    "correct": Family(["model"], "Scored predictions that were right."),
    "outliers": Family(["model"], "Events flagged as outliers."),
    "drifts": Family(["model", "signal"], "Drift alarms, from the errors or from the input."),
    "granules_made": Family(["model"], "Granules created."),
    "granules_pruned": Family(["model"], "Granules removed, for any reason."),
    "granules_evicted": Family(["model"], "Granules removed to keep within the budget."),
    "late_labels": Family(["outcome"], "Waits for a label or for an event, by how they ended."),
    "label_delay_seconds": Family([], "From events to their late labels, summed."),
    "categories_crowded_out": Family([], "Categories that lost their column or found none."),
}
GAUGES = {
    "granules": Family(["model"], "Granules held."),
    "waiting_events": Family([], "Events that wait for their label."),
    "published": Family(["model"], "1 for the model whose predictions are published."),
    "accuracy_ratio": Family(["model"], "Accuracy over the last 1,000 scored predictions."),
    "kappa": Family(["model"], "Cohen's kappa over the last 1,000 scored predictions."),
    "recall_ratio": Family(["model", "class"], "Recall over the last 1,000 scored predictions."),
}


def amounts(stream: Stream) -> Readings:
    """The counters and gauges that can be summed over streams. These must be quick to read."""
    models, waiting = stream.models, stream.waiting
    totals = models.totals()
    readings: Readings = {
        ("events",): stream.events,
        ("labels",): totals[-1][0],  # a baseline is scored on every label
        ("new_classes",): len(stream.classes),
        ("drifts", models.members[0].name, "input"): models.input_drifts,
        ("label_delay_seconds",): waiting.delay_ms / 1000,
        ("categories_crowded_out",): stream.space.crowded_out,
        ("waiting_events",): len(waiting),
    }
    for outcome in OUTCOMES:
        readings["late_labels", outcome] = waiting.outcomes.get(outcome, 0)
    for name, (scored, correct) in zip(models.predictors, totals, strict=True):
        readings["scored", name], readings["correct", name] = scored, correct
    for member in models.members:
        name, counts = member.name, member.model.counts()
        held, made = int(counts.held), int(counts.made)
        readings["outliers", name] = member.outliers
        readings["drifts", name, "error"] = member.drifts
        readings["granules", name] = held
        readings["granules_made", name] = made
        readings["granules_pruned", name] = made - held
        readings["granules_evicted", name] = int(counts.evicted)
    return readings


def ratios(stream: Stream) -> Readings:
    """The gauges that make sense only for one stream."""
    readings: dict[Series, float | None] = {("published", stream.models.members[0].name): 1}
    classes = list(stream.classes)
    for name, score in stream.models.scores().items():
        readings["accuracy_ratio", name] = score.recent_accuracy
        if name not in BASELINES:
            actual, predicted, hits = score.recent_by_class()
            readings["kappa", name] = cohens_kappa(sum(hits), actual, predicted)
            for label, count in Counter(dict(enumerate(actual))).most_common(RECALLED_CLASSES):
                readings["recall_ratio", name, classes[label]] = (
                    hits[label] / count if count else None
                )
    return {series: value for series, value in readings.items() if value is not None}

"""What is measured of a stream, by metric. docs/reference/monitoring.md lists them."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.state import padded
from granulo.pipeline.scoring.scores import EVENTS, RECENT_EVENTS, fitting_measure
from granulo.pipeline.settings import BASELINES
from granulo.pipeline.stream import Stream

RECALLED_CLASSES = 20  # of each stream: the commonest of late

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
    "unanswered": Family(["model"], "Events that got no prediction. They are never scored."),
    "correct": Family(["model"], "Scored predictions that were right."),
    "retracted": Family(["model"], "Right predictions that a corrected label made wrong."),
    "outliers": Family(["model"], "Events flagged as outliers."),
    "drifts": Family(["model", "signal"], "Drift alarms, from the errors or from the input."),
    "granules_made": Family(["model"], "Granules created."),
    "granules_pruned": Family(["model"], "Granules removed, for any reason."),
    "granules_evicted": Family(["model"], "Granules removed to keep within the budget."),
    "late_labels": Family(["outcome"], "Waits for a label or for an event, by how they ended."),
    "thinned_events": Family([], "Events left out of the sample that waits, for lack of room."),
    "data_quality_alerts": Family(["problem"], "Alerts about what a stream is sent."),
    "label_delay_seconds": Family([], "From events to their late labels, summed."),
    "categories_crowded_out": Family([], "Categories that lost their slot or found none."),
    "unreadable_values": Family(["feature"], "Values that were taken as missing."),
    "cut_values": Family(["feature"], "Values that were read only up to limits.text_length."),
}
GAUGES = {
    "granules": Family(["model"], "Granules held."),
    "waiting_events": Family([], "Events that wait for their label."),
    "waiting_bytes": Family([], "Their size, as budgets.waiting_bytes counts it."),
    "broken_features": Family([], "Features that are missing, stuck or taken over now."),
    "paused": Family([], "1 while its learning is paused."),
    "sampled_ratio": Family([], "The share of new events that get to wait. 1 while all fit."),
    "published": Family(["model"], "1 for the model whose predictions are published."),
    "accuracy_ratio": Family(["model"], "Accuracy over the last 1,000 labels."),
    "estimated_accuracy": Family(["model"], "Mean confidence over about the last 1,000 events."),
    "kappa": Family(["model"], "Cohen's kappa over the last 1,000 labels."),
    "balanced_accuracy": Family(["model"], "Mean recall over the last 1,000 labels."),
    "auc": Family(["model"], "Area under the ROC curve, over the recent labels."),
    "auc_error": Family(["model"], "The standard error of that AUC, were the model guessing."),
    "average_precision": Family(["model"], "Average precision, over the recent labels."),
    "log_loss": Family(["model"], "Mean log loss, over the recent labels."),
    "recall_ratio": Family(["model", "class"], "Recall over the last 1,000 labels."),
    "prevalence_ratio": Family(["class"], "The share of labels with the rare or chosen class."),
    "decision_precision_ratio": Family(["model", "class"], "Precision for that class."),
    "decision_recall_ratio": Family(["model", "class"], "Recall of that class."),
}


def counters(stream: Stream) -> Readings:
    """What has happened to the stream since it was made or loaded. These must be quick to read."""
    readings = totals(stream)
    if inherited := stream.inherited:
        return {series: value - inherited.get(series, 0) for series, value in readings.items()}
    return readings


def totals(stream: Stream) -> Readings:
    models, join, scores = stream.models, stream.join, stream.models.scores
    readings: Readings = {
        ("events",): stream.events,
        ("labels",): scores.totals.item(-1, 0),  # a baseline is given every label
        ("new_classes",): len(stream.classes),
        ("drifts", models.published.name, "input"): models.input_drifts,
        ("label_delay_seconds",): int(join.progress.delay_ms) / 1000,
        ("thinned_events",): int(join.sampler.thinned),
        ("categories_crowded_out",): int(stream.notes.crowded_out),
    }
    readings |= {("late_labels", outcome): count for outcome, count in stream.outcomes.items()}
    readings |= {("data_quality_alerts", name): n for name, n in stream.problems.items()}
    readings |= {("unreadable_values", name): n for name, n in stream.questions.unreadable.items()}
    readings |= {("cut_values", name): n for name, n in stream.questions.cut.items()}
    for row, name in enumerate(models.predictors):
        scored, correct, _ = scores.tally(row)
        retracted = readings["retracted", name] = models.retracted[name]
        readings["scored", name] = scored
        readings["unanswered", name] = models.unanswered[name]
        readings["correct", name] = correct + retracted  # a counter may never fall
    readings |= {("drifts", name, "error"): r.drifts for name, r in models.records.items()}
    for model in models:
        name, counts = model.name, model.learner.counts()
        readings["outliers", name] = models.outliers
        readings["granules_made", name] = made = int(counts.made)
        readings["granules_pruned", name] = made - int(counts.held)
        readings["granules_evicted", name] = int(counts.evicted)
    return readings


def sizes(stream: Stream) -> Readings:
    """The gauges that can be summed over streams."""
    readings: Readings = {("granules", m.name): int(m.learner.counts().held) for m in stream.models}
    broken = map(stream.schema.columns.__getitem__, stream.models.alarms.monitor.broken())
    readings["paused",] = stream.is_paused
    readings["broken_features",] = len({column.feature for column in broken})
    return readings | {
        ("waiting_events",): stream.waiting,
        ("waiting_bytes",): stream.waiting_bytes,
    }


def ratios(stream: Stream) -> Readings:
    """The gauges that make sense only for one stream."""
    readings: dict[Series, float | None] = {
        ("published", stream.models.published.name): 1,
        ("sampled_ratio",): float(stream.join.sampler.rate),
    }
    for row, name in enumerate(stream.models.predictors):
        recent = stream.models.scores.recent_confusion(row, list(stream.classes))
        readings["accuracy_ratio", name] = recent.accuracy()
        readings["balanced_accuracy", name] = recent.balanced_accuracy()
        if name not in BASELINES:
            readings["kappa", name] = recent.kappa()
            for label, recall in islice(recent.recalls().items(), RECALLED_CLASSES):
                readings["recall_ratio", name, label] = recall
    for row, (name, record) in enumerate(stream.models.records.items()):
        scores = record.recent.scores(stream.decision_class)
        readings |= {(metric, name): value for metric, value in scores.items()}
        readings["auc_error", name] = record.recent.auc_error(stream.decision_class)
        readings["estimated_accuracy", name] = stream.models.estimates.accuracy(row)
    readings |= _of_positive_class(stream)
    return {series: value for series, value in readings.items() if value is not None}


def _of_positive_class(stream: Stream) -> dict[Series, float | None]:
    """Only a stream that accuracy does not fit has these, which is how the dashboards can tell."""
    models, label = stream.models, stream.decision_class
    events = models.scores.by_class[-1, EVENTS]
    if events.sum() < RECENT_EVENTS:  # these include the labels from before a warm start
        events = models.baselines.labels
    if fitting_measure(events.tolist()) == "accuracy" and stream.request.label == NONE:
        return {}  # a threshold or a share gives up accuracy, so it is not judged by that
    if label == NONE:
        label = int(np.argsort(-events, kind="stable")[1])  # the rarest may be a mistyped label
    name = list(stream.classes)[label]
    share = padded(events, label + 1)[label] / max(events.sum(), 1)
    readings: dict[Series, float | None] = {("prevalence_ratio", name): float(share)}
    for row, model in enumerate(models.records):
        precision, recall = models.scores.precision_and_recall(row, label)
        readings["decision_precision_ratio", model, name] = precision
        readings["decision_recall_ratio", model, name] = recall
    return readings

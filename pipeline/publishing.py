"""From a batch's results to prediction and alert records."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from models.model import Predictions
from pipeline.pending import Pending
from pipeline.records import Outputs

DECIMALS = 4


class Byline(NamedTuple):
    """Who made the predictions."""

    stream: str
    partition: int
    model: str


def publish(
    byline: Byline, pending: Pending, answers: Predictions, classes: list[str], outputs: Outputs
) -> None:
    stream, partition, model = byline
    names = [*classes, None]  # NONE is -1
    rows = zip(
        pending.records,
        pending.ids,
        answers.label.tolist(),
        answers.confidence.round(DECIMALS).tolist(),  # orjson writes NaN as null
        answers.granule.tolist(),
        answers.outlier.tolist(),
        answers.outlier_score.round(DECIMALS).tolist(),
        strict=True,
    )
    outputs.predictions += [
        (
            record.key,
            orjson.dumps(
                {
                    "stream": stream,
                    "id": event_id,
                    "partition": partition,
                    "offset": record.offset,
                    "model": model,
                    "prediction": names[label],
                    "confidence": confidence,
                    "granule": granule if granule >= 0 else None,
                    "outlier": outlier,
                    "outlier_score": score,
                }
            ),
        )
        for row, (record, event_id, label, confidence, granule, outlier, score) in enumerate(rows)
        if row not in pending.joins.labelled
    ]

    for row, kind, details in sorted(_alerts(model, pending, answers), key=lambda alert: alert[0]):
        record = pending.records[row]
        where = {"id": pending.ids[row], "partition": partition, "offset": record.offset}
        alert = {"type": kind, "stream": stream} | where | details
        outputs.alerts.append((record.key, orjson.dumps(alert)))


def _alerts(
    model: str, pending: Pending, answers: Predictions
) -> list[tuple[int, str, dict[str, Any]]]:
    outliers = [
        (row, "outlier", {"model": model, "outlier_score": round(score, DECIMALS)})
        for row in np.flatnonzero(answers.outlier).tolist()
        for score in [float(answers.outlier_score[row])]
    ]
    return outliers + [(row, "new_class", {"class": c}) for row, c in pending.new_classes.items()]

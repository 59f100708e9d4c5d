"""Simulated streams whose outliers and drifts are known."""

import numpy as np

from granulo.models.arrays import UNLABELLED, Flags, Floats, Ints
from granulo.models.drift.monitor import DriftMonitor, Rows
from granulo.models.forecasts import no_ranks
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings

EVENTS = 20_000
CLASSES = 3
PLANTED_SHARE = 0.01
LEAST_DEVIATIONS = 6


def _planted_point(random: np.random.Generator, centres: Floats, most: float) -> Floats:
    while True:
        direction = random.normal(size=centres.shape[1])
        reach = random.uniform(LEAST_DEVIATIONS, most) / np.linalg.norm(direction)
        point: Floats = random.choice(centres) + reach * direction
        if np.linalg.norm(centres - point, axis=1).min() >= LEAST_DEVIATIONS:
            return point


def flagged_shares(
    columns: int, seed: int, labelled: bool, most_deviations: float = 7
) -> tuple[float, float]:
    """Of the planted events and of the rest, from the first event on."""
    random = np.random.default_rng(seed)
    centres = random.normal(0, 3, (CLASSES, columns))
    labels = random.integers(CLASSES, size=EVENTS)
    values = centres[labels] + random.normal(size=(EVENTS, columns))
    planted = random.random(EVENTS) < PLANTED_SHARE
    values[planted] = [_planted_point(random, centres, most_deviations) for _ in values[planted]]
    if not labelled:
        labels[planted] = UNLABELLED
    values *= np.geomspace(1, 10_000, columns)

    flags = outlier_scores(values, labels) > FLAG_SCORE
    return float(flags[planted].mean()), float(flags[~planted].mean())


def outlier_scores(values: Floats, labels: Ints) -> Floats:
    """As a stream gives them."""
    events = (
        pack({"features": row, "label": None if label == UNLABELLED else label})
        for row, label in zip(values.tolist(), labels.tolist(), strict=True)
    )
    records = (Record(offset, None, event) for offset, event in enumerate(events))
    outputs = Processor(ProcessorSettings()).process(Records.of(records, is_packed=True))
    return np.concatenate([batch.result.outlier_score for batch in outputs.batches])


def error_alarms(errors: Flags) -> list[int]:
    """The positions at which a sequence of errors raises an alarm."""
    none, labels = np.empty((len(errors), 0)), np.zeros(len(errors), np.int64)
    guesses, is_repeat = errors[None].astype(np.int64), np.zeros(len(errors), np.bool_)
    rows = Rows(none, none, labels, is_repeat, guesses, no_ranks(len(errors), 1)[None])
    return [drift.row for drift in DriftMonitor(1).process(rows, classes=2)[0]]

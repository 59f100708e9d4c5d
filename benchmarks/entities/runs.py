"""Running a table through the processor, with labels that come late."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.events import as_batches, values_of
from granulo.api.arrow import as_arrow
from granulo.models.arrays import Floats
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_frame
from granulo.producers.source import Disturbances, TableOptions

DELAYS = {
    "bitcoin_otc": "1d",
    "flights_tail": "6h",
    "handbook": "7d",
    "retail_returns": "30d",
    "sparkov": "7d",
    "turbofan": "30d",
}
RARE = "1"


class Run(NamedTuple):
    """It holds what was published for each row of a table."""

    chances: Floats  # of label 1
    outlier_scores: Floats
    rate: float  # events per CPU-second, from JSON to JSON
    processor: Processor  # as it was left


def read(path: str | Path) -> pd.DataFrame:
    """Read a CSV file, and make its rarer label 1 and the other 0."""
    table = pd.read_csv(path, low_memory=False).rename(columns={"ts": "time"})
    times = {"time": pd.to_datetime(table.time)} if "time" in table else {}
    is_rare = table.label == table.label.value_counts().idxmin()
    return table.assign(label=is_rare.astype(int), **times)


def run(table: pd.DataFrame, labels: str | Disturbances, /, **settings: Any) -> Run:
    """Predict each row. `labels` says how they come, or is just their delay.

    For example, `run(read("sparkov.csv.gz"), DELAYS["sparkov"], entities=[]).chances`.
    """
    return replay(records_of(table, labels), **settings)


def records_of(table: pd.DataFrame, labels: str | Disturbances, *named: str) -> list[Records]:
    """A column that is `named` is kept, even if it looks like the rows' own ids."""
    wanted = Disturbances(delay_labels=labels) if isinstance(labels, str) else labels
    options = TableOptions(label="label", feature_types=dict.fromkeys(named, "category"))
    source = open_frame(as_arrow(table, ()), SourceOptions(options))
    return as_batches(values_of(disturb(source, wanted)))


def replay(batches: list[Records], **settings: Any) -> Run:
    processor = Processor(ProcessorSettings.model_validate(settings))
    seconds, found = 0.0, list[tuple[float, float]]()
    for batch in batches:
        start = time.process_time()
        published = processor.process(batch).predictions
        seconds += time.process_time() - start
        for one in (orjson.loads(value or b"") for value in published.spans("value")):
            found += [((one["probabilities"] or {}).get(RARE, 0), one["outlier_score"] or 0)]
    chances, outlier_scores = np.transpose(found)
    return Run(chances, outlier_scores, len(found) / seconds, processor)


def first_scored(table: pd.DataFrame) -> int:
    return len(table) // 5


def scores(table: pd.DataFrame, chances: Floats) -> list[float]:
    """Return the AUC and the average precision, in percent, after the table's first fifth."""
    count = len(table) - first_scored(table)
    return ranking(table.label[-count:], chances[-count:])


def ranking(labels: Any, chances: Any) -> list[float]:
    return [100 * measure(labels, chances) for measure in (roc_auc_score, average_precision_score)]

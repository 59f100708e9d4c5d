"""Learning from text, beside River's bag of words with naive Bayes, and what useless text costs."""

import csv
import gzip
import logging
import random
import time
from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase

import click
import numpy as np
import orjson
from river import feature_extraction, naive_bayes

import granulo
from benchmarks import business
from benchmarks.events import as_batches, events_of
from benchmarks.tables import files_in, print_header, print_row
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up

UNSCORED_SHARE = 0.2
VOCABULARY, MOST_WORDS = 5000, 20  # of the meaningless text
Rows = list[tuple[str, str]]
Timed = tuple[list[object], float]  # the predictions, and the CPU-seconds
paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)


def as_records(rows: Rows) -> Timed:
    """From JSON to JSON, with reasons, scores and alarms, as in a worker."""
    events = ({"features": {"text": text}, "label": label} for text, label in rows)
    batches = as_batches(map(orjson.dumps, events))
    processor, start = Processor(ProcessorSettings()), time.process_time()
    published = [processor.process(batch).predictions for batch in batches]
    seconds = time.process_time() - start
    values = (record.value or b"" for records in published for record in records)
    return [orjson.loads(value)["prediction"] for value in values], seconds


def one_by_one(rows: Rows) -> Timed:
    model, predictions, start = granulo.Classifier(), list[object](), time.process_time()
    for text, label in rows:
        predictions.append(model.predict_one({"text": text}))
        model.learn_one({"text": text}, label)
    return predictions, time.process_time() - start


def by_river(rows: Rows) -> Timed:
    """Each text is split once, which is quicker than River's own pipeline."""
    bag, model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()
    predictions, start = list[object](), time.process_time()
    for text, label in rows:
        predictions.append(model.predict_one(words := bag.transform_one(text)))
        model.learn_one(words, label)
    return predictions, time.process_time() - start


def _measured(way: Callable[[Rows], Timed], rows: Rows) -> tuple[float, float]:
    predictions, seconds = way(rows)
    are_right = [own == label for own, (_, label) in zip(predictions, rows, strict=True)]
    return 100 * float(np.mean(are_right[int(UNSCORED_SHARE * len(rows)) :])), len(rows) / seconds


@click.group()
def main() -> None:
    logging.disable(logging.WARNING)
    warm_up(ProcessorSettings())


@main.command()
@paths_argument
def accuracy(paths: list[Path]) -> None:
    """PATHS are gzipped CSV files, or folders of them, with the columns `text` and `label`."""
    print_header("Stream", "Accuracy", "River", "Rate", "÷ River's", "One by one", "÷ River's")
    for name, path in files_in(paths).items():
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
        one_by_one(rows[:100])
        (ours, bulk), (_, single), (theirs, rate) = (
            _measured(way, rows) for way in (as_records, one_by_one, by_river)
        )
        rates = (cell for own in (bulk, single) for cell in (f"{own:,.0f}", f"{own / rate:.1f}"))
        print_row(name, f"{ours:.1f}", f"{theirs:.1f}", *rates)


@main.command()
@paths_argument
def noise(paths: list[Path]) -> None:
    """PATHS are as for `benchmarks.business`. Each gets a column of random words."""
    chance, table = random.Random(0), []
    words = ["".join(chance.choices(ascii_lowercase, k=3 + n % 7)) for n in range(VOCABULARY)]
    sums = np.cumsum(1 / np.arange(1, VOCABULARY + 1)).tolist()  # Zipf's law
    print_header("Stream", "AUC", "With the text")
    for name, path in files_in(paths).items():
        events = events_of(path)
        plain = business.run(events, business.DELAY)
        for event in events:
            note = chance.choices(words, cum_weights=sums, k=chance.randint(1, MOST_WORDS))
            event["features"]["note"] = " ".join(note)
        noisy = business.run(events, business.DELAY)
        table.append([business.scores(*run[:2])[0] for run in (plain, noisy)])
        print_row(name, *(f"{auc:.2f}" for auc in table[-1]))
    print_row("**mean**", *(f"**{auc:.2f}**" for auc in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()

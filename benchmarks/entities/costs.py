"""The time and the memory that histories take."""

import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.entities.runs import records_of, replay
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.source import Disturbances

REPEATS = 3
PAYMENTS_EACH = 2


def microseconds(table: pd.DataFrame, delay: str) -> list[float]:
    """Return an event's time with histories and without. They take turns, and the best counts."""
    batches = records_of(table, delay)
    rates = [(replay(batches).rate, replay(batches, entities=[]).rate) for _ in range(REPEATS)]
    return list(1e6 / np.max(rates, axis=0))


def megabytes(cards: int) -> list[float]:
    """Return a stream's size with so many cards' histories and without, and how many it has."""
    random, count = np.random.default_rng(0), PAYMENTS_EACH * cards
    columns = {
        "time": pd.date_range("2026-01-01", periods=count, freq="s"),
        "card": np.char.add("c", (random.permutation(count) % cards).astype(str)),
        "amount": random.lognormal(3, 1, count).round(2),
        "label": (random.random(count) < 0.01).astype(int),
    }
    batches, sizes = records_of(pd.DataFrame(columns), Disturbances(), "card"), []
    held: list[int] = []
    for entities in (["card"], []):
        tracemalloc.start()
        processor = Processor(ProcessorSettings.model_validate({"entities": entities}))
        for batch in batches:
            processor.process(batch)
        sizes.append(tracemalloc.get_traced_memory()[0] / 1e6)
        held += [s.derived.entities.counts.get(("card",), 0) for s in processor.streams.values()]
        tracemalloc.stop()
    return [*sizes, held[0]]

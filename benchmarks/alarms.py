"""The alarms on business streams: how quiet they are, what they catch, and what they cost."""

import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson

from benchmarks.business import DELAY
from benchmarks.events import Event, as_batches, events_of, send
from benchmarks.peers import retrained_lightgbm
from benchmarks.tables import files_in, print_by_stream, print_header, print_row
from granulo.models.preprocessing import Preprocessor
from granulo.pipeline.outputs.alerts import Alert
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.scoring.alarms import Alarms
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up

WITHIN = 500  # events, for a break to be named
BREAK_AT = 0.3, 0.5, 0.7  # of the stream
BROKEN_FEATURES = 2  # the most important ones
WAYS = "null", "stuck", "new category or unit", "shift"
COLLAPSE_AT, COLLAPSE_SEEDS = 25_000, 5

Figures = list[Any]


def _late(events: list[Event], delay: int = DELAY) -> Iterable[Event]:
    for number, event in enumerate(events):
        yield event | {"id": number, "label": None}
        if number >= delay:
            yield {"id": number - delay, "label": events[number - delay]["label"]}


def _send(processor: Processor, events: Iterable[Event]) -> list[Alert]:
    made = send(processor, map(orjson.dumps, events))
    return [orjson.loads(record.value or b"") for outputs in made for record in outputs.alerts]


def _run(events: list[Event], delay: int = DELAY) -> list[Alert]:
    return _send(Processor(ProcessorSettings()), _late(events, delay))


def quiet(path: Path) -> Figures:
    events = events_of(path)
    figures: Figures = [len(events)]
    for order in (random.Random(0).sample(events, len(events)), events):
        kinds = Counter(alert.get("signal", alert["type"]) for alert in _run(order))
        figures += [kinds[kind] for kind in ("outlier", "input", "error", "data_quality")]
    return figures


def _break(way: str, earlier: list[Any]) -> Callable[[Any], Any]:
    """A shift is of one standard deviation, or sends half of the events to one known category."""
    present, chance = [value for value in earlier if value is not None], random.Random(0)
    if way in ("null", "stuck"):
        return lambda _: present[-1] if way == "stuck" else None
    if isinstance(present[-1], str | dict | bool):
        second = orjson.loads(Counter(map(orjson.dumps, present)).most_common(2)[-1][0])
        return lambda value: "NEW" if way != "shift" else chance.choice([value, second])
    factor, step = (1, float(np.std(np.array(present)))) if way == "shift" else (100, 0)
    return lambda value: value * factor + step if isinstance(value, int | float) else value


def _names(alert: Alert) -> list[str]:
    if alert["type"] == "drift":
        return [move["feature"] for move in alert["features"]]
    return [alert["feature"]] if alert["type"] == "data_quality" else []


def breaks(path: Path) -> Figures:
    events, named = events_of(path), Counter[str]()
    important = retrained_lightgbm.most_important(path)[:BROKEN_FEATURES]
    for start in (int(share * len(events)) for share in BREAK_AT):
        whole = Processor(ProcessorSettings())
        _send(whole, _late(events[:start]))
        stored = {name: part for name, part in whole.take_changes().items() if part}
        for at, way in ((at, way) for at in important for way in WAYS):
            feature = list(events[0]["features"])[at]
            change = _break(way, [event["features"][feature] for event in events[:start]])
            broken = (
                e | {"label": None, "features": x | {feature: change(x[feature])}}
                for e in events[start : start + WITHIN]
                for x in [e["features"]]
            )
            processor = Processor(ProcessorSettings())
            processor.restore(stored)
            named[way] += any(feature in _names(a) for a in _send(processor, broken))
    return [len(BREAK_AT) * len(important), *(named[way] for way in WAYS)]


def collapse(path: Path) -> None:
    print_header("Labels late by", "Alarms before", "Events until it is reported, for each shuffle")
    events = events_of(path)
    for delay in (0, DELAY):
        delays = []
        for seed in range(COLLAPSE_SEEDS):
            later = events[COLLAPSE_AT:]
            labels = random.Random(seed).sample([event["label"] for event in later], len(later))
            shuffled = [e | {"label": label} for e, label in zip(later, labels, strict=True)]
            alerts = _run(events[:COLLAPSE_AT] + shuffled, delay)
            gaps = [a["event"] - COLLAPSE_AT for a in alerts if a.get("signal") == "error"]
            delays.append(min((gap for gap in gaps if gap > 0), default=None))
        print_row(delay, sum(gap <= 0 for gap in gaps), ", ".join(map(str, delays)))


def cost(files: dict[str, Path]) -> None:
    """The preprocessor counts in full, though the models need its scale too."""
    spent = [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*arguments: Any) -> Any:
            spent[0] -= time.process_time()
            result = function(*arguments)
            spent[0] += time.process_time()
            return result

        return call

    warm_up(ProcessorSettings())
    for owner, name in (
        (Preprocessor, "process_into"),
        (Alarms, "process"),
        (ModelSet, "measure_reliance"),
        (Outputs, "add_alerts"),
    ):
        setattr(owner, name, timed(getattr(owner, name)))
    print_header(
        "Stream", "µs an event, labels late", "% in alarms", "labels at once", "% in alarms"
    )
    for name, path in files.items():
        events, figures = events_of(path), list[float]()
        for sent in (_late(events), events):
            batches, processor = as_batches(map(orjson.dumps, sent)), Processor(ProcessorSettings())
            spent[0], start = 0.0, time.process_time()
            for batch in batches:
                processor.process(batch)
            total = time.process_time() - start
            figures += [1e6 * total / len(events), 100 * spent[0] / total]
        print_row(name, *(f"{figure:.0f}" for figure in figures))


@click.command()
@click.argument("what", type=click.Choice(["quiet", "breaks", "collapse", "cost"]))
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(what: str, paths: tuple[Path, ...]) -> None:
    """PATHS are as for benchmarks.business."""
    logging.disable(logging.WARNING)
    files, kinds = files_in(paths), ("input", "error", "quality")
    if what == "quiet":
        print_by_stream(
            files, quiet, "Events", "Shuffled: outliers", *kinds, "In order: outliers", *kinds
        )
    elif what == "breaks":
        print_by_stream(files, breaks, "Tries of each", *(f"{way}: named" for way in WAYS))
    elif what == "cost":
        cost(files)
    else:
        for path in files.values():
            collapse(path)


if __name__ == "__main__":
    main()

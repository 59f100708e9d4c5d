"""Whether reasons name a planted cause, and whether rules keep their precision."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.events import Event, events_of, predictions
from benchmarks.tables import files_in, print_header, print_row
from granulo.operations.rules import rules_of
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream

PLANTED_EVENTS, SEEDS = 20_000, 3
LEARNED, CHECKED = 7000, 2000  # events, for rules
WELL_COVERED = 50  # of those checked
TOLERANCE = 0.1

# By name: the features that make it, and whether it holds.
CAUSES: dict[str, tuple[set[str], Callable[[Event], bool]]] = {
    "a large amount": ({"amount"}, lambda f: f["amount"] > 150),
    "one of 20 merchants in 1,000": ({"merchant"}, lambda f: int(f["merchant"][1:]) % 50 == 0),
    "one channel": ({"channel"}, lambda f: f["channel"] == "c0"),
    "a missing value": ({"score"}, lambda f: f["score"] is None),
    "the hour": ({"ts.hour"}, lambda f: f["ts.hour"] == 3),
    "two features together": ({"x0", "x1"}, lambda f: f["x0"] > 1 and f["x1"] > 1),
}


def _planted(seed: int) -> Iterator[tuple[Event, list[str]]]:
    """Events with 24 features, and the causes that each has."""
    chance = random.Random(seed)
    for _ in range(PLANTED_EVENTS):
        hour = chance.randrange(24)
        features: Event = {f"x{number}": chance.gauss(0, 1) for number in range(20)} | {
            "amount": chance.lognormvariate(3, 1),
            "merchant": f"m{chance.randrange(1000)}",
            "channel": f"c{chance.randrange(30)}",
            "score": None if chance.random() < 0.02 else chance.random(),
        }
        causes = [
            name for name, (_, holds) in CAUSES.items() if holds(features | {"ts.hour": hour})
        ]
        label = "fraud" if chance.random() < (0.8 if causes else 0.005) else "ok"
        ts = 3600 * (24 * chance.randrange(700) + hour)
        yield {"ts": ts, "features": features, "label": label}, causes


def check_reasons() -> None:
    right: defaultdict[str, list[bool]] = defaultdict(list)
    for seed in range(SEEDS):
        events, causes = zip(*_planted(seed), strict=True)
        answers = list(
            zip(predictions(Processor(ProcessorSettings()), events), causes, strict=True)
        )
        for answer, own in answers[len(answers) // 4 :]:
            if answer["prediction"] == "fraud" and len(own) == 1:
                first = answer["reasons"] and answer["reasons"][0]["feature"]
                right[own[0]].append(first in CAUSES[own[0]][0])
    print_header("Planted cause", "Predicted as fraud", "The first reason names it")
    for name in CAUSES:
        print_row(name, f"{len(right[name]):,}", f"{np.mean(right[name]):.1%}")


def _meets(value: Any, condition: Event, first_class: str) -> bool:
    if value is None or value != value:
        return bool(condition["missing"])
    if "categories" in condition:
        is_other = condition["others"] and value not in condition["excluded"]
        return bool(value in condition["categories"] or is_other)
    if condition.get("rate_of") == first_class:  # the stored rate is the second class's
        value = -value
    above, at_most = condition["above"], condition["at_most"]
    is_within = (above is None or value > above) and (at_most is None or value <= at_most)
    return condition["support"] is not None and is_within


def _with_derived(stream: Stream, events: list[Event]) -> list[Event]:
    """The features of the stream's latest events, whose derived values are in its window."""
    names = [
        column.name
        for column in stream.schema.columns
        if not (column.is_category or column.is_class)
    ]
    state = stream.models.state()
    rows = state["model0/window.values"][: state["model0/window.rows"]][-len(events) :]
    return [
        e["features"] | dict(zip(names, row, strict=True))
        for e, row in zip(events, rows, strict=True)
    ]


def _errors(events: list[Event]) -> Iterator[tuple[float, int]]:
    """For each rule: how far off its precision was on the next events, and how many it covered."""
    processor, later = Processor(ProcessorSettings()), events[LEARNED : LEARNED + CHECKED]
    list(predictions(processor, events[:LEARNED]))
    stream = processor.streams["s"]
    rules = rules_of(stream, stream.models.published)
    list(predictions(processor, later))
    features = _with_derived(stream, later)
    for rule in rules:
        hits = [
            event["label"] == rule["class"]
            for event, own in zip(later, features, strict=True)
            if all(
                _meets(own.get(c["feature"]), c, next(iter(stream.classes)))
                for c in rule["conditions"]
            )
        ]
        yield abs(float(np.mean(hits or [0])) - rule["precision"]), len(hits)


def check_rules(files: dict[str, Path]) -> None:
    streams = {"planted": [event for event, _ in _planted(0)]}
    for name, path in files.items():
        streams[name] = events_of(path, shuffle=1, limit=LEARNED + CHECKED)
    errors, covered = np.transpose(
        [pair for events in streams.values() for pair in _errors(events)]
    )
    print_header("Rules", "Number", "Within 10 points", "Median error", "Largest")
    for title, chosen in (
        ("all", errors),
        (f"met {WELL_COVERED} times or more", errors[covered >= WELL_COVERED]),
    ):
        points = (f"{100 * error:.1f}" for error in (np.median(chosen), chosen.max()))
        print_row(title, len(chosen), (chosen <= TOLERANCE).sum(), *points)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(paths: list[Path]) -> None:
    """PATHS are labelled tables, or folders of them. Their rules are checked in a random order."""
    logging.disable(logging.WARNING)
    check_reasons()
    check_rules(files_in(paths))


if __name__ == "__main__":
    main()

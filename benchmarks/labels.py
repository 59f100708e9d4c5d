"""The default model on tables whose labels are one-sided, wrong, too many, or yet to come."""

import logging
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import orjson
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.business import DELAY, RARE, UNSCORED
from benchmarks.events import Event, answers, disturbed, events_of
from benchmarks.peers import retrained_lightgbm
from benchmarks.tables import files_in, print_by_stream, print_header, print_row
from granulo.models.arrays import Flags, Floats
from granulo.pipeline.outputs.metrics.readings import ratios
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up
from granulo.producers.source import Disturbances

COMMON = "0"
WAITS = {"handbook_fraud": ("1000", "1d"), "hotel": ("1000", "30d")}
SAMPLES = 4  # of the hidden labels, and of the waiting events
BURST, JUDGED = slice(6000, 7000), 1500  # events
WINDOW = 1000  # events

Figures = list[float]


class Run(NamedTuple):
    is_rare: Flags
    chances: Floats

    def auc(self, start: int = UNSCORED) -> float:
        return float(100 * roc_auc_score(self.is_rare[start:], self.chances[start:]))


_events = cache(events_of)


def _late(events: list[Event], wanted: Disturbances) -> list[bytes]:
    return disturbed(events, replace(wanted, delay_labels=wanted.delay_labels or DELAY))


def run(events: list[Event], wanted: Disturbances, **settings: Any) -> Run:
    made = answers(Processor(ProcessorSettings(**settings)), _late(events, wanted))
    chances = [(answer["probabilities"] or {}).get(RARE, np.nan) for answer in made]
    return Run(np.array([event["label"] == RARE for event in events]), np.array(chances))


def corrected(path: Path) -> Figures:
    """Log losses with the right labels, and then with each mistake: left, and corrected."""
    events = [e | {"id": n} for n, e in enumerate(_events(path)[: BURST.stop + JUDGED])]
    is_rare, losses = [event["label"] == RARE for event in events[-JUDGED:]], []
    for wrong, corrects in [(None, False), *product((RARE, COMMON), (False, True))]:
        burst = [e | {"label": wrong or e["label"]} for e in events[BURST]]
        fixed = [e for e in events[BURST] if corrects and e["label"] != wrong]
        fixes = [{"id": e["id"], "label": e["label"]} for e in fixed]
        items = [*events[: BURST.start], *burst, *fixes, *events[BURST.stop :]]
        made = answers(Processor(ProcessorSettings()), map(orjson.dumps, items))[-JUDGED:]
        chances = [answer["probabilities"][RARE] for answer in made]
        losses.append(100 * log_loss(is_rare, chances))
    return losses


def positives_only(path: Path, wait: str) -> Figures:
    events, labels = _events(path), {"wait": wait, "default": COMMON}
    ours = run(events, Disturbances(only_labels=(RARE,), delay_labels=f"0..{wait}"), labels=labels)
    full = run(events, Disturbances(delay_labels=wait))
    start = max(UNSCORED, *(int(np.isnan(one.chances).sum()) for one in (ours, full)))
    means = (100 * values[start:].mean() for values in (ours.chances, full.chances, ours.is_rare))
    return [ours.auc(start), full.auc(start), *means]


def thinned(path: Path) -> Figures:
    """Which events wait follows from their numbers, so each sample starts a few events later."""
    events, budgets = _events(path), {"waiting_events": DELAY // 4}
    runs = [
        [
            run(events[seed:], Disturbances(), budgets=budgets),
            run(events[seed:], Disturbances(hide_labels=0.75, seed=seed)),
        ]
        for seed in range(SAMPLES)
    ]
    aucs = [[Run(one.is_rare, np.nan_to_num(one.chances)).auc() for one in pair] for pair in runs]
    return [run(events, Disturbances()).auc(), *np.mean(aucs, axis=0)]


def beside_incumbent(path: Path, is_tuned: bool = True) -> Figures:
    """Granulo starts either with the incumbent, or a fifth of the stream before it."""
    events = list(map(copy, _events(path)))
    fifth = len(events) // 5
    theirs = retrained_lightgbm.trained_once(path, fifth, is_tuned)
    for event, chance in zip(events[fifth:], theirs.tolist(), strict=True):
        event["incumbent"] = {RARE: chance}
    cold, warm = run(events[fifth:], Disturbances()), run(events, Disturbances())
    chances = theirs, cold.chances, warm.chances[fifth:]
    aucs = [Run(cold.is_rare, each).auc(0) for each in chances]
    return [*aucs, *(100 * log_loss(cold.is_rare, each) for each in chances)]


def beside_untuned_incumbent(path: Path) -> Figures:
    return beside_incumbent(path, is_tuned=False)


def estimates(path: Path) -> Figures:
    """The two gauges at the end of each window, against the accuracy that it turns out to have."""
    events, processor = _events(path), Processor(ProcessorSettings())
    batch, right, errors = [], list[bool](), []
    for value in _late(events, Disturbances()):
        batch.append(value)
        if "features" in (sent := orjson.loads(value)) and int(sent["id"]) % WINDOW == 0:
            made = zip(answers(processor, batch), events[len(right) :], strict=False)
            right += [answer["prediction"] == event["label"] for answer, event in made]
            gauges, batch = ratios(processor.streams["s"]), []
            if len(right) > UNSCORED:
                read = [
                    gauges[name, "ensemble"] for name in ("estimated_accuracy", "accuracy_ratio")
                ]
                errors.append(np.abs(np.subtract(read, np.mean(right[-WINDOW:]))))
    return list(100 * np.mean(errors, axis=0))


@click.command()
@click.argument(
    "part", type=click.Choice(["positives", "thinned", "corrected", "incumbent", "estimates"])
)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(part: str, paths: list[Path]) -> None:
    """PATHS are as for benchmarks.business."""
    logging.disable(logging.WARNING)
    warm_up(ProcessorSettings())
    files = files_in(paths)
    if part == "positives":
        print_header("Stream", "Wait", "AUC", "with all labels", "Mean %", "with all", "True %")
        for name in sorted(WAITS.keys() & files.keys()):
            for wait in WAITS[name]:
                print_row(name, wait, *(f"{x:.2f}" for x in positives_only(files[name], wait)))
    elif part == "thinned":
        print_by_stream(
            files, thinned, "AUC", "with a quarter of the room", "with a quarter of the labels"
        )
    elif part == "corrected":
        print_by_stream(
            files, corrected, "Log loss × 100", "all rare", "corrected", "all common", "corrected"
        )
    elif part == "incumbent":
        for measure in (beside_incumbent, beside_untuned_incumbent):
            print_by_stream(
                files, measure, "Its AUC", "cold", "warm", "Its log loss × 100", "cold", "warm"
            )
    else:
        print_by_stream(files, estimates, "Error of the estimate", "of the last known accuracy")


if __name__ == "__main__":
    main()

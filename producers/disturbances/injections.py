"""Drifts that start at a chosen event."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags
from granulo.producers.blocks import Block, Blocks
from granulo.producers.disturbances.labels import hidden
from granulo.producers.packed import Packed
from granulo.producers.source import SourceError

FORMS = (
    "N:shift:FEATURE=BY, N:scale:FEATURE=BY, N:swap:CLASS,CLASS, N:new-class:CLASS or N:no-labels"
)

# It changes the chosen rows, and says whether there was anything to change.
Change = Callable[[Block, Flags], tuple[Block, bool]]


class Injection(NamedTuple):
    text: str
    at: int  # the first event that is affected, from 1
    change: Change
    held_out: str | None = None  # a class that is left out until then
    is_drift: bool = True


def parse_injection(text: str) -> Injection:
    match text.split(":", 2):
        case [at, *_] if not at.isdecimal() or not int(at):
            pass
        case [at, "shift" | "scale" as kind, argument] if (by := _amount(argument)) is not None:
            factor, offset = (1, by) if kind == "shift" else (by, 0)
            return Injection(text, int(at), _moving(argument.rpartition("=")[0], factor, offset))
        case [at, "swap", argument] if argument.count(",") == 1:
            return Injection(text, int(at), _swapping(*argument.split(",")))
        case [at, "new-class", label]:
            return Injection(text, int(at), _meeting(label), held_out=label)
        case [at, "no-labels"]:
            return Injection(text, int(at), _hiding, is_drift=False)
    raise SourceError(f"--inject {text} is not one of {FORMS}")


def inject(blocks: Blocks, injections: list[Injection]) -> Blocks:
    number = 1  # of the next event
    idle = {injection.text for injection in injections}
    for block in blocks:
        if any(i.held_out and number < i.at for i in injections):
            block = _without_held_out(block, number, injections)
        for injection in injections:
            numbers = number + np.cumsum(block.is_event) - block.is_event
            if (chosen := block.is_packed & (numbers >= injection.at)).any():
                block, has_changed = injection.change(block, chosen)
                idle -= {injection.text} if has_changed else set()
        number += int(block.is_event.sum())
        yield block
    for text in sorted(idle):
        raise SourceError(
            f"--inject {text} changed none of the {number - 1:,} events; check its event number, "
            "and that it names a numeric feature or a class as the source spells it"
        )


def _without_held_out(block: Block, number: int, injections: list[Injection]) -> Block:
    kept = []
    for label, is_event in zip(block.label.tolist(), block.is_event.tolist(), strict=True):
        kept.append(not any(number < i.at and label and i.held_out == label for i in injections))
        number += is_event and kept[-1]
    return block[np.array(kept)]


def _amount(argument: str) -> float | None:
    try:
        amount = float(argument.rpartition("=")[2])
    except ValueError:
        return None
    return amount if "=" in argument and math.isfinite(amount) else None


def _moving(feature: str, factor: float, offset: float) -> Change:
    def change(block: Block, chosen: Flags) -> tuple[Block, bool]:
        rows = np.flatnonzero(chosen & block.is_event)
        events, has_changed = block.features[rows].tolist(), False
        for features in events:
            if type(value := features.get(feature)) is list:  # an interval
                features[feature] = sorted(end * factor + offset for end in value)
                has_changed = True
            elif type(value) in (int, float):
                features[feature], has_changed = value * factor + offset, True
        return replace(block, features=block.features.changed(rows, Packed.of(events))), has_changed

    return change


def _hiding(block: Block, chosen: Flags) -> tuple[Block, bool]:
    return hidden(block, chosen), True


def _meeting(label: str) -> Change:
    """It changes nothing, but tells whether the class ever came."""
    return lambda block, chosen: (block, label in block.label[chosen].tolist())


def _swapping(first: str, second: str) -> Change:
    met: set[str] = set()
    other = {first: second, second: first}

    def change(block: Block, chosen: Flags) -> tuple[Block, bool]:
        labels = block.label[rows := np.flatnonzero(chosen)].tolist()
        met.update(other.keys() & labels)
        swapped = block.label.changed(rows, Packed.of(map(other.get, labels, labels)))
        return replace(block, label=swapped), len(met) == 2  # or it would only be a renaming

    return change

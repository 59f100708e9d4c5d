"""Labels that are wrong or hidden."""

from dataclasses import replace
from random import Random

import numpy as np

from granulo.models.arrays import Flags
from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.blocks import Block, Blocks
from granulo.producers.packed import Packed
from granulo.producers.source import SourceError

REMEMBERED_CLASSES = 1_000


def add_noise(blocks: Blocks, share: float, chance: Random) -> Blocks:
    """Give a share of the events another of the classes seen so far."""
    classes: dict[str, None] = {}

    def noisy(label: str) -> str:
        if len(classes) < REMEMBERED_CLASSES:
            classes[label] = None
        if chance.random() < share and len(classes) > 1:
            return chance.choice([other for other in classes if other != label])
        return label

    for block in blocks:
        yield replace(block, label=Packed.of(name and noisy(name) for name in block.label.tolist()))


def hidden(block: Block, chosen: Flags, keeps_ids: bool = False) -> Block:
    """The id goes too, or the event would wait for a label. A late label goes altogether."""
    rows = np.flatnonzero(is_hidden := chosen & block.label.is_given)
    changed = replace(
        block,
        id=block.id.only(keeps_ids | ~is_hidden),
        label=block.label.only(~is_hidden),
        hidden_label=block.hidden_label.changed(rows, block.label[rows]),
    )
    return changed[block.is_event | ~is_hidden]


def hide(blocks: Blocks, share: float, chance: Random) -> Blocks:
    random = as_numpy(chance)
    for block in blocks:
        chosen = block.is_packed
        chosen[chosen] = random.random_sample(chosen.sum()) < share
        yield hidden(block, chosen)


def keep_only(blocks: Blocks, classes: tuple[str, ...]) -> Blocks:
    """The other events keep their ids, and so wait for a label that never comes."""
    kept, met, events = set(map(as_name, classes)), set[str](), 0
    for block in blocks:
        labels = block.label.tolist()
        met |= kept.intersection(labels)
        is_other = np.array([label not in kept for label in labels], np.bool_)
        yield hidden(with_ids(block, block.is_event, events), is_other, keeps_ids=True)
        events += int(block.is_event.sum())
    for label in sorted(kept - met):
        raise SourceError(f"--only-labels {label} kept no label; spell it as the source does")


def with_ids(block: Block, chosen: Flags, earlier_events: int) -> Block:
    """Those of the chosen events that have no id get one from their number."""
    rows = np.flatnonzero(chosen & ~block.id.is_given)
    numbers = earlier_events + np.cumsum(block.is_event)[rows]
    return replace(block, id=block.id.changed(rows, Packed.numerals(numbers, b"event-")))


def as_numpy(chance: Random) -> np.random.RandomState:
    """It draws the numbers that `chance.random` would, many at a time."""
    *key, position = chance.getstate()[1]
    random = np.random.RandomState()
    random.set_state(("MT19937", np.array(key, np.uint32), position, 0, 0.0))
    return random

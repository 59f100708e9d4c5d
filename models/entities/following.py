"""Reading an event's histories, and adding the event or its label to them.

Every history is made of cells. A cell is a mean with a weight, and the weight fades. So a count is
a weight, a sum is the two multiplied, and a rate is a mean of labels.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import exp, mixed
from granulo.models.arrays import NONE, Floats, Ints, Records, Singles, Struct
from granulo.models.entities.table import (
    FREE,
    Tables,
    events_since,
    find,
    first_cell,
    tags_of,
)
from granulo.models.runtime.kernel import inlined

MOST_PARTS = 3  # features that name one entity
EVENTS, VALUES, LABELS, AGE, SCORES = range(5)  # what a cell follows
COUNT, SUM, MEAN, RATIO, DIFFERENCE, RATE, SINCE_LAST, SCORE = range(8)  # what a column takes
# `of` is a column or a class. The weight fades by the next two, and never passes `last`. An age
# grows by them instead.
RECIPE = np.dtype(
    [("kind", "<i8"), ("of", "<i8"), ("by_time", "<f8"), ("by_events", "<f8"), ("last", "<f8")]
)
# One way to name an entity in a table. Only its own way adds to its history. The last four are
# where its recipes and its outputs are.
LOOKUP = np.dtype(
    [
        ("table", "<i8"),
        ("parts", "<i8", (MOST_PARTS,)),
        *((name, "<i8") for name in ("is_own", "has_labels", "recipe", "first", "end")),
    ]
)
# `place` is its position among the derived columns, or among the scores. `recent` is a second cell.
OUTPUT = np.dtype([(name, "<i8") for name in ("take", "cell", "recent", "place", "watched")])
VOTERS, LATEST, USUAL, SLACK = 5, 5, 6, 7  # a clock has the latest times, and then these three
LEAP, LEAP_STEPS = 30 * 86_400, 16  # a time is wild if it is this far off, and this many steps more
PRIOR_LABELS = 2.0  # the worth of the belief that an entity is like any other
SHARE_MEMORY = 20_000  # labels
LABEL_WORTH = 16.0  # in events, of a label of the class that is followed, when a table is full
MOST_SINGLE = 1e30


class Histories(NamedTuple):
    """It holds a stream's entities, and what is to be kept and told of each."""

    tables: Tables
    lookups: Records
    recipes: Records  # by table and then by cell
    outputs: Records
    shares: Records  # by recipe of labels: a cell for the whole stream
    clock: Floats
    places: Records  # as in `EarlierScores`
    work: Floats  # three values for each cell of a slot


class Visit(NamedTuple):
    """A row of a batch, as the histories see it."""

    row: int
    number: int  # of the stream's latest event
    time: float  # NaN if it has none
    source: int  # the row that has its values, if it has been predicted before; else NONE
    counts: bool  # it is an event that is neither a preview nor a retry
    label: int  # these two are NONE, or a label that has just come and the one that it corrects
    replaced: int


@inlined
def follow(histories: Histories, visit: Visit, sent: Floats, derived: Singles) -> None:
    """Fill in a new event's `derived` values from the histories, and bring those up to date."""
    tables, work, has_label = histories.tables, histories.work, visit.label != visit.replaced
    for place in histories.places[visit.row]:
        place.cell, place.source, place.is_new, place.counts = NONE, visit.source, False, False
    is_event = visit.source == NONE
    if not (is_event or has_label):
        return
    time = _believed(histories.clock, visit.time, visit.counts)
    for lookup in histories.lookups:
        key, table = _key(lookup.parts, sent), tables.tables[lookup.table]
        if key == FREE or not (is_event or lookup.has_labels):
            continue
        slot = find(tables, table, key, visit.number)
        head, at, is_new = tables.heads[slot], first_cell(table, slot), tables.keys[slot] != key
        recipes = histories.recipes[lookup.recipe : lookup.recipe + table.width]
        # No entity was seen later than the stream has come, unless that time was wild.
        then = time if is_new else min(head.time, max(time, histories.clock[USUAL]))
        seconds, events = max(time - then, 0.0), events_since(head, visit.number)
        _read(recipes, tables.cells[at:], is_new, seconds, events, work)
        if is_event and lookup.is_own:
            _add_event(recipes, sent, work)
        changes = lookup.is_own and (visit.counts or has_label)
        for output in histories.outputs[lookup.first : lookup.end]:
            if output.take == SCORE:
                place = histories.places[visit.row, output.place]
                place.cell = NONE if is_new and not changes else at + output.cell
                place.is_new, place.counts = is_new and changes, visit.counts
            elif is_event:
                usual = histories.shares[lookup.recipe + output.cell].mean
                derived[output.place] = _value(output, recipes[output.cell], usual, sent, work)
                if output.watched != NONE:
                    sent[output.watched] = derived[output.place]
        if changes:
            worth = visit.counts + (_add_label(recipes, visit, work) if has_label else 0.0)
            table.held += tables.keys[slot] == FREE
            head.worth = worth if is_new else head.worth + worth
            head.tags = tags_of(lookup.parts, sent) if is_new else head.tags
            tables.keys[slot], head.time, head.number = key, max(time, then), visit.number
            _write(recipes, tables.cells[at:], work)
    if has_label:
        _count_label(histories, visit)


@inlined
def _count_label(histories: Histories, visit: Visit) -> None:
    for position, recipe in enumerate(histories.recipes):
        if recipe.kind == LABELS:
            share, is_new = histories.shares[position], visit.replaced == NONE
            share.weight = max(min(share.weight + is_new, SHARE_MEMORY), 1)
            change = (visit.label == recipe.of) - (
                share.mean if is_new else visit.replaced == recipe.of
            )
            share.mean = min(max(share.mean + change / share.weight, 0), 1)


@inlined
def _believed(clock: Floats, time: float, counts: bool) -> float:
    """A time that is missing, or far from the median of the latest, gives way to the stream's."""
    if np.isnan(time):
        return float(0.0 if np.isnan(clock[LATEST]) else clock[LATEST])
    believed = clock[LATEST] if abs(time - clock[USUAL]) > clock[SLACK] else time
    if counts:
        for voter in range(VOTERS - 1):
            clock[voter] = time if np.isnan(clock[USUAL]) else clock[voter + 1]
        clock[VOTERS - 1], clock[LATEST], least = time, believed, time
        for voter in range(VOTERS):
            below = 0
            for other in range(VOTERS):
                below += (clock[other] < clock[voter]) | (
                    (clock[other] == clock[voter]) & (other < voter)
                )
            clock[USUAL] = clock[voter] if below == VOTERS // 2 else clock[USUAL]
            least = clock[voter] if below == VOTERS // 2 - 1 else least
        clock[SLACK] = LEAP + LEAP_STEPS * (clock[USUAL] - least)
    return float(believed)


@inlined
def _key(parts: Ints, sent: Floats) -> int:
    """Returns FREE if a part is missing."""
    key = 1
    for column in parts:
        if column != NONE:
            if np.isnan(sent[column]):
                return FREE
            key = mixed(key, sent[column])
    return key


@inlined
def _read(
    recipes: Records, cells: Records, is_new: bool, seconds: float, events: int, work: Floats
) -> None:
    """Leave each cell's weight and mean in `work`, as of now, and what it said before the event."""
    for position, recipe in enumerate(recipes):
        weight, mean = (0.0, 0.0) if is_new else (cells[position].weight, cells[position].mean)
        passed = recipe.by_time * seconds + recipe.by_events * events
        if recipe.kind == AGE:  # whose mean is 1 once it has had an event
            weight += passed * mean
            work[position, 2] = weight if mean else np.nan
        else:
            work[position, 2] = mean if weight else np.nan
            weight *= exp(-passed) if passed and weight else 1.0
        work[position, 0], work[position, 1] = weight, mean


@inlined
def _add_event(recipes: Records, sent: Floats, work: Floats) -> None:
    for position, recipe in enumerate(recipes):
        if recipe.kind == AGE:
            work[position, 0], work[position, 1] = 0.0, 1.0
        elif recipe.kind == EVENTS:
            work[position, 0] += 1
        elif recipe.kind == VALUES and not np.isnan(sent[recipe.of]):
            _add(work[position], sent[recipe.of], recipe.last)


@inlined
def _add_label(recipes: Records, visit: Visit, work: Floats) -> float:
    """Returns what that adds to the entity's worth."""
    worth = 0.0
    for position, recipe in enumerate(recipes):
        if recipe.kind == LABELS:
            own, is_it = work[position], visit.label == recipe.of
            worth = LABEL_WORTH if is_it else worth
            if visit.replaced != NONE:  # whose part may have faded since
                total = max(own[0] * own[1] + is_it - (visit.replaced == recipe.of), 0.0)
                own[0] = max(own[0], total)
                own[1] = total / own[0] if total else 0.0
            else:
                _add(own, is_it, recipe.last)
    return worth


@inlined
def _add(cell: Floats, value: float, last: float) -> None:
    cell[0] = min(cell[0] + 1, last)
    cell[1] += (value - cell[1]) / cell[0]


@inlined
def _write(recipes: Records, cells: Records, work: Floats) -> None:
    for position, recipe in enumerate(recipes):
        if recipe.kind != SCORES:
            cells[position].weight, cells[position].mean = work[position, 0], work[position, 1]


@inlined
def _value(output: Struct, recipe: Struct, share: float, sent: Floats, work: Floats) -> float:
    weight, mean, before = work[output.cell]
    if output.take == COUNT:
        value = weight
    elif output.take == SUM:
        value = weight * mean
    elif output.take == MEAN:
        value = mean if weight else np.nan
    elif output.take == RATE:
        value = (weight * mean + PRIOR_LABELS * share) / (weight + PRIOR_LABELS)
    elif output.take == SINCE_LAST:
        value = before
    else:
        own = sent[recipe.of]
        own = own if output.recent == NONE or np.isnan(own) else work[output.recent, 1]
        value = own - before if output.take == DIFFERENCE else own / before
    # Until the first waits end in their default, the labels are far fewer than they will be.
    is_early = recipe.kind == LABELS and share == 1
    return float(value if abs(value) < MOST_SINGLE and not is_early else np.nan)

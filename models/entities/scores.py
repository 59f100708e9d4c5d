"""The model's own earlier scores for each entity.

One event's score is an input for its entity's next, which may be in the same batch. So these cells
are read and written by the model's kernel, and the histories' only tells it where they are.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Records
from granulo.models.entities.table import CELL
from granulo.models.preprocessing import ScaledBatch
from granulo.models.runtime.kernel import inlined
from granulo.models.runtime.pinning import Pinned

SCORE = np.dtype([("column", "<i8"), ("label", "<i8"), ("last", "<f8")])
# A row's cell, or NONE; the row that has its earlier score, or NONE; whether its slot has just
# changed hands; and whether the row counts.
PLACE = np.dtype([("cell", "<i8"), ("source", "<i8"), ("is_new", "?"), ("counts", "?")], align=True)


class EarlierScores(NamedTuple):
    columns: Records
    places: Records  # row by column
    cells: Records


NO_SCORES = Pinned(EarlierScores(np.zeros(0, SCORE), np.zeros((0, 0), PLACE), np.zeros(0, CELL)))


@inlined
def recall_scores(scores: EarlierScores, batch: ScaledBatch, row: int) -> None:
    """Fill them into a row. One that comes again has those that it had then."""
    for position, own in enumerate(scores.columns):
        place = scores.places[row, position]
        if place.is_new:
            scores.cells[place.cell].weight = scores.cells[place.cell].mean = 0
        score = np.nan if place.source == NONE else batch.middle[place.source, own.column]
        if place.source == NONE and place.cell != NONE and scores.cells[place.cell].weight:
            score = scores.cells[place.cell].mean
        for values in (batch.low, batch.high, batch.middle):
            values[row, own.column] = score


@inlined
def note_scores(scores: EarlierScores, row: int, probability: Floats) -> None:
    for position, own in enumerate(scores.columns):
        place = scores.places[row, position]
        if place.counts and 0 <= own.label < len(probability):
            cell = scores.cells[place.cell]
            cell.weight = min(cell.weight + 1, own.last)
            cell.mean += (probability[own.label] - cell.mean) / cell.weight

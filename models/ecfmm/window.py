"""The latest labelled events, kept for the next fit."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Columns, Floats, Ints
from granulo.models.state import padded


class Window(NamedTuple):
    """It is a ring, so that an event changes little of the stored state."""

    low: Floats
    high: Floats
    labels: Ints  # NONE in a row that is empty
    added: Ints  # a single count

    @classmethod
    def empty(cls, rows: int, columns: int) -> "Window":
        low, high = np.zeros((2, rows, columns))
        return cls(low, high, np.full(rows, NONE), np.zeros((), np.int64))

    def add(self, low: Floats, high: Floats, labels: Ints) -> None:
        size = len(self.labels)
        rows = (self.added + np.arange(len(labels)))[-size:] % size
        self.low[rows], self.high[rows] = low[-size:], high[-size:]
        self.labels[rows] = labels[-size:]
        self.added[...] += len(labels)

    def take_back(self, low: Floats, label: int) -> None:
        """Empty a row that has these values and this label, if there is one."""
        is_same = ((self.low == low) | (np.isnan(self.low) & np.isnan(low))).all(axis=1)
        self.labels[np.flatnonzero(is_same & (self.labels == label))[:1]] = NONE

    def events(self) -> tuple[Floats, Floats, Ints]:
        """Return them, oldest first."""
        rows = np.roll(np.arange(len(self.labels)), -int(self.added))
        rows = rows[self.labels[rows] != NONE]
        return self.low[rows], self.high[rows], self.labels[rows]

    def with_columns(self, columns: Columns, width: int, rows: int) -> "Window":
        low, high, labels = self.events()
        low, high = padded(low, width, axis=1), padded(high, width, axis=1)
        low[:, columns.indices] = high[:, columns.indices] = np.where(columns.indicator, 0, np.nan)
        window = Window.empty(rows, width)
        window.add(low, high, labels)
        return window

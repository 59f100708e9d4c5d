"""A part of the plane, drawn in terminal cells."""

import math

from rich.text import Text


class Canvas:
    def __init__(self, width: int, height: int, extent: tuple[float, float]) -> None:
        self._width, self._height, self._extent = width, height, extent
        self._cells: dict[tuple[int, int], tuple[str, str]] = {}

    def mark(self, x: float, y: float, glyph: str, style: str) -> None:
        self._cells[self._cell(x, y)] = glyph, style

    def curve(self, points: dict[float, float], glyph: str, style: str) -> None:
        """Each column shows the last of its points that is not NaN."""
        cells = dict(self._cell(x, y) for x, y in points.items() if not math.isnan(y))
        self._cells |= dict.fromkeys(cells.items(), (glyph, style))

    def rule(self, x: float, title: str) -> None:
        """Draw a line from top to bottom, with a title beside its foot."""
        column, _ = self._cell(x, 0)
        self._cells |= {(column, row): ("┊", "dim") for row in range(self._height)}
        for at, letter in enumerate(title, column + 1):
            self._cells[at, self._height - 1] = letter, "dim"

    def box(self, low: list[float], high: list[float], style: str) -> None:
        (left, bottom), (right, top) = self._cell(*low), self._cell(*high)
        if left == right or top == bottom:
            self._cells[left, top] = "□", style
            return
        for column in range(left, right):
            self._cells[column, top] = self._cells[column, bottom] = "─", style
        for row in range(top, bottom):
            self._cells[left, row] = self._cells[right, row] = "│", style
        corners = (left, top), (right, top), (left, bottom), (right, bottom)
        self._cells |= {cell: (glyph, style) for cell, glyph in zip(corners, "╭╮╰╯", strict=True)}

    def text(self) -> Text:
        return Text("\n", no_wrap=True).join(
            Text.assemble(*(self._cells.get((column, row), " ") for column in range(self._width)))
            for row in range(self._height)
        )

    def _cell(self, x: float, y: float) -> tuple[int, int]:
        """What lies outside is drawn on the edge."""
        low, high = self._extent
        across, up = (min(max((value - low) / (high - low), 0), 1) for value in (x, y))
        return round(across * (self._width - 1)), round((1 - up) * (self._height - 1))

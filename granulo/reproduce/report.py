"""A Markdown report with its figures, in which users' names stay text."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from granulo.cli.terminal import printable
from granulo.pipeline.errors import PipelineError

MARKUP = re.compile(r"[\\`*_\[\]<>|&$~]")
PANEL_INCHES = 3.3, 2.9
DOTS_PER_INCH = 100


class Report:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._blocks = ["# The papers' experiments"]
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)

    @property
    def text(self) -> str:
        return "\n\n".join(self._blocks)

    def section(self, title: str, note: str) -> None:
        self._blocks += [f"## {title}", note]

    def paragraph(self, text: str) -> None:
        self._blocks.append(text)

    def table(self, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Add a table that is padded, so that it can be read in a terminal too."""
        cells = [[MARKUP.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in (head, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
        self._blocks.append("\n".join(f"| {line} |" for line in lines))

    @contextmanager
    def figure(self, name: str, caption: str, rows: int, columns: int) -> Iterator[Any]:
        """Give a grid of axes to draw on, and then save it."""
        width, height = PANEL_INCHES
        with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
            figure = Figure((width * columns, height * rows), layout="constrained")
            yield figure.subplots(rows, columns, squeeze=False)
            with self._writing(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the name
                figure.savefig(self._folder / f"{name}.png", dpi=DOTS_PER_INCH)
        self._blocks.append(f"![{caption}]({name}.png)")

    def save(self) -> Path:
        path = self._folder / "report.md"
        with self._writing():
            path.write_text(f"{self.text}\n", encoding="utf-8")
        return path

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PipelineError(
                f"can't write to {self._folder}: {error.strerror}; choose another --out"
            ) from error

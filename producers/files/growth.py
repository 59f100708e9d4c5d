"""A limit on what a small file may unpack to, so that it can't exhaust memory."""

from pathlib import Path

from granulo.producers.source import SourceError

FREE_BYTES = 2**25
FREE_ROW_BYTES = 100_000  # since wide tables of zeros pack very tightly
MOST_RATIO = 50  # real text packs far less tightly


class GrowthLimit:
    """It holds by how many bytes the latest rows have gone over what rows may take."""

    def __init__(self, path: str | Path, row_bytes: int = FREE_ROW_BYTES) -> None:
        self._size = Path(path).stat().st_size if Path(path).is_file() else None
        self.most = max(FREE_BYTES, MOST_RATIO * (self._size or 0))  # however few rows it has
        self._row_bytes, self._excess = row_bytes, 0

    def check(self, size: float, rows: int = 0) -> None:
        """Stop if that many rows can't take that many bytes."""
        if self._size and size > max(self.most, self._row_bytes * rows):
            raise SourceError(
                f"its {self._size:,} bytes unpack to {size:,.0f} or more, which could exhaust "
                "memory. If it really holds that much, save it as plain CSV or JSON Lines"
            )

    def add(self, size: int, rows: int = 1) -> None:
        self._excess = max(self._excess + size - self._row_bytes * rows, 0)
        self.check(self._excess)

"""Finding a benchmark's files, and printing its results as a Markdown table."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def files_in(paths: Iterable[Path]) -> dict[str, Path]:
    """By their names, without suffixes."""
    files = [
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    return {file.name.partition(".")[0]: file for file in files}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings: str) -> None:
    print()
    print_row(*headings)
    print(f"|{'---|' * len(headings)}")


def print_by_stream(
    files: dict[str, Path], measure: Callable[[Path], Sequence[Any]], *headings: str
) -> None:
    """The files are measured in parallel. Counts end with their sums, and others with means."""
    print_header("Stream", *headings)
    with ProcessPoolExecutor() as pool:
        table = np.array(list(pool.map(measure, files.values())))
    are_counts = np.issubdtype(table.dtype, np.integer)
    last, summary = ("**all**", table.sum(0)) if are_counts else ("**mean**", table.mean(0))
    for name, figures in zip([*files, last], [*table, summary], strict=True):
        print_row(name, *(format(figure, "," if are_counts else ".2f") for figure in figures))

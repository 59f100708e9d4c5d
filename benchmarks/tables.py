"""Finding a benchmark's files, and printing its results as a Markdown table."""

from collections.abc import Iterable
from pathlib import Path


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

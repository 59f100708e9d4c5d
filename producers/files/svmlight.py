"""svmlight, or LIBSVM. Only its last line settles how many features it has, so it is read whole."""

import io
import re
from bisect import bisect
from collections.abc import Iterator

import numpy as np
import pyarrow

from granulo.producers.blocks import rows_in_block
from granulo.producers.source import Damaged, SourceError, unreadable
from granulo.producers.tables.columns import Role
from granulo.producers.tables.events import Chunk
from granulo.producers.tables.table import Table

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
EXAMPLE = re.compile(rf"{NUMBER}(?:\s+qid:\d+)?(?P<pairs>(?:\s+\d+:(?:{NUMBER}|nan))*+)", re.ASCII)
MOST_FEATURES = 10_000  # each event has them all, as a feature that is left out is 0


def is_svmlight(line: str) -> bool:
    return bool((match := EXAMPLE.fullmatch(_without_comment(line))) and match["pairs"])


def read_svmlight(lines: Iterator[str]) -> Table:
    from sklearn.datasets import load_svmlight_file  # takes a second

    text, is_whole = io.BytesIO(), dict[int, bool]()
    for number, line in enumerate(map(_without_comment, lines), start=1):
        if line:  # the library would stop at a damaged line, without saying which
            is_whole[number] = bool(EXAMPLE.fullmatch(line))
            text.write(f"{line}\n".encode() if is_whole[number] else b"")
    if not text.tell():
        raise SourceError("it has no svmlight line, with one class and then index:value pairs")
    text.seek(0)
    try:
        matrix, labels = load_svmlight_file(text, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise unreadable(error, "svmlight") from error
    used, positions = np.unique(matrix.indices, return_inverse=True)
    if len(used) > MOST_FEATURES:
        raise SourceError(f"it has {len(used):,} features; keep at most {MOST_FEATURES:,}")

    shape = len(labels), len(used)
    matrix = type(matrix)((matrix.data, positions, matrix.indptr), shape)
    numbers = np.array([number for number in is_whole if is_whole[number]])
    problem = "it is not one class and then index:value pairs"
    damaged = [Damaged(number, problem) for number in is_whole if not is_whole[number]]

    def chunks() -> Iterator[Chunk]:
        size, done = rows_in_block(len(used)), 0
        for start in range(0, len(numbers), size):
            rows = slice(start, start + size)
            end = numbers[rows.stop] if rows.stop < len(numbers) else np.inf
            before, done = done, bisect(damaged, end, key=lambda row: row.line)
            columns = [labels[rows], *matrix[rows].toarray().T]
            yield Chunk(numbers[rows], list(map(pyarrow.array, columns)), damaged[before:done])

    names = ["label", *(f"x{index}" for index in used)]
    declared = dict.fromkeys(range(1, len(names)), Role.NUMBER)
    return Table(names, chunks(), "svmlight", declared, len(is_whole))


def _without_comment(line: str) -> str:
    return line.partition("#")[0].strip()

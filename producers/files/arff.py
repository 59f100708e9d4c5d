"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import chain

import arff

from granulo.producers.columns import Role
from granulo.producers.source import Damaged, SourceError
from granulo.producers.tables import Lines, Table

HEADER_LINES = 100_000
DATE_ATTRIBUTE = re.compile(r"""(\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.I)


def read_arff(lines: Iterator[str]) -> Table:
    header = []
    for line in lines:
        # The library has no date type. As text, a date is recognised like one in any table.
        header.append(DATE_ATTRIBUTE.sub(r"\1string", line.replace("\t", " ")))
        if line.strip().lower() == "@data" or len(header) == HEADER_LINES:
            break
    try:
        attributes = arff.loads("".join(header))["attributes"]
    except arff.ArffException as error:
        raise SourceError(f"its ARFF header can't be read: {_explain(error)}") from error
    declared = {
        i: Role.CATEGORY for i, (_, kind) in enumerate(attributes) if isinstance(kind, list)
    }
    names = [name for name, _ in attributes]
    return Table(names, _rows(header, lines), "ARFF", declared, is_missing="".__eq__)


def _rows(header: list[str], lines: Iterator[str]) -> Lines:
    number = len(header)

    def data() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield line.strip().removesuffix(",")

    remaining = data()
    while True:  # the decoder ends at a bad row, so a new one takes over after it
        try:
            for values in arff.load(chain(header, remaining), return_type=arff.DENSE_GEN)["data"]:
                yield number, [_cell(value) for value in values]
        except (arff.ArffException, ValueError, OverflowError) as error:
            yield Damaged(number, _explain(error))
        else:
            return


def _cell(value: object) -> str:
    return "" if value is None else str(value)


def _explain(error: Exception) -> str:
    """In the library's words, less its line number, which is only right in the header."""
    return re.sub(r",? (at|in) line %d", "", getattr(error, "message", str(error)))[:200]

"""Weka's ARFF, dense or sparse."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import arff

from granulo.producers.source import Damaged, SourceError
from granulo.producers.tables.columns import Role
from granulo.producers.tables.table import Lines, Table, chunks_of

HEADER_LINES = 100_000
QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
ATTRIBUTE = rf"^(\s*@attribute\s+(?:{QUOTED}|\S+)\s+)"
# What Weka reads and the library does not. It would also cut an integer attribute's fractions.
DATE = re.compile(rf"{ATTRIBUTE}date\b.*", re.IGNORECASE)
NUMERIC = re.compile(rf"{ATTRIBUTE}(?:numeric|real|integer)\b.*", re.IGNORECASE)
COMMENTED = re.compile(rf"((?:{QUOTED}|\d%(?=\s*(?:[,}}]|$))|[^%'\"])*+)%")  # but 50% is a value
WEIGHT = re.compile(r"[,\s]\{\s*[\d.eE+-]+\s*\}$")


def read_arff(lines: Iterator[str]) -> Table:
    header = []
    for line in map(_without_comment, lines):
        # As text, a date is recognised like one in any table.
        header.append(NUMERIC.sub(r"\1numeric", DATE.sub(r"\1string", line.replace("\t", " "))))
        if line.lower() == "@data" or len(header) == HEADER_LINES:
            break
    try:
        attributes = arff.load(header)["attributes"]
    except arff.ArffException as error:
        raise SourceError(f"its ARFF header can't be read: {_explain(error)}") from error
    declared = {
        position: Role.TEXT if kind == "STRING" else Role.CATEGORY
        for position, (_, kind) in enumerate(attributes)
        if kind != "NUMERIC"
    }
    names = [name for name, _ in attributes]
    return Table(
        names, chunks_of(_rows(header, lines), len(names)), "ARFF", declared, is_missing="".__eq__
    )


def _without_comment(line: str) -> str:
    match = COMMENTED.match(line) if "%" in line else None
    return (match[1] if match else line).strip()


def _rows(header: list[str], lines: Iterator[str]) -> Lines:
    number = len(header)

    def data() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            row = _without_comment(line)
            yield (WEIGHT.sub("", row).rstrip() if row.endswith("}") else row).removesuffix(",")

    remaining = data()
    while True:  # the decoder ends at a bad row, so a new one takes over after it
        try:
            for values in arff.load(chain(header, remaining), return_type=arff.DENSE_GEN)["data"]:
                yield number, [_cell(value) for value in values]
        except (arff.ArffException, ValueError, OverflowError, csv.Error) as error:
            yield Damaged(number, _explain(error))
        else:
            return


def _cell(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _explain(error: Exception) -> str:
    """Give the library's words, less its line number, which is only right in the header."""
    message = getattr(error, "message", None) or str(error)  # its `str` fails on a row with a %
    return re.sub(r",? (at|in) line %d", "", message).replace("%%", "%")[:200]

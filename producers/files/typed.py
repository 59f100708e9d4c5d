"""Cells from a format whose values have types of their own."""

from collections.abc import Iterable, Sequence

from granulo.producers.tables.columns import Role


def as_cell(value: object) -> str:
    if type(value) is bool:
        return str(value).lower()
    return "" if value is None else str(value).strip()


def text_columns(rows: Iterable[Sequence[object]]) -> dict[int, Role]:
    """Those that hold nothing but text, so that a code such as 007 stays one."""
    is_text: dict[int, bool] = {}
    for row in rows:
        for position, value in enumerate(row):
            if value is not None:
                is_text[position] = is_text.get(position, True) and isinstance(value, str)
    return {position: Role.TEXT for position in is_text if is_text[position]}

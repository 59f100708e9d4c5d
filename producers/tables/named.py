"""The columns that the `fields` settings name. What a flag says of a column wins."""

import logging

from granulo.pipeline.decoding.places import is_within
from granulo.pipeline.inputs.time_columns import time_parts
from granulo.pipeline.settings import Fields
from granulo.producers.source import SourceError, TableOptions, errors_in
from granulo.producers.tables.columns import Column, Role, find_column

log = logging.getLogger(__name__)


def named_columns(columns: list[Column], options: TableOptions) -> dict[str, Column]:
    """Give them by their part. One whose part a flag gives to another column is left out."""
    fields, named = options.fields or Fields(), {}
    flags = {"label": options.label, "ts": options.time, "incumbent": options.incumbent}
    times = time_parts(options.time, {column.name for column in columns}) if options.time else []
    given = options.label, *times, options.incumbent, *options.ignore
    flagged = [find_column(columns, one) for one in given if one]
    for part in ("id", "stream", *flags):
        if part not in fields.model_fields_set or not (path := getattr(fields, part)):
            continue
        is_replaced = flags.get(part) or (part == "label" and options.no_label)
        try:
            with errors_in(f"fields.{part}"):
                column = find_column(columns, path)
        except SourceError:
            if is_replaced or (part == "label" and options.has_label_file):
                continue
            raise
        if column in flagged:
            continue
        if is_replaced:
            column.role = Role.IGNORED
        else:
            named[part] = column
    return named


def leave_out_others(columns: list[Column], undecided: list[Column], fields: Fields) -> None:
    """Follow `fields.features` and `fields.ignore`."""
    for setting in "features", "ignore":
        for path in getattr(fields, setting):
            if not any(is_within(column.name, [path]) for column in columns):
                log.warning("fields.%s names %r, but the table has no such column.", setting, path)
    for column in undecided:
        is_wanted = is_within(column.name, fields.features)
        if not column.is_forced and (not is_wanted or is_within(column.name, fields.ignore)):
            column.role = Role.IGNORED

"""Reading a file of labels by `label_fields`, as a worker reads a topic of them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import Floats
from granulo.pipeline.decoding.decoder import RecordReader
from granulo.pipeline.decoding.values import SKIPPED
from granulo.pipeline.formats.documents import label_paths
from granulo.pipeline.formats.schema import name_fields
from granulo.pipeline.inputs.meanings import parse_time
from granulo.pipeline.inputs.time_columns import time_form
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.blocks import DAMAGED, LABEL, Block, Blocks
from granulo.producers.disturbances.verbatim import parts_of
from granulo.producers.files.formats import read_file
from granulo.producers.packed import Packed
from granulo.producers.source import (
    Damaged,
    LabelColumns,
    Source,
    SourceError,
    TableOptions,
    errors_in,
)

SAMPLE_TIMES = 1_000  # that show which part of a date is the day


class LabelFile(NamedTuple):
    """It holds all of a file's labels, in the order of their times, or else in the file's."""

    name: str
    source: Source  # which has been read
    labels: Block
    times: Floats | None
    damaged: Block


def read_labels(
    data: Any, settings: ProcessorSettings, like: TableOptions | None = None
) -> LabelFile:
    """Read a file's path, or an Arrow table. Its dates and quotes are `like` the events'."""
    wanted = _wanted(settings)
    names = name_fields(settings.fields, settings.label_fields)
    options = TableOptions(label_columns=wanted, name_fields=names)
    if like:
        options = replace(options, date_order=like.date_order, quotes=like.quotes)
    if isinstance(data, str):
        name, source = data, read_file(data, options, has_fields=True)
    else:
        from granulo.producers.tables.frames import read_frame  # pyarrow takes a while to import

        with errors_in(name := "the labels"):
            source = read_frame(data, options)
    blocks = _decoded(source.blocks, settings) if source.is_verbatim else source.blocks
    rows = Block.joined(list(blocks))
    is_damaged = rows.kinds == DAMAGED
    labels, damaged = rows[~is_damaged], rows[is_damaged]
    reasons = dict(
        zip(damaged.lines.tolist(), map(bytes.decode, damaged.text.spans()), strict=True)
    )
    if always := settings.label_fields.always:
        labels = replace(labels, label=Packed.of([always])[np.zeros(len(labels), np.int64)])

    times = _seconds(labels.ts.tolist())
    is_timed = "ts" in wanted.needed or not np.isnan(times).all()
    is_usable = np.ones(len(labels), np.bool_)
    for part, path in (
        wanted.needed | ({"ts": label_paths(settings).ts} if is_timed else {})
    ).items():
        is_given = ~np.isnan(times) if part == "ts" else getattr(labels, part).is_given
        what = "no time that can be read" if part == "ts" else "nothing"
        problem = f"the label has {what} at {path!r}; check label_fields.{part}"
        reasons |= dict.fromkeys(labels.lines[is_usable & ~is_given].tolist(), problem)
        is_usable &= is_given
    if not is_usable.any():
        why = [f"{source.numbered_by} {n}: {why}" for n, why in sorted(reasons.items())[:1]]
        raise SourceError(". ".join([f"{name} has no usable label", *why]))
    order = np.flatnonzero(is_usable)[times[is_usable].argsort(kind="stable")]
    damaged = Block.of_rows([Damaged(n, f"in {name}, {why}") for n, why in sorted(reasons.items())])
    return LabelFile(name, source, labels[order], times[order] if is_timed else None, damaged)


def _wanted(settings: ProcessorSettings) -> LabelColumns:
    paths, own = label_paths(settings), settings.label_fields
    needed = {"entity": own.entity} if own.entity else {"id": paths.id}
    optional = {"stream": paths.stream} if paths.stream else {}
    (needed if own.entity or own.ts else optional)["ts"] = paths.ts
    return LabelColumns(needed if own.always else needed | {"label": paths.label}, optional)


def _decoded(blocks: Blocks, settings: ProcessorSettings) -> Blocks:
    # The file has been turned into JSON, whatever the topics hold.
    plain: dict[str, Any] = dict.fromkeys(("schema_file", "label_schema_file"))
    plain |= {} if settings.format == "debezium" else {"format": None}
    reader = RecordReader(settings.model_copy(update=plain), None)
    for block in blocks:
        records, lines = block.records(None), block.lines
        records.table["is_label"] = True
        for values in reader.read(records):
            own, lines = np.split(lines, [len(values.table.items)])
            parts: dict[str, Any] = dict(parts_of(values))
            is_label = values.table.items["kind"] != SKIPPED
            is_label[list(values.refusals)] = False
            yield Block.of(own, LABEL, **parts)[is_label]
            yield Block.of_rows([Damaged(own[at], str(why)) for at, why in values.refusals.items()])


def _seconds(given: list[Any]) -> Floats:
    form = time_form([one for one in given[:SAMPLE_TIMES] if isinstance(one, str)])
    return np.array([parse_time(one, form or "unknown") for one in given], float)

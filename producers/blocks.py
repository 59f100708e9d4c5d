"""A source's rows, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Ints
from granulo.pipeline.decoding.values import PARTS
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record, Records
from granulo.producers.packed import Packed, concatenated, maps, stacked
from granulo.producers.source import Damaged, SourceError

Item = TypeVar("Item")
Paths = Sequence[str | None]

# What a row is. An added label is a delayed one, which the source had no row for.
EVENT, LABEL, ADDED_LABEL, VERBATIM, DAMAGED = range(5)
FIELDS = "id", "features", "label", "ts", "incumbent", "stream", "entity"  # of Granulo's own form
BLOCK_ROWS = 8192
BLOCK_CELLS = 2**19


class Origin(NamedTuple):
    """It holds where a row was read from a topic, and its record as a worker would get it."""

    partition: int
    key: bytes | None  # that names its stream, if it is from an events topic
    record: Record


@dataclass(frozen=True, slots=True)
class Block:
    """A block holds rows of a source, with a column for each of their parts.

    Events and labels have the fields of Granulo's own form. A verbatim row is a record in any
    format, which only the processor reads. A damaged row could not be read at all.
    """

    lines: Ints  # in a file; a topic's offsets; otherwise the events' numbers
    kinds: NDArray[np.int8]
    origins: NDArray[np.object_]  # None unless it is from a topic
    text: Packed  # not MessagePack: a verbatim row's bytes, or why a row is damaged
    id: Packed
    features: Packed
    label: Packed
    ts: Packed
    incumbent: Packed
    stream: Packed
    entity: Packed  # that a ticket names
    hidden_label: Packed

    @classmethod
    def of(cls, lines: Sequence[int] | Ints, kind: int = EVENT, **given: Any) -> "Block":
        """The columns that are not given are missing."""
        rows = len(lines)
        columns: Any = dict.fromkeys((*FIELDS, "text", "hidden_label"), Packed.missing(rows))
        plain = {"kinds": np.full(rows, kind, np.int8), "origins": np.empty(rows, object)}
        return cls(np.asarray(lines, np.int64), **columns | plain | given)

    @classmethod
    def of_rows(cls, rows: Sequence["tuple[int, bytes, Origin | None] | Damaged"]) -> "Block":
        """Take verbatim rows, each with its line and origin, and damaged ones."""
        kinds = np.array([DAMAGED if isinstance(r, Damaged) else VERBATIM for r in rows], np.int8)
        whole = [
            (r.line, r.reason.encode(errors="replace"), None) if isinstance(r, Damaged) else r
            for r in rows
        ]
        origins = np.fromiter((origin for _, _, origin in whole), object)
        text = Packed.of_bytes([text for _, text, _ in whole])
        return cls.of([line for line, _, _ in whole], kinds=kinds, origins=origins, text=text)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        blocks = blocks or [cls.of([])]
        columns: Any = ([getattr(block, field.name) for block in blocks] for field in fields(cls))
        join: Any = {Packed: concatenated, np.ndarray: np.concatenate}
        return cls(*(join[type(parts[0])](parts) for parts in columns))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def is_event(self) -> Flags:
        return np.equal(self.kinds, EVENT)

    @property
    def is_packed(self) -> Flags:
        """It is an event or a label."""
        return self.kinds < VERBATIM

    def documents(self) -> Packed:
        """Give the events and labels in Granulo's own form, end to end."""
        names = [name for name in FIELDS if getattr(self, name).is_given.any()] or ["id"]
        return maps(names, stacked([getattr(self, name) for name in names]))

    def values(self, paths: Paths | None = None, ticket_paths: Paths | None = None) -> list[bytes]:
        """Give each row as on a topic. With `paths`, of `PARTS`, each path is made one name.

        Those of a ticket end with the path of its entity.
        """
        values, rows = self.text.spans(), np.flatnonzero(self.is_packed)
        for row, document in zip(rows.tolist(), self[rows].documents().tolist(), strict=True):
            given = {name: value for name, value in document.items() if value is not None}
            own = ticket_paths if "entity" in given else paths
            values[row] = msgspec.json.encode(_flat(given, own) if own else given)
        return values

    def runs(self) -> Iterator[tuple[int, "Block"]]:
        """Cut it into blocks that each make one partition's `Records`."""
        groups = {0: self}
        if self.origins[0]:
            partitions = np.array([origin.partition for origin in self.origins])
            groups = {p: self[partitions == p] for p in dict.fromkeys(partitions.tolist())}
        for partition, block in groups.items():
            cuts = np.flatnonzero(np.diff(block.is_packed)) + 1
            for start, end in pairwise([0, *cuts.tolist(), len(block)]):
                yield partition, block[start:end]

    def records(self, key: bytes | None, offset: int = 0) -> Records:
        """Make records of a run. A topic's keep their keys, and their offsets where they can."""
        is_packed = bool(self.is_packed[0])
        values = self.documents() if is_packed else self.text.compact()
        if not self.origins[0]:
            records = Records.packed(values.data, values.ends, key, offset)
            return replace(records, is_packed=is_packed)
        steps = np.arange(len(self))
        offsets = np.maximum.accumulate(np.maximum(self.lines - steps, offset)) + steps
        rows = zip(self.origins, offsets.tolist(), values.spans(), strict=True)
        made = (msgspec.structs.replace(o.record, offset=n, value=v) for o, n, v in rows)
        return Records.of(made, is_packed)


Blocks = Iterator[Block]


def _flat(document: dict[str, Any], paths: Paths) -> dict[str, Any]:
    """Only Granulo's own form can mark a value as a category."""
    parts = zip(paths, (*PARTS, "entity"), strict=False)
    return {path: document[part] for path, part in parts if path and part in document} | {
        name: value.get("category", value) if type(value) is dict else value
        for name, value in document.get("features", {}).items()
    }


def rows_in_block(width: int) -> int:
    return max(min(BLOCK_CELLS // max(width, 1), BLOCK_ROWS), 1)


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """What came before an error is given before it."""
    remaining = iter(items)
    while True:
        batch: list[Item] = []
        try:
            batch.extend(islice(remaining, size))
        except (PipelineError, SourceError):
            if batch:
                yield batch
            raise
        if not batch:
            return
        yield batch

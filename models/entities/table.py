"""The entities that a stream remembers, in hash tables of bounded size.

Each kind of entity, such as cards or pairs of a card and a merchant, has a table. They lie end to
end in the same arrays. A slot has a key, a head, and a few cells, each of which is a fading mean.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Floats, Ints, Records, Struct
from granulo.models.runtime.kernel import entry, inlined

# The first two say when it last changed. A key can't be taken apart, so `tags` has the low bits of
# each part's code, by which all the pairs of one entity can be found.
HEAD = np.dtype([("time", "<f8"), ("number", "<u4"), ("worth", "<f4"), ("tags", "<i8")])
TAG_BITS = 62  # which its parts share
CELL = np.dtype([("weight", "<f4"), ("mean", "<f4")])
TABLE = np.dtype([(name, "<i8") for name in ("slots", "width", "held", "first", "first_cell")])
FREE = 0  # in place of a key
REACH = 32  # slots from its own, within which an entity is kept


class Tables(NamedTuple):
    """It holds the slots of all the tables. A search ends at the first free one."""

    tables: Records
    keys: Ints
    heads: Records
    cells: Records

    @classmethod
    def blank(cls, slots: list[int], widths: list[int]) -> "Tables":
        tables = np.zeros(len(slots), TABLE)
        tables["slots"], tables["width"] = slots, widths
        cells = tables["slots"] * tables["width"]
        tables["first"] = tables["slots"].cumsum() - tables["slots"]
        tables["first_cell"] = cells.cumsum() - cells
        count = sum(slots)
        return cls(
            tables, np.zeros(count, np.int64), np.zeros(count, HEAD), np.zeros(cells.sum(), CELL)
        )

    def copy_table(self, table: int, old: "Tables", source: int, cells: list[int]) -> None:
        """`cells` has the old position of each of a slot's cells, or NONE."""
        ours, theirs = self.tables[table], old.tables[source]
        if ours["slots"] != theirs["slots"] or cells != list(range(theirs["width"])):
            _copy_table(self, table, old, source, np.array(cells, np.int64))
            return
        ours["held"] = theirs["held"]
        for target, values in zip(self.bytes_of(table), old.bytes_of(source), strict=True):
            target[:] = values

    def drop(self, table: int, part: int, parts: int, codes: Floats) -> None:
        """Drop the entities that have one of these codes for that part, and close the gaps."""
        slots, width, _, first, _ = self.tables.item(table)
        bits, keys = TAG_BITS // parts, self.keys[first:][:slots]
        tags, mask = self.heads["tags"][first:][:slots] >> bits * part, (1 << bits) - 1
        if (goes := np.isin(tags & mask, codes.astype(np.int64) & mask) & (keys != FREE)).any():
            keys[goes], rest = FREE, Tables.blank([slots], [width])
            _copy_table(rest, 0, self, table, np.arange(width))
            self.copy_table(table, rest, 0, list(range(width)))

    def bytes_of(self, table: int) -> list[Bytes]:
        slots, width, _, first, cell = self.tables.item(table)
        own = (
            self.keys[first:][:slots],
            self.heads[first:][:slots],
            self.cells[cell:][: slots * width],
        )
        return [array.view(np.uint8) for array in own]


def slot_bytes(width: Ints) -> Ints:
    return 8 + HEAD.itemsize + CELL.itemsize * width


@inlined
def find(tables: Tables, table: Struct, key: int, number: int) -> int:
    """Returns the key's slot, or else a free one, or else that of the least useful entity."""
    start = place = ((key >> 32) & 0xFFFFFFFF) * int(table.slots) >> 32
    for _ in range(min(REACH, table.slots)):
        if tables.keys[table.first + place] == key or tables.keys[table.first + place] == FREE:
            return int(table.first + place)
        place = place + 1 if place + 1 < table.slots else 0
    least, chosen = np.inf, 0
    for step in range(min(REACH, table.slots)):
        head = tables.heads[table.first + (start + step) % table.slots]
        use = head.worth / (events_since(head, number) + 1)
        least, chosen = (use, step) if use < least else (least, chosen)
    return int(table.first + (start + chosen) % table.slots)


@inlined
def tags_of(parts: Ints, sent: Floats) -> int:
    """`parts` has an entity's columns, filled up with NONE."""
    count = tags = 0
    for column in parts:
        count += column != NONE
    for part in range(count):
        bits = TAG_BITS // count
        tags |= (int(sent[parts[part]]) & ((1 << bits) - 1)) << bits * part
    return tags


@inlined
def first_cell(table: Struct, slot: int) -> int:
    return int(table.first_cell + (slot - table.first) * table.width)


@inlined
def events_since(head: Struct, number: int) -> int:
    """A head has only the low bits of its event's number."""
    return int(np.int64(np.uint32(number - np.int64(head.number))))


@entry
def _copy_table(new: Tables, target: int, old: Tables, source: int, cells: Ints) -> None:
    table, before = new.tables[target], old.tables[source]
    for was in range(before.first, before.first + before.slots):
        if old.keys[was] != FREE:
            slot = find(new, table, old.keys[was], int(np.int64(old.heads[was].number)))
            table.held += new.keys[slot] == FREE
            new.keys[slot], new.heads[slot] = old.keys[was], old.heads[was]
            for position, cell in enumerate(cells):
                if cell != NONE:
                    own = old.cells[first_cell(before, was) + cell]
                    new.cells[first_cell(table, slot) + position] = own

"""The predictions topic's records, which a kernel writes as JSON."""

import struct
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from granulo.models.arrays import NONE, Bytes, Flags, Floats, Ints, Records, Struct
from granulo.models.forecasts import MOST_RANKS, MOST_REASONS
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import brief_entry, checked, kernel
from granulo.models.state import padded
from granulo.pipeline.decoding.packed import WHOLE, read_head, spell_whole, unpack, write_digits
from granulo.pipeline.decoding.places import FEATURE
from granulo.pipeline.decoding.readings import NO_CATEGORY, reading_of, scalar_of
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.inputs.meanings import as_category
from granulo.pipeline.scoring import published as at_
from granulo.pipeline.scoring.batch import TOLD, Names, Texts
from granulo.pipeline.scoring.published import DECIMALS, PROBABILITY_DECIMALS

ENCODER = msgspec.json.Encoder()  # orjson would keep 4 kB of memory for each short record
PIECES = (
    *('{"stream":', ',"id":', ',"partition":', ',"offset":', ',"model":', ',"version":"v'),
    *('","prediction":', ',"confidence":', ',"probabilities":'),
    *(',"reasons":', '{"feature":', ',"value":', ',"effect":', ',"granule":'),
    *(',"outlier":false,"outlier_score":', ',"outlier":true,"outlier_score":', "null"),
)
STREAM, ID, PARTITION, OFFSET, MODEL, VERSION, PREDICTION, CONFIDENCE, PROBABILITIES = range(9)
REASONS, NAME, VALUE, EFFECT, GRANULE, USUAL, OUTLIER, NULL = range(9, len(PIECES))
FIXED, FIXED_ENDS, _ = Texts.of([piece.encode() for piece in PIECES])
QUOTE, COMMA, MINUS, POINT, COLON, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN, CLOSE = b'",-.:\\[]{}'
ESCAPE, HEX = (np.frombuffer(text, np.uint8) for text in (b"\\u00", b"0123456789abcdef"))
NAMES = 3 + MOST_RANKS + MOST_REASONS  # that one prediction can have
FIXED_BYTES = 2_500  # of all else but its id and its categories, at the most
USUAL_BYTES = 400  # of a prediction
NO_PLACE = -1
BYTE, INT = np.dtype(np.uint8), np.dtype(np.int64)


class Lines(NamedTuple):
    data: Bytes
    ends: Ints
    positions: Ints  # of the record that each is for


class Predicted(NamedTuple):
    """It holds some of one stream's rows of `published.py`."""

    names: Names
    rows: Floats
    version: int  # before their batch
    is_repeat: Flags = np.zeros(0, np.bool_)  # by row of that batch; previews have none


def as_json(values: Values, parts: list[Predicted], partition: int = NO_PLACE) -> Lines:
    """Write these records' predictions. With no partition, they name no Kafka offset."""
    records, table = values.records, values.table
    sources, count = _sources(tuple(records.sources)), sum([len(part.rows) for part in parts])
    out = np.empty(USUAL_BYTES * count + 2 * FIXED_BYTES, BYTE)
    ends, positions, first = np.empty(count, INT), np.empty(count, INT), 0
    given = Given(*table[:3], records.table, sources, partition, id(_as_number), id(_as_category))
    for names, rows, version, is_repeat in parts:
        tell, done = names.tell, 0  # which has to outlive the calls
        own = (
            rows,
            version,
            is_repeat,
            names.texts,
            names.codes,
            len(names.classes),
            id(tell),
            given,
        )
        while (done := _write(out, ends, positions, first, done, *own)) < len(rows):
            out = padded(out, 2 * len(out))
        first += done
    return Lines(out[: ends.item(-1) if count else 0], ends, positions)


class Given(NamedTuple):
    data: Bytes
    items: Records
    values: Records
    records: Records
    sources: Texts
    partition: int
    as_number: int  # these two are the addresses of functions that give JSON
    as_category: int


@lru_cache(maxsize=16)
def _sources(sources: tuple[tuple[str, int], ...]) -> Texts:
    places = (ENCODER.encode({"topic": topic, "partition": number}) for topic, number in sources)
    return Texts.of([b',"source":%b,"offset":' % place[:-1] for place in places])


def _as_number(bits: bytes) -> bytes:
    return ENCODER.encode(struct.unpack("<d", bits)[0])


@lru_cache(maxsize=2**12)
def _as_category(raw: bytes) -> bytes:
    reading = reading_of(value := unpack(raw))
    is_name = reading.code and not reading.flags & NO_CATEGORY
    return ENCODER.encode(as_category(scalar_of(value)) if is_name else None)


@brief_entry
def _write(
    out: Bytes,
    ends: Ints,
    positions: Ints,
    first: int,
    start: int,
    rows: Floats,
    version: int,
    is_repeat: Flags,
    texts: Texts,
    codes: Ints,
    classes: int,
    tell: int,
    given: Given,
) -> int:
    """Write the rows from `start` on, after `first` lines. Returns the next that has no room.

    `texts` has the stream's name and its model's, then the classes', and then the columns'.
    """
    at = ends[first + start - 1] if first + start else 0
    most = FIXED_BYTES + NAMES * texts.longest + given.sources.longest
    earlier = -1  # the batch's rows before this one, each of which made a new version
    for number in range(len(rows)):
        earlier = min(earlier + 1, len(is_repeat))
        while earlier < len(is_repeat) and is_repeat[earlier]:
            earlier += 1
        if number < start:
            continue
        row, whole = rows[number], rows[number].view(np.int64)
        item, record = given.items[whole[at_.POSITION]], given.records[whole[at_.POSITION]]
        if at + most + 6 * (item.end - item.start) > len(out):  # an escape takes six bytes
            return number
        at = _say(out, _name(out, _say(out, at, STREAM), texts, 0), ID)
        if item.id == NONE:
            at = _say(out, at, NULL)
        else:
            at = _id(out, at, given.data, given.values[item.id])
        if given.partition != NO_PLACE:
            at = _whole(out, _say(out, at, PARTITION), given.partition)
            at = _whole(out, _say(out, at, OFFSET), record.offset)
        at = _say(out, _name(out, _say(out, at, MODEL), texts, 1), VERSION)
        at = _say(out, _whole(out, at, version + earlier), PREDICTION)
        label = whole[at_.LABEL]
        at = _say(out, at, NULL) if label == NONE else _name(out, at, texts, 2 + label)
        at = _decimal(out, _say(out, at, CONFIDENCE), row[at_.CONFIDENCE], PROBABILITY_DECIMALS)
        at, opener = _say(out, at, PROBABILITIES), OPEN
        for rank in range(at_.RANKS, len(row), 2):
            if whole[rank] != NONE:
                at = _put(out, _name(out, _put(out, at, opener), texts, 2 + whole[rank]), COLON)
                at, opener = _decimal(out, at, row[rank + 1], PROBABILITY_DECIMALS), COMMA
        at = _put(out, at, CLOSE) if opener == COMMA else _say(out, at, NULL)
        at, opener = _say(out, at, REASONS), OPEN_LIST
        for reason in range(at_.REASONS, at_.RANKS, 3):
            column = whole[reason]
            if column != NONE:
                at = _name(out, _say(out, _put(out, at, opener), NAME), texts, 2 + classes + column)
                at, value = _say(out, at, VALUE), row[reason + 1 : reason + 2]
                if codes[column] == TOLD:
                    at += ask(tell, row, 8 * reason, 8 * reason + 16, out[at:])
                else:
                    at = _value(out, at, value, codes[column], item, given)
                at = _decimal(out, _say(out, at, EFFECT), row[reason + 2], DECIMALS)
                at, opener = _put(out, at, CLOSE), COMMA
        at = _put(out, at, CLOSE_LIST) if opener == COMMA else _say(out, at, NULL)
        at = _whole(out, _say(out, at, GRANULE), whole[at_.GRANULE])
        at = _say(out, at, OUTLIER if whole[at_.IS_OUTLIER] else USUAL)
        at = _decimal(out, at, row[at_.OUTLIER_SCORE], DECIMALS)
        if record.source != NONE:
            at = _name(out, at, given.sources, record.source)
            at = _put(out, _whole(out, at, record.source_offset), CLOSE)
        at = ends[first + number] = _put(out, at, CLOSE)
        positions[first + number] = whole[at_.POSITION]
    return len(rows)


@checked
def _put(out: Bytes, at: int, character: int) -> int:
    out[np.uint64(at)] = character
    return at + 1


@kernel
def _say(out: Bytes, at: int, piece: int) -> int:
    return int(copy_bytes(out, at, FIXED, FIXED_ENDS[piece], FIXED_ENDS[piece + 1]))


@kernel
def _name(out: Bytes, at: int, texts: Texts, number: int) -> int:
    return int(copy_bytes(out, at, texts.data, texts.ends[number], texts.ends[number + 1]))


@kernel
def _whole(out: Bytes, at: int, number: int) -> int:
    return _say(out, at, NULL) if number < 0 else write_digits(out, at, np.uint64(number), 1)


@kernel
def _decimal(out: Bytes, at: int, number: float, decimals: int) -> int:
    if not abs(number) < 1e12:
        return _say(out, at, NULL)
    at = _put(out, at, MINUS) if number < 0 else at
    digits = np.uint64(np.rint(abs(number) * 10**decimals))
    while decimals > 1 and not digits % np.uint64(10):
        digits, decimals = digits // np.uint64(10), decimals - 1
    end = write_digits(out, at, digits, decimals + 1)
    copy_bytes(out, end - decimals + 1, out, end - decimals, end)
    return _put(out, end - decimals, POINT) + decimals


@checked
def _id(out: Bytes, at: int, data: Bytes, value: Struct) -> int:
    if value.kind == WHOLE:
        return spell_whole(data, value.start, out, at)
    at = _put(out, at, QUOTE)
    for position in range(read_head(data, value.start)[2], value.end):
        byte = data[position]
        if byte < 32 or int(byte) in (QUOTE, BACKSLASH):
            at, byte = _put(out, copy_bytes(out, at, ESCAPE, 0, 4), HEX[byte >> 4]), HEX[byte & 15]
        at = _put(out, at, byte)
    return _put(out, at, QUOTE)


@checked
def _value(out: Bytes, at: int, number: Floats, code: int, item: Struct, given: Given) -> int:
    """A category's is read from the event, by the code of its feature's name."""
    if code:
        for value in given.values[item.first : item.last]:
            if value.name == code and value.role == FEATURE:
                size = ask(given.as_category, given.data, value.start, value.end, out[at:])
                return at + int(size)
        return _say(out, at, NULL)
    if abs(number[0]) < 1e9 and np.rint(number[0] * 1e6) / 1e6 == number[0]:
        return _decimal(out, at, number[0], 6)
    return at + int(ask(given.as_number, number, 0, 8, out[at:]))

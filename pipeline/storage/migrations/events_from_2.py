"""From format 2's waiting and learned events, which were two stores of packed entries."""

import math
import struct
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Document = dict[str, Any]
HEAD, SHAPE = struct.Struct("<qqqh?HI"), struct.Struct("<5H")
NO_RANK = struct.pack("<h14x", -1)
WAITING, LEARNED, LEARNED_PER_PART, SEGMENT_EVENTS = 1, 2, 128, 1024


class Entry(NamedTuple):
    key: int
    number: int
    sent_at: int
    label: int
    came_labelled: bool
    answers: bytes
    row: bytes
    place: int = 0  # among the learned ones, from 1


def place_from_2(
    place: Document, snapshot: Mapping[str, bytes], main: Document
) -> tuple[Document, dict[str, bytes]]:
    """Returns the new `place`, and the parts of its events. `main` is in format 3 already."""
    join, events, is_paused = place["join"], main["events"], place.pop("is_paused", False)
    kept = {entry.key: entry for entry in (*_learned(join, snapshot), *_waiting(place, snapshot))}
    # Of format 1's learned events only the ids were kept, so they have no numbers.
    entries = sorted(
        (e._replace(number=e.number or e.place - 2**40) for e in kept.values()),
        key=lambda e: e.number,
    )
    sent = [index for index, column in enumerate(main["columns"]) if not column[2]]
    parts, segments = dict[str, bytes](), []
    for start in range(0, len(entries), SEGMENT_EVENTS):
        own = entries[start : start + SEGMENT_EVENTS]
        segments.append((first := own[0].number, own[-1].number, len(own)))
        # It didn't note which labels came in a pause, or when.
        rows, marks = _segment(own, sent, 0 if is_paused else events)
        parts |= {f"events{first}": rows, f"marks{first}": marks}
    early = [(_hash(event_id) >> 1, at, _code(label)) for event_id, label, at in join["early"]]
    ended, (first, end) = join.get("ended", 0), join["learned"]
    counts = {name: join[name] for name in ("delay_ms", "longest_id")}
    state = {
        name: join[name]
        for name in ("outcomes", "supply", "sampler", "usual_fields")
        if name in join
    }
    state["progress"] = counts | {"events": events, "ended": ended, "is_paused": is_paused}
    state["clock"] = _clock(join.get("clock", {}), events, ended)
    early = [one for one in early if one[0] not in kept]
    return {name: place[name] for name in ("key", "stream_per", "text_length")} | {
        "join": state,
        "events": {"segments": segments, "early": early, "learned": end, "forgotten": first},
        "early_names": [label for _, label, _ in join["early"]],
    }, parts


def votes_from_2(features: Document) -> Document:
    """The last word among numbers is kept as its code."""
    return {
        name: (kind, lead, float(_code(stray.strip()) if stray else 0), is_fixed)
        for name, (kind, lead, stray, is_fixed) in features.items()
    }


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def _code(name: str) -> int:
    return (_hash(name) >> 12) + 1


def _entries(data: bytes) -> Iterator[Entry]:
    start = 0
    while start < len(data):
        key, number, sent_at, label, came_labelled, answers, row = HEAD.unpack_from(data, start)
        middle = start + HEAD.size + answers
        own = data[start + HEAD.size : middle], data[middle : middle + row]
        yield Entry(key, number, sent_at, label, came_labelled, *own)
        start = middle + row


def _waiting(place: Document, snapshot: Mapping[str, bytes]) -> Iterator[Entry]:
    for segment, live in place["live"].items():
        labels = dict(struct.iter_unpack("<2H", snapshot.get(f"labels{segment}", b"")))
        for position, entry in enumerate(_entries(snapshot[f"rows{segment}"])):
            if live[position // 8] << position % 8 & 0x80:
                yield entry._replace(label=labels.get(position, entry.label))


def _learned(join: Document, snapshot: Mapping[str, bytes]) -> Iterator[Entry]:
    first, end = join["learned"]
    for start in range(first - first % LEARNED_PER_PART, end, LEARNED_PER_PART):
        entries = _entries(snapshot[f"learned{start // LEARNED_PER_PART}"])
        yield from (e._replace(place=at + 1) for at, e in enumerate(entries, start) if at >= first)


def _segment(entries: list[Entry], sent: list[int], taught_at: int) -> tuple[bytes, bytes]:
    key, number, sent_at, label, came_labelled, answers, rows, place = zip(*entries, strict=True)
    cells, labels, is_learned = list(map(_cells, rows)), np.array(label, "<i2"), np.array(place) > 0
    steps = {"steps": np.diff(number, prepend=0)}
    fixed = {
        "key": np.array(key, "<i8"),
        "sent_at": np.array(sent_at, "<i8"),
        "size": np.array(list(map(len, cells)), "<u2"),
        "time": np.full(len(entries), np.nan),
        "came_with": np.where(came_labelled, labels, -1).astype("<i2"),
        "column": np.array([sent[position] for row in cells for position, _ in row], "<u2"),
        "value": np.array([value for row in cells for _, value in row], "<f8"),
    }
    marks = {
        "label": labels,
        "taught": np.where(is_learned, labels, -1).astype("<i2"),
        "taught_at": is_learned * np.int64(taught_at),
        "place": np.array(place, "<i8"),
        "state": np.where(is_learned, LEARNED, WAITING).astype("i1"),
        "is_unknown": np.zeros(len(entries), "b1"),
    }
    return _packed(steps | fixed | _answers(answers)), _packed(steps | marks)


def _cells(row: bytes) -> list[tuple[int, float]]:
    """It had cells, and then perhaps an infinite mark, more values, and a position for each."""
    numbers: list[float] = np.frombuffer(row).tolist()
    mark = numbers.index(math.inf) if math.inf in numbers else len(numbers)
    extras = max(2 * (len(numbers) - mark - 1) // 3, 0)
    positions = struct.unpack_from(f"<{extras}i", row, 8 * (mark + 1 + extras)) if extras else ()
    cells = *enumerate(numbers[:mark]), *zip(positions, numbers[mark + 1 :], strict=False)
    # The high end of an interval had its position complemented, and now follows the low one.
    return sorted((max(at, ~at), value) for at, value in cells if not math.isnan(value))


def _answers(packed: tuple[bytes, ...]) -> dict[str, NDArray[Any]]:
    """Each had its own shape, and they take the largest."""
    shapes, events = [SHAPE.unpack_from(one) for one in packed], len(packed)
    models, forecasters, ranks, derived, incumbent = map(max, zip(*shapes, strict=True))
    no_rank = np.frombuffer(NO_RANK, "V16")[0]
    arrays = {
        "guesses": np.empty((events, models + 2), "<i2"),
        "probabilities": np.empty((events, models), "<f8"),
        "ranks": np.full((events, forecasters, ranks), no_rank),
        "derived": np.full((events, derived), np.nan, "<f4"),
        "incumbent": np.full((events, incumbent), no_rank),
    }
    for event, (data, own) in enumerate(zip(packed, shapes, strict=True)):
        at, widths = SHAPE.size, ((own[0] + 2,), own[:1], own[1:3], own[3:4], own[4:])
        for array, shape in zip(arrays.values(), widths, strict=True):
            values = np.frombuffer(data, array.dtype, math.prod(shape), at)
            array[event][tuple(map(slice, shape))], at = values.reshape(shape), at + values.nbytes
    # A rank's two losses become the words' logit, and their difference in steps twice as large.
    parts = arrays["ranks"].reshape(-1).view("<u2").reshape(-1, 8)
    parts[:, 5], parts[:, 4] = (parts[:, 5].astype("<i4") - parts[:, 4]) // 2, 0
    return {f"answers.{name}": array for name, array in arrays.items()}


def _packed(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return msgspec.msgpack.encode(
        {n: (a.dtype.str, a.shape, a.tobytes()) for n, a in arrays.items()}
    )


def _clock(old: Document, events: int, ended: int) -> Document:
    """A mark from the future is taken for the present, and one from the past for the one before."""
    clock: Document = {name: old.get(name, []) for name in ("times", "numbers")}
    clock["state"] = {"stated_at": old.get("stated_at") or 0}
    if (now := old.get("now")) is not None:
        times = accumulate((min(time, now) for _, time in old["marks"]), max)
        clock["marks"] = [(number, t) for (number, _), t in zip(old["marks"], times, strict=True)]
        clock["moments"] = [{"number": events, "time": now}] * 3
        clock["state"] |= {"believed": now, "due": max(old["due"], ended)}
    return clock

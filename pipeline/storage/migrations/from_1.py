"""From format 1, which had JSON beside the arrays, and waiting events as JSON in pages."""

import math
import re
import struct
import unicodedata
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from granulo.pipeline.storage.envelope import seal, unseal
from granulo.pipeline.storage.migrations import new_in_2

Document = dict[str, Any]

RENAMED = {
    "model0/scale.": "preprocessor/scale.",  # the published model's now serves them all
    "model0/profiles.": "preprocessor/profiles.",
    "model0/usual_distance.": "preprocessor/usual_distance.",
    "drift/errors.": "alarms/errors.",  # the tests of the inputs are other ones now
    "drift/classes.": "alarms/classes.",
    "drift/clock.": "alarms/clock.",
    ".census.": ".counts.",
    "/frame.": "/standardizer.",
    "/guard.": "/self_labels.",
    "/watch.": "/error_jump.",
    "/favourites.": "/guesses.",
}
MISSING_CATEGORY = {"", "?", "n/a", "#n/a"}
MISSING_NUMBER = MISSING_CATEGORY | {"na", "nan", "null", "none", "-"}
LEARNED_PER_PART = 128


def from_1(snapshot: Mapping[str, bytes]) -> dict[str, bytes]:
    text, arrays = msgspec.msgpack.decode(unseal(snapshot["main"]), type=tuple[bytes, Document])
    old = msgspec.json.decode(text)
    features = {name: f for name, f in old["space"]["features"].items() if f["type"]}
    placed = sorted(
        (index, _column(name, category, f["used_at"]))
        for name, f in features.items()
        for category, index in f["columns"].items()
    )
    columns = [column for _, column in placed]
    in_row_order = {column[0]: features[column[0]] for column in columns}
    models = [
        # The papers' models go on as they were.
        (m["name"], m["kind"], m["settings"] | {"derived_features": m["kind"] == "ensemble"})
        for m in old["panel"]["models"]
    ]
    kinds = [kind for _, kind, _ in models]
    is_category = [f["type"] == "category" for f in in_row_order.values()]
    main = {
        "horizon": 256,
        "events": old["events"],
        "classes": old["classes"],
        # Quoting was how a user made a category, so one that has several values stays one.
        "features": {n: (f["type"], 20, "", len(f["columns"]) > 1) for n, f in features.items()},
        "columns": columns,
        "models": models,
        "arrays": _arrays(arrays, kinds, len(columns), is_category),
    }
    parts = {"main": seal(msgspec.msgpack.encode(main), 2)}
    is_saved_file = old["last_offset"] < 0
    return parts if is_saved_file else parts | _place(snapshot, old, in_row_order)


def _column(name: str, category: str, used_at: Document) -> list[Any]:
    """Events were numbered from 0."""
    return [name, category, _code(category), used_at[category] + 1] if category else [name]


def _arrays(old: Document, kinds: list[str], columns: int, is_category: list[bool]) -> Document:
    renamed, new = dict(RENAMED), new_in_2.of_stream(len(kinds), columns, len(is_category))
    for position, kind in enumerate(kinds):
        model, own = f"model{position}/", new_in_2.of_model()
        if kind == "ensemble":  # it calibrates itself, and keeps that
            dtype, _, data = old[f"{model}classes.events"]
            own |= new_in_2.of_ensemble(np.frombuffer(data, dtype), is_category)
        else:
            renamed[f"{model}calibration."] = f"{model}confidence."
        new |= {model + name: array for name, array in own.items()}
    for before, after in renamed.items():
        old = {name.replace(before, after): array for name, array in old.items()}
    return {name: (a.dtype.str, a.shape, a.tobytes()) for name, a in new.items()} | old


def _place(snapshot: Mapping[str, bytes], stream: Document, features: Document) -> dict[str, bytes]:
    old, models = stream["waiting"], len(stream["panel"]["models"])
    pages = sorted(snapshot.keys() - {"main"}, key=lambda name: int(name.removeprefix("waiting")))
    parts, live, longest_id = {}, {}, 0
    for number, page in enumerate(pages, start=1):
        events = msgspec.json.decode(unseal(snapshot[page]))
        parts[f"rows{number}"] = b"".join(
            _entry(event_id, at, sent_at, guesses, chances, _row(text, features))
            for event_id, at, text, sent_at, guesses, chances in events
        )
        live[number] = np.packbits(np.ones(len(events), np.uint8)).tobytes()
        longest_id = max([longest_id, *(len(event[0]) for event in events)])
    # Of these only the ids were kept, so no model has a guess.
    learned = [_entry(i, 0, 0, [-2] * (models + 2), [None] * models, b"") for i in old["labelled"]]
    for number, start in enumerate(range(0, len(learned), LEARNED_PER_PART)):
        parts[f"learned{number}"] = b"".join(learned[start : start + LEARNED_PER_PART])
    events, only_class = stream["events"], -2 if len(stream["classes"]) > 1 else -1
    join = old | {
        "early": [(event_id, *held) for event_id, held in old["early"]],
        "learned": (0, len(learned)),
        "longest_id": longest_id,
        "supply": {"since": events, "only_class": only_class, "latest_at": events},
    }
    # Its text_length isn't known, and could be no more.
    place = {"key": None, "stream_per": "key", "text_length": 10_000, "join": join, "live": live}
    return parts | {"place": seal(msgspec.msgpack.encode(place), 2)}


def _entry(
    event_id: str, number: int, sent_at: int, guesses: list[int], chances: list[Any], row: bytes
) -> bytes:
    shape, key = (len(chances), 0, 1, 0, 0), xxh3_64_intdigest(event_id.encode()) >> 1
    chances = [math.nan if chance is None else chance for chance in chances]
    answers = struct.pack(f"<5H{len(guesses)}h{len(chances)}d", *shape, *guesses, *chances)
    head = struct.pack("<qqqh?HI", key, number, sent_at, -1, False, len(answers), len(row))
    return head + answers + row


def _row(text: str, features: Document) -> bytes:
    """Cells, then perhaps an infinite mark, more values, and a position for each of those."""
    values = msgspec.json.decode(text)
    read = (_ends(values.get(name), feature["type"]) for name, feature in features.items())
    present = {position: ends for position, ends in enumerate(read) if ends}
    extras = {~position: ends[1] for position, ends in present.items() if len(ends) > 1}
    lows = {position: ends[0] for position, ends in present.items()}
    if len(features) > 32 and 3 * len(present) < 2 * len(features):
        cells, extras = [math.inf], lows | extras
    else:
        cells = [lows.get(position, math.nan) for position in range(len(features))]
        cells += [math.inf] if extras else []
    layout = f"{len(cells) + len(extras)}d{len(extras)}i0d"
    return struct.pack(layout, *cells, *extras.values(), *extras)


def _ends(value: Any, feature_type: str) -> list[float]:
    """Two for an interval, and none for a missing value."""
    markers = MISSING_CATEGORY if feature_type == "category" else MISSING_NUMBER
    if value is None or (isinstance(value, str) and value.strip().lower() in markers):
        return []
    if feature_type == "category":
        return [_code(_name(value))]
    return list(map(float, value if isinstance(value, list) else [value]))


def _name(value: str | float) -> str:
    text = value if isinstance(value, str) else str(value).lower()
    text = unicodedata.normalize("NFC", text.strip())
    return whole[1] if (whole := re.fullmatch(r"(-?[0-9]+)\.0+", text)) else text


def _code(category: str) -> int:
    return (xxh3_64_intdigest(category.encode()) >> 12) + 1

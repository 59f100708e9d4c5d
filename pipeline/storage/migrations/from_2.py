"""From format 2, which kept less of what a correction needs, and whose clock could go back."""

import struct
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.pipeline.storage.envelope import seal, unseal

Document = dict[str, Any]

OLD_HEAD, HEAD = struct.Struct("<qqqh?HI"), struct.Struct("<qqqhhIqHI")


def from_2(snapshot: Mapping[str, bytes]) -> dict[str, bytes]:
    main = msgspec.msgpack.decode(unseal(snapshot["main"]))
    arrays, parts = main["arrays"], dict(snapshot)
    new = _category_sums(arrays)
    for position, (_, kind, _) in enumerate(main["models"]):
        if kind == "ensemble":
            new |= _of_ensemble(arrays, f"model{position}/")
    arrays |= {name: (a.dtype.str, a.shape, a.tobytes()) for name, a in new.items()}
    parts["main"] = seal(msgspec.msgpack.encode(main), 3)
    if "place" in snapshot:
        place = msgspec.msgpack.decode(unseal(snapshot["place"]))
        join = place["join"]
        join["is_paused"] = place.pop("is_paused", False)
        join["clock"] = _clock(join.get("clock", {}), main["events"], join.get("ended", 0))
        parts["place"] = seal(msgspec.msgpack.encode(place), 3)
        # It didn't note which labels came in a pause, or when.
        taught_at = 0 if join["is_paused"] else main["events"]
        for name, data in snapshot.items():
            if name.startswith(("rows", "learned")):
                parts[name] = _entries(data, taught_at if name.startswith("learned") else 0)
    return parts


def _array(arrays: Document, name: str) -> NDArray[Any]:
    dtype, shape, data = arrays[name]
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _category_sums(arrays: Document) -> dict[str, NDArray[Any]]:
    """Labels were summed less their mean."""
    slots, mean = (_array(arrays, f"categories/{name}") for name in ("slots", "totals.mean_label"))
    _, labels, total, recent = slots.view("f4").reshape(-1, 4).T
    total += mean * labels
    recent += (mean * (1 - 0.8 ** labels.astype("f8"))).round(6)
    return {"categories/slots": slots}


def _of_ensemble(arrays: Document, model: str) -> dict[str, NDArray[Any]]:
    rows, trees, classes = (
        len(_array(arrays, model + name))
        for name in ("window.label", "forest.mask", "shares.labels")
    )
    mix = np.append(*(_array(arrays, f"{model}mix.{name}") for name in ("weight", "sharpness")))
    counts = "start end changes drifts latest_event owed_until misled_to"
    new = {
        "window.replaced": np.full(rows, -1, "i2"),
        "window.corrections": np.zeros(rows, "u2"),
        "window.corrected": np.array(0, "i8"),
        "corrections.is_burst": np.array(False),
        "window.doubts": np.zeros(rows, "u1"),
        "window.added": _array(arrays, f"{model}window.rows"),
        "forest.grown_at": np.zeros(trees, "i8"),
        "schedule.needs_refit": np.array(False),
        "inflation.shift": np.zeros(classes),
        "inflation.variance": np.full(classes, 0.5),
        "corrections.changed": np.zeros(classes),
        "corrections.mixes": np.tile(mix.astype("f4"), (64, 1)),
        **{f"corrections.{name}": np.array(0, "i8") for name in counts.split()},
    }
    return {model + name: array for name, array in new.items()}


def _clock(old: Document, events: int, ended: int) -> Document:
    """A mark from the future is taken for the present, and one from the past for the one before."""
    if (now := old.get("now")) is None:
        return old
    times = accumulate((min(time, now) for _, time in old["marks"]), max)
    marks = [(number, time) for (number, _), time in zip(old["marks"], times, strict=True)]
    start = (events, now, None)
    moments = dict.fromkeys(("moved", "paced", "ended"), start)
    return old | moments | {"believed": now, "marks": marks, "due": max(old["due"], ended)}


def _entries(data: bytes, taught_at: int) -> bytes:
    entries, start = list[bytes](), 0
    while start < len(data):
        *fields, came_labelled, answers, row = OLD_HEAD.unpack_from(data, start)
        start += OLD_HEAD.size + answers + row
        entries += (
            HEAD.pack(*fields, fields[-1] if came_labelled else -1, 0, taught_at, answers, row),
            data[start - answers - row : start],
        )
    return b"".join(entries)

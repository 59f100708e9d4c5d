"""From format 2, which had one-hot categories, less for corrections, and a clock that went back."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.pipeline.storage.envelope import seal, unseal
from granulo.pipeline.storage.migrations.events_from_2 import place_from_2, votes_from_2
from granulo.pipeline.storage.migrations.one_hot_in_2 import fold_categories

Document = dict[str, Any]


def from_2(snapshot: Mapping[str, bytes]) -> dict[str, bytes]:
    main = msgspec.msgpack.decode(unseal(snapshot["main"]))
    arrays = {
        name: np.frombuffer(data, dtype).reshape(shape).copy()
        for name, (dtype, shape, data) in main["arrays"].items()
    }
    arrays |= _category_sums(arrays, len(main["classes"]))
    # Unanswered events were counted as wrong. Only those among the recent guesses can be told.
    arrays["scores.unanswered"] = (arrays["scores.recent"][:, 1] == -1).sum(axis=1, dtype="i8")
    arrays["scores.by_class"] = np.zeros((len(arrays["scores.totals"]), 3, 0))
    for position, (_, kind, _) in enumerate(main["models"]):
        if kind == "ensemble":
            arrays |= _of_ensemble(arrays, f"model{position}/")
    main["columns"] = fold_categories(main["columns"], [m[1] for m in main["models"]], arrays)
    main["arrays"] = {name: (a.dtype.str, a.shape, a.tobytes()) for name, a in arrays.items()}
    main["features"], parts = votes_from_2(main["features"]), dict[str, bytes]()
    if "place" in snapshot:
        old = msgspec.msgpack.decode(unseal(snapshot["place"]))
        main["left_out"] = {name: one[:2] for name, one in old.get("left_out", {}).items()}
        place, parts = place_from_2(old, snapshot, main)
        parts["place"] = seal(msgspec.msgpack.encode(place), 3)
    return parts | {"main": seal(msgspec.msgpack.encode(main), 3)}


def _category_sums(arrays: Document, classes: int) -> dict[str, NDArray[Any]]:
    """Labels were summed less their mean, and by their classes' numbers."""
    slots, mean = arrays["categories/slots"], arrays["categories/totals.mean_label"]
    _, labels, total, recent = slots.view("f4").reshape(-1, 4).T
    total += mean * labels
    recent += (mean * (1 - 0.8 ** labels.astype("f8"))).round(6)
    return {
        "categories/totals.highest": np.array(2**15 if classes > 2 and len(slots) else 1, "i8"),
        "categories/totals.counted": np.array(0.0),
        "categories/totals.classes": np.array(0, "i8"),
        "categories/counts": np.zeros(0),
        "categories/leaders.label": np.zeros((len(slots), 8, 0), "i2"),
        "categories/leaders.weight": np.zeros((len(slots), 8, 0), "f4"),
    }


def _of_ensemble(arrays: Document, model: str) -> dict[str, NDArray[Any]]:
    rows, trees, classes = (
        len(arrays[model + name]) for name in ("window.label", "forest.mask", "shares.labels")
    )
    mix = np.append(*(arrays[f"{model}mix.{name}"] for name in ("weight", "sharpness")))
    counts = "start end changes drifts latest_event owed_until misled_to"
    new = {
        "window.replaced": np.full(rows, -1, "i2"),
        "window.corrections": np.zeros(rows, "u2"),
        "window.corrected": np.array(0, "i8"),
        "corrections.is_burst": np.array(False),
        "window.doubts": np.zeros(rows, "u1"),
        "window.added": arrays[f"{model}window.rows"],
        "combiner.weight": np.append(arrays[f"{model}combiner.weight"], 0.2),
        "combiner.energy": np.append(arrays[f"{model}combiner.energy"], 0.0),
        "forest.grown_at": np.zeros(trees, "i8"),
        "watch.swing": np.array(0.0),
        "watch.swing_variance": np.array(0.0),
        "blind.share": np.zeros(16),
        "blind.credits": np.zeros(16),
        "mix.pivot": np.zeros(2),
        "schedule.needs_refit": np.array(False),
        "schedule.dice": np.array(0, np.int64),
        "inflation.shift": np.zeros(classes),
        "inflation.variance": np.full(classes, 0.5),
        "corrections.changed": np.zeros(classes),
        "corrections.mixes": np.tile(mix.astype("f4"), (64, 1)),
        **{f"corrections.{name}": np.array(0, "i8") for name in counts.split()},
    }
    return {model + name: array for name, array in new.items()}

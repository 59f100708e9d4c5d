"""Bringing a snapshot from any released format up to the present one, a version at a time.

A migration is a pure function. Its result is checked on loading, like any other snapshot.
"""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from granulo.models.arrays import ABSENT
from granulo.models.category_statistics import CategoryTable
from granulo.models.ensemble.blend import Blend
from granulo.models.ensemble.decision import Ration
from granulo.models.ensemble.resting import Rest
from granulo.models.ensemble.shares import Shares
from granulo.models.ensemble.tabular import Tabular
from granulo.models.kernel import as_record
from granulo.models.preprocessing import Preprocessor
from granulo.models.state import flatten, nest
from granulo.pipeline.decoding.events import Interval
from granulo.pipeline.features.rows import Cell, code_of, dense_row, is_sparse, sparse_row
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.features.values import SETTLED_LEAD, is_missing, read_category
from granulo.pipeline.labels.answers import pack_answers
from granulo.pipeline.labels.learned import LearnedEvents
from granulo.pipeline.labels.segments import Waiting, hash_id, pack_entry
from granulo.pipeline.labels.supply import LabelSupply
from granulo.pipeline.labels.waiting import rows_part
from granulo.pipeline.scoring.alarms import Alarms
from granulo.pipeline.scoring.estimates import Estimates
from granulo.pipeline.scoring.track_record import TrackRecord
from granulo.pipeline.settings import BASELINES
from granulo.pipeline.storage.envelope import (
    FORMAT_VERSION,
    reading_contents,
    seal,
    unseal,
    version_of,
)
from granulo.pipeline.storage.snapshots import MAIN, PLACE, Snapshot, packed
from granulo.pipeline.stream import FIRST_HORIZON

Document = dict[str, Any]

RENAMED_IN_2 = {
    "model0/scale.": "preprocessor/scale.",  # the published model's now serves them all
    "model0/profiles.": "preprocessor/profiles.",
    "model0/usual_distance.": "preprocessor/usual_distance.",
    "drift/errors.": "alarms/errors.",
    "drift/classes.": "alarms/classes.",
    "drift/clock.": "alarms/clock.",
    ".census.": ".counts.",
    "/frame.": "/standardizer.",
    "/guard.": "/self_labels.",
    "/watch.": "/error_jump.",
    "/favourites.": "/guesses.",
}


def migrate(snapshot: Snapshot) -> Snapshot:
    """One in the present format is returned as it is."""
    with reading_contents():
        for version in range(version_of(snapshot[MAIN]), FORMAT_VERSION):
            snapshot = MIGRATIONS[version](snapshot)
    return snapshot


def _from_version_1(snapshot: Snapshot) -> Snapshot:
    """It had JSON beside the arrays, and waiting events as JSON in pages."""
    text, arrays = msgspec.msgpack.decode(unseal(snapshot[MAIN]), type=tuple[bytes, Document])
    old = msgspec.json.decode(text)
    for before, after in RENAMED_IN_2.items():
        arrays = {name.replace(before, after): array for name, array in arrays.items()}
    features = {name: f for name, f in old["space"]["features"].items() if f["type"]}
    columns = sorted(
        # Events were numbered from 0.
        (
            index,
            Column.of_category(name, category, f["used_at"][category] + 1)
            if category
            else Column(name),
        )
        for name, f in features.items()
        for category, index in f["columns"].items()
    )
    schema = Schema({}, [column for _, column in columns])
    models = [(m["name"], m["kind"], m["settings"]) for m in old["panel"]["models"]]
    for position, (_, kind, settings) in enumerate(models):
        settings["derived_features"] = kind == "ensemble"  # the others go on as they were
        arrays = packed(nest(f"model{position}", TrackRecord().state())) | arrays
        if kind == "ensemble":
            arrays = _with_new_members(arrays, f"model{position}", schema)
        else:  # an ensemble calibrates itself, and keeps that
            before, after = f"model{position}/calibration.", f"model{position}/confidence."
            arrays = {name.replace(before, after): array for name, array in arrays.items()}
    arrays |= packed(flatten("estimates", Estimates.empty(len(models))))
    arrays = _with_new_alarms(arrays, len(models), schema)
    main = {
        "horizon": FIRST_HORIZON,
        "events": old["events"],
        "classes": old["classes"],
        "features": {name: _vote_from_version_1(f) for name, f in features.items()},
        "columns": schema.columns,
        "models": models,
        "arrays": arrays | packed(nest("categories", CategoryTable.empty().state())),
    }
    parts = {MAIN: seal(msgspec.msgpack.encode(main), 2)}
    if old["last_offset"] < 0:  # a saved file
        return parts
    in_row_order = {column.feature: features[column.feature] for column in schema.columns}
    return parts | _waiting_from_version_1(snapshot, old, in_row_order)


def _with_new_members(arrays: Document, model: str, schema: Schema) -> Document:
    """The ensemble had only granules. They keep most of the weight until the others earn it."""
    dtype, _, data = arrays[f"{model}/classes.events"]
    events, tabular = np.frombuffer(data, dtype), Tabular(FIRST_HORIZON)
    if schema.columns:
        tabular.open_columns(schema.for_models())
    tabular.prepare(0, len(events))
    new = (
        tabular.state(len(events))
        | flatten("shares", Shares.of(events))
        | {"mix.weight": np.array([0.05, 0.15, 0.8]), "mix.sharpness": np.ones(1)}
        | {"self_labels.midway": np.array(0.0), "self_labels.near": np.array(0.0)}
        | flatten("rest", Rest.first())
        | flatten("ration", Ration.unused())
        | flatten("blend", as_record(Blend()))
    )
    return arrays | packed(nest(model, new))


def _with_new_alarms(arrays: Document, models: int, schema: Schema) -> Document:
    """The tests of the errors go on. Those of the inputs are other ones now, and warm up again."""
    alarms, preprocessor = Alarms(models), Preprocessor()
    for part in (alarms, preprocessor) if schema.columns else ():
        part.open_columns(schema.for_models())
    new = packed(nest("alarms", alarms.state()) | nest("preprocessor", preprocessor.state()))
    return new | {name: array for name, array in arrays.items() if not name.startswith("drift/")}


def _vote_from_version_1(feature: Document) -> tuple[str, int, str, bool]:
    """Quoting was how a user made a category, so one that has several values stays one."""
    is_fixed = len(feature["columns"]) > 1
    return feature["type"], SETTLED_LEAD, "", is_fixed


def _waiting_from_version_1(
    snapshot: Snapshot, stream: Document, features: Document
) -> dict[str, bytes]:
    old, models = stream["waiting"], len(stream["panel"]["models"])
    pages = sorted(snapshot.keys() - {MAIN}, key=lambda name: int(name.removeprefix("waiting")))
    parts, live, longest_id = {}, {}, 0
    for segment_id, page in enumerate(pages, start=1):
        entries, events = [], msgspec.json.decode(unseal(snapshot[page]))
        for event_id, number, text, sent_at, guesses, chances in events:
            row = _row_from_version_1(msgspec.json.decode(text), features)
            answers = pack_answers(guesses, [math.nan if p is None else p for p in chances])
            entries.append(pack_entry(hash_id(event_id), Waiting(number, sent_at, row, answers)))
            longest_id = max(longest_id, len(event_id))
        live[segment_id] = np.packbits(np.ones(len(entries), np.uint8)).tobytes()
        parts[rows_part(segment_id)] = b"".join(entries)
    early = [(event_id, *held) for event_id, held in old["early"]]
    learned, no_answers = (
        LearnedEvents(),
        pack_answers([ABSENT] * (models + len(BASELINES)), [math.nan] * models),
    )
    for event_id in old["labelled"]:  # nothing else was kept of them
        learned.add(event_id, Waiting(0, 0, b"", no_answers))
    parts |= {name: data for name, data in learned.take_changes().items() if data}
    supply = LabelSupply.after(stream["events"], len(stream["classes"]))
    place = {
        "key": None,
        "stream_per": "key",
        "text_length": 10_000,  # it isn't known, and could be no more
        "join": old
        | {"early": early, "learned": learned.span, "longest_id": longest_id, "supply": supply},
        "live": live,
    }
    return parts | {PLACE: seal(msgspec.msgpack.encode(place), 2)}


def _row_from_version_1(values: Document, features: Document) -> bytes:
    cells = [_cell_from_version_1(values.get(name), f) for name, f in features.items()]
    if is_sparse(len(cells) - cells.count(math.nan), len(cells)):
        return sparse_row(cells, range(len(cells)))
    return dense_row(cells)


def _cell_from_version_1(value: Any, feature: Document) -> Cell:
    if value is None or is_missing(value, feature["type"]):
        return math.nan
    if feature["type"] == "category":
        return code_of(str(read_category(value)))
    return Interval(*map(float, value)) if isinstance(value, list) else float(value)


MIGRATIONS: dict[int, Callable[[Snapshot], Snapshot]] = {1: _from_version_1}

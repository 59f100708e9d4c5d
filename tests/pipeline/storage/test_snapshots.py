import math
import struct
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from granulo.models.catalogue import KINDS
from granulo.models.ecfmm.forest import Forest
from granulo.models.forecasts import RANK
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.envelope import UnreadableStateError, seal, unseal
from tests.support.processing import Driver, question, two_classes

MAIN = ("s", "main")


@pytest.fixture(scope="module")
def snapshot():
    return Driver().send(*two_classes(50)).snapshot()[MAIN]


def restore(content):
    Processor(ProcessorSettings()).restore({MAIN: content})


def test_a_later_format_is_refused_by_its_version(snapshot):
    with pytest.raises(UnreadableStateError, match="format version 999"):
        restore(snapshot[:4] + struct.pack("<I", 999) + snapshot[8:])


@given(st.data())
def test_any_damage_is_noticed(snapshot, data):
    position = data.draw(st.integers(0, len(snapshot) - 1))
    flipped = bytearray(snapshot)
    flipped[position] ^= data.draw(st.integers(1, 255))
    for damaged in (bytes(flipped), snapshot[:position], seal(snapshot[12:][: position // 2])):
        with pytest.raises(UnreadableStateError):
            restore(damaged)


def rewritten(sealed, change):
    document = msgspec.msgpack.decode(unseal(sealed))
    change(document)
    return seal(msgspec.msgpack.encode(document))


def wrong_arrays(dtype, shape, data):
    array = np.frombuffer(data, dtype).reshape(shape)
    yield array[None]
    yield np.zeros(shape, np.complex64)
    for axis in range(array.ndim):
        yield np.insert(array, 0, np.zeros((), dtype), axis)
        if shape[axis]:
            yield np.delete(array, 0, axis)
    if array.dtype.kind == "i" and array.size:
        yield np.full_like(array, -3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sealed_array_of_the_wrong_shape_type_or_range_is_refused(kind):
    own = {"first_fit": 30, "trees": 2, "window": 30} if kind == "ecfmm" else {}
    driver = Driver(model=[kind], models={kind: own}).send(*two_classes(50))
    sealed, accepted = driver.snapshot()[MAIN], []
    for name, packed in msgspec.msgpack.decode(unseal(sealed))["arrays"].items():
        if kind != "ensemble" and not name.startswith("model0/"):
            continue  # the other parts are the same for every model
        for wrong in wrong_arrays(*packed):
            replaced = {name: (wrong.dtype.str, wrong.shape, wrong.tobytes())}
            with suppress(UnreadableStateError):
                restore(rewritten(sealed, lambda main, new=replaced: main["arrays"].update(new)))
                accepted.append(name)
    # A forest may have more trees, or a class for which no leaf votes. A class may have no score.
    assert set(accepted) <= {"model0/forest.root", "model0/forest.classes", "scores.by_class"}


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("ensemble", "granules.label"),
        ("ensemble", "granules.counts.held"),
        ("ensemble", "progress.classes"),
        ("ensemble", "bounds"),
        *(("ensemble", name) for name in ("forest.input", "window.label", "window.next")),
        ("egnn", "alias"),
        ("fmm", "boxes.label"),
        *(("ecfmm", f"forest.{name}") for name in Forest._fields[:6]),
        ("ecfmm", "window.labels"),
        ("ecfmm", "schedule.labelled"),
    ],
)
def test_an_index_that_points_too_far_is_refused(kind, name):
    def change(main):
        dtype, shape, _ = main["arrays"][f"model0/{name}"]
        main["arrays"][f"model0/{name}"] = dtype, shape, np.full(shape, 9999, dtype).tobytes()

    own = {"first_fit": 30, "trees": 2} if kind == "ecfmm" else {}
    sealed = Driver(model=[kind], models={kind: own}).send(*two_classes(50)).snapshot()[MAIN]
    with pytest.raises(UnreadableStateError, match=name.partition(".")[0]):
        restore(rewritten(sealed, change))


@pytest.mark.parametrize("field", ["classes", "columns", "features", "models", "arrays"])
def test_a_document_that_disagrees_with_its_arrays_is_refused(snapshot, field):
    with pytest.raises(UnreadableStateError):
        restore(rewritten(snapshot, lambda main: main[field].clear()))


@pytest.fixture(scope="module")
def parts():
    *events, last = two_classes(9)
    return Driver().send(*events, question(last), {"id": "early", "label": "new"}).snapshot()


@pytest.mark.parametrize(
    ("part", "name", "field", "value"),
    [
        ("events1", "answers.guesses", None, 2),
        ("events1", "answers.probabilities", None, 9),
        ("events1", "answers.ranks", "label", 2),
        ("events1", "answers.ranks", "probability", math.nan),
        ("events1", "came_with", None, 2),
        ("events1", "column", None, 2),
        ("events1", "value", None, math.inf),
        ("events1", "size", None, 3),
        ("events1", "steps", None, 0),
        ("marks1", "steps", None, 2),
        ("marks1", "label", None, 2),
        ("marks1", "taught", None, 2),
        ("marks1", "state", None, 3),
    ],
)
def test_a_damaged_waiting_event_is_refused(parts, part, name, field, value):
    arrays = msgspec.msgpack.decode(parts["s", part])
    dtype, shape, data = arrays[name]
    array = np.frombuffer(data, RANK if field else dtype).copy()
    (array[field] if field else array)[:] = value
    damaged = msgspec.msgpack.encode(arrays | {name: (dtype, shape, array.tobytes())})
    with pytest.raises(UnreadableStateError):
        Processor(ProcessorSettings()).restore(parts | {("s", part): damaged})


@pytest.mark.parametrize("part", ["events1", "marks1"])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data * 9])
def test_a_segment_of_the_wrong_length_is_refused(parts, part, damage):
    with pytest.raises(UnreadableStateError):
        Processor(ProcessorSettings()).restore(parts | {("s", part): damage(parts["s", part])})


@pytest.mark.parametrize(
    "change",
    [
        lambda place: place["early_names"].clear(),
        lambda place: place["join"]["progress"].update(events=5),
        lambda place: place["events"]["segments"].append(place["events"]["segments"][0]),
    ],
)
def test_a_place_that_disagrees_with_its_events_is_refused(parts, change):
    with pytest.raises(UnreadableStateError):
        Processor(ProcessorSettings()).restore(
            parts | {("s", "place"): rewritten(parts["s", "place"], change)}
        )

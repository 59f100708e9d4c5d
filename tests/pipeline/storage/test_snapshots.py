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
from granulo.pipeline.labels.segments import HEAD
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
    # A forest may have more trees, or a class for which no leaf votes.
    assert set(accepted) <= {"model0/forest.root", "model0/forest.classes"}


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


def overwritten(rows, position, kind, value):
    changed = bytearray(rows)
    struct.pack_into(kind, changed, HEAD.size + position, value)
    return bytes(changed)


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows[:-1],
        lambda rows: rows * 9,
        lambda rows: overwritten(rows, 4, "<H", 9),  # the number of ranks
        lambda rows: overwritten(rows, 10, "<h", 2),  # a guess
        lambda rows: overwritten(rows, 16, "<d", 9),  # its probability
        lambda rows: overwritten(rows, 24, "<h", 2),  # the likeliest class
        lambda rows: overwritten(rows, 36, "<f", math.nan),  # its probability
        lambda rows: overwritten(rows, -22, "<h", 2),  # the label that it holds
    ],
)
@pytest.mark.parametrize("part", ["rows1", "learned0"])
def test_a_damaged_waiting_event_is_refused(damage, part):
    *events, last = two_classes(9)
    parts = Driver().send(*events, question(last)).snapshot()
    parts["s", part] = damage(parts["s", part])
    with pytest.raises(UnreadableStateError):
        Processor(ProcessorSettings()).restore(parts)

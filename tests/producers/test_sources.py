from collections import Counter

import numpy as np
import pytest

from producers.opening import SourceOptions, open_source
from producers.source import SourceError
from producers.synthetic.catalogue import GENERATORS


def events(reference, **options):
    return [row.event for row in open_source(reference, SourceOptions(**options)).rows]


def centre(some_events, label):
    return np.mean(
        [list(e["features"].values()) for e in some_events if e["label"] == label], axis=0
    )


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("iris", (150, 4, 3)),
        ("wine", (178, 13, 3)),
        ("breast-cancer", (569, 30, 2)),
        ("digits", (1797, 64, 10)),
    ],
)
def test_the_bundled_sets_are_whole(name, shape):
    rows = events(f"uci:{name}")
    assert (len(rows), len(rows[0]["features"]), len({row["label"] for row in rows})) == shape


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_depends_on_its_seed_and_not_on_the_limit(name):
    short = events(f"synthetic:{name},seed=1", limit=250)
    assert short == events(f"synthetic:{name},seed=1", limit=900)[:250]
    assert short != events(f"synthetic:{name},seed=2", limit=250)


def test_the_gaussians_make_a_quarter_turn_anticlockwise():
    rows = events("synthetic:rotating-gaussians,deviation=0.01", limit=400)
    assert centre(rows[:200], "C1") == pytest.approx([4, 4], abs=0.05)
    assert centre(rows[-8:], "C1") == pytest.approx([6, 4], abs=0.1)
    assert centre(rows[-8:], "C2") == pytest.approx([4, 6], abs=0.1)


def test_the_third_class_comes_after_the_change():
    rows = events("synthetic:new-class", limit=2000)
    assert set(Counter(row["label"] for row in rows[:200])) == {"C1", "C2"}
    assert centre(rows, "C3") == pytest.approx([7, 3], abs=0.1)


def test_a_loop_starts_the_source_again():
    assert events("uci:iris", loop=True, limit=400) == (events("uci:iris") * 3)[:400]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("synthetic:nothing", "choose from rotating-gaussians"),
        ("synthetic:new-class,colour=red", "parameters are seed"),
        ("absent.csv", "absent.csv: it can't be read: No such file"),
        (".", "Is a directory"),
    ],
)
def test_a_wrong_name_gets_a_message(reference, message):
    with pytest.raises(SourceError, match=message):
        events(reference)

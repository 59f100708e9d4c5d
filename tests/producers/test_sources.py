from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from kafka.partitioner import DefaultPartitioner
from sklearn.neighbors import KNeighborsClassifier

from granulo.pipeline.kafka.partitioning import ByKey
from granulo.producers.opening import SourceOptions
from granulo.producers.source import SourceError
from granulo.producers.synthetic.catalogue import GENERATORS
from tests.support.tables import opened


def events(reference, **options):
    return [row.event for row in opened(reference, SourceOptions(**options))]


def centre(some_events, label):
    return np.mean([list(e.features.values()) for e in some_events if e.label == label], axis=0)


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
    assert (len(rows), len(rows[0].features), len({row.label for row in rows})) == shape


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
    assert set(Counter(row.label for row in rows[:200])) == {"C1", "C2"}
    assert centre(rows, "C3") == pytest.approx([7, 3], abs=0.1)


def test_a_loop_starts_the_source_again():
    assert events("uci:iris", loop=True, limit=400) == (events("uci:iris") * 3)[:400]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("synthetic:nothing", "choose from payments, rotating"),
        ("synthetic:new-class,colour=red", "parameters are seed"),
        (f"synthetic:sea,period={10**30}", "less than or equal"),
        ("kafka:orders,start=soon", "parameters are start, end"),
        ("absent.csv", "absent.csv: it can't be read: No such file"),
        (".", "it is a folder"),
    ],
)
def test_a_wrong_name_gets_a_message(reference, message):
    with pytest.raises(SourceError, match=message):
        events(reference)


def test_sea_follows_each_threshold_in_turn():
    rows = events("synthetic:sea,noise=0,period=500", limit=2000)
    for era, threshold in enumerate([8, 9, 7, 9.5]):
        for row in rows[era * 500 : (era + 1) * 500]:
            assert (row.features["x1"] + row.features["x2"] > threshold) == (row.label == "C2")


@pytest.mark.parametrize(
    ("reference", "agreements"),
    [
        ("abrupt,period=1000", [(0.95, 1), (0, 0.7), (0, 0.7)]),
        ("recurring,period=1000", [(0.95, 1), (0, 0.7), (0.95, 1)]),
        ("gradual,period=1000,width=1", [(0.95, 1), (0, 0.7), (0, 0.7)]),
        ("gradual,period=1000,width=2000", [(0.95, 1), (0.7, 0.95), (0, 0.7)]),
        (
            "rotating-hyperplane,features=2,noise=0,quarter_turn=1500",
            [(0.8, 1), (0.4, 0.7), (0, 0.4)],
        ),
        ("moving-rbf,speed=0", [(0.8, 1)] * 3),
        ("moving-rbf,speed=0.002", [(0, 0.9), (0, 0.5), (0, 0.5)]),
    ],
)
def test_the_first_concept_holds_as_long_as_it_should(reference, agreements):
    rows = events(f"synthetic:{reference}", limit=3000)
    values = np.array([list(row.features.values()) for row in rows])
    labels = np.array([row.label for row in rows])
    right = KNeighborsClassifier(1).fit(values[:400], labels[:400]).predict(values) == labels
    for (least, most), part in zip(agreements, np.split(right, [400, 1000, 2000])[1:], strict=True):
        assert least <= part.mean() <= most


@pytest.mark.parametrize("partitions", [1, 4, 7])
def test_a_key_goes_where_kafka_pythons_own_partitioner_sends_it(partitions):
    cluster = Mock(topics=lambda: {"t"})
    cluster.partitions_for_topic.return_value = set(range(partitions))
    cluster.available_partitions_for_topic.return_value = {0}
    for key in (b"", b"\xff", *(b"press-%d" % number for number in range(50))):
        record = "t", key, key, b"{}", b"{}", cluster
        assert ByKey().partition(*record) == DefaultPartitioner().partition(*record)

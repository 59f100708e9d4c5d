import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from granulo.models.arrays import UNLABELLED
from harness.simulations import flagged_shares, outlier_scores
from tests.support.processing import Driver, labelled_late, payments, question, two_classes

SIZE = 6000, 3
SHAPES = {
    "skewed": lambda random: random.lognormal(3, 1.5, SIZE),
    "mostly zero": lambda random: random.lognormal(3, 1, SIZE) * (random.random(SIZE) < 0.02),
    "counts": lambda random: random.negative_binomial(0.1, 0.05, SIZE),
    "rare categories": lambda random: random.choice(list("abc"), SIZE, p=[0.98, 0.01, 0.01]),
    "heavy tails": lambda random: random.standard_t(2, SIZE),
    "correlated": lambda random: random.normal(size=(SIZE[0], 1)) + random.normal(0, 0.1, SIZE),
    "gaps": lambda random: np.where(random.random(SIZE) < 0.3, None, random.random(SIZE)),
}


def outliers(driver):
    return [alert for alert in driver.alerts if alert["type"] == "outlier"]


def beside_a_signal(columns):
    for event, row in zip(two_classes(len(columns)), columns.tolist(), strict=True):
        yield event | {"features": [event["features"]["x"], *row]}


@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_data_of_any_shape_is_seldom_flagged_and_raises_no_alarm(shape):
    driver = Driver().send(*beside_a_signal(SHAPES[shape](np.random.default_rng(0))))
    assert len(outliers(driver)) <= 0.005 * SIZE[0]
    assert {alert["type"] for alert in driver.alerts} <= {"outlier", "new_class"}
    assert all(p["outlier"] == (p["outlier_score"] > 0.5) for p in driver.predictions)


def test_the_paper_preset_goes_by_the_distance_from_the_classes_alone():
    events = beside_a_signal(SHAPES["mostly zero"](np.random.default_rng(0)))
    assert len(outliers(Driver(preset="paper").send(*events))) > 0.03 * SIZE[0]


@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("labelled", [True, False])
def test_among_gaussian_classes_more_than_the_usual_share_can_be_flagged(columns, labelled):
    planted, others = flagged_shares(columns, seed=0, labelled=labelled)
    assert planted >= 0.9
    assert others <= 0.005


def test_a_point_inside_a_ring_is_unusual_though_no_feature_is():
    random = np.random.default_rng(0)
    angle, is_inside = random.uniform(0, 2 * np.pi, 3000), random.random(3000) < 0.02
    points = np.c_[np.cos(angle), np.sin(angle)] * np.where(is_inside, 0.2, 1)[:, None]
    scores = outlier_scores(points, np.full(3000, UNLABELLED))
    assert roc_auc_score(is_inside[500:], scores[500:]) > 0.98


def test_an_alert_names_what_made_it_one_and_a_burst_is_flagged_whole():
    events = payments(3020)
    for event in events[3000:]:
        event["features"]["age"] = 5000
    found = [a for a in outliers(Driver().send(*labelled_late(events, 50))) if a["id"] >= 3000]
    assert len(found) == 20
    for alert in found:
        assert alert["features"] == [
            {"feature": "age", "value": 5000, "median": pytest.approx(53, abs=8)}
        ]


def test_a_lasting_move_is_flagged_only_at_first():
    events = payments(5000)
    for event in events[2000:]:
        event["features"]["age"] += 1000
    flags = [prediction["outlier"] for prediction in Driver().send(*events).predictions]
    assert all(flags[2000:2020])
    assert sum(flags[2200:]) <= 0.005 * 2800


def test_the_classes_are_not_trusted_once_the_data_has_left_them_behind():
    events = two_classes(8000)
    for event in events[3000:]:
        event["features"]["y"] += 10
    assert 20 < len(outliers(Driver().send(*events[:3000], *map(question, events[3000:])))) < 100


def test_nor_for_long_where_too_few_labels_came_to_test_them():
    events = list(beside_a_signal(np.random.default_rng(0).lognormal(0, 0.5, (12_000, 1))))
    driver = Driver().send(*events[:150], *map(question, events[150:]))
    assert sum(alert["event"] > 4000 for alert in outliers(driver)) < 0.004 * 8000


def test_new_features_make_no_outliers():
    events, random = payments(6000), np.random.default_rng(0)
    for event in events[3050:]:
        event["features"] |= dict(zip("abcde", random.normal(size=5).tolist(), strict=True))
    assert sum(alert["event"] > 3050 for alert in outliers(Driver().send(*events))) <= 15

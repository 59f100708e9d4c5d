import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from granulo.pipeline.outputs.metrics.readings import ratios
from tests.grafana.rare_streams import rare_events
from tests.support.processing import Driver, answer, labelled_late, payments, two_classes

PRECISION = "decision_precision_ratio", "ensemble", "fraud"
RECALL = "decision_recall_ratio", "ensemble", "fraud"


def prevalences(driver):
    gauges = ratios(driver.stream).items()
    return {series[1]: value for series, value in gauges if series[0] == "prevalence_ratio"}


def test_precision_and_recall_are_those_of_the_published_decisions_and_the_last_labels():
    events = payments(3000)
    driver = Driver(decision={"class": "fraud", "threshold": 0.05})
    driver.send(*labelled_late(events, 400))
    for event in events[-60:]:
        event["label"] = "ok" if event["label"] == "fraud" else "fraud"
    driver.send(*map(answer, events[-60:])).restart(decision={"class": "fraud"})
    pairs = zip(events, driver.predictions, strict=True)
    scored = np.array([(e["label"], p["prediction"]) for e, p in pairs if p["prediction"]])
    truths, flags = (scored == "fraud").T
    gauges = ratios(driver.stream)
    assert gauges[PRECISION] == pytest.approx(precision_score(truths, flags))
    assert gauges[RECALL] == pytest.approx(recall_score(truths, flags))
    assert prevalences(driver) == {"fraud": pytest.approx(truths.mean())}


def test_balanced_classes_have_no_prevalence_unless_a_decision_gives_up_accuracy():
    events = two_classes(200)
    assert prevalences(Driver().send(*events)) == {}
    assert prevalences(Driver(decision={"class": "a"}).send(*events)) == {}
    assert list(prevalences(Driver(decision={"class": "a", "share": 0.1}).send(*events))) == ["a"]


def test_a_mistyped_label_is_not_the_rare_class_and_fades_from_the_ranking():
    events = rare_events(11_000, 0.05, seed=0)
    events[500]["label"] = "fruad"
    driver = Driver().send(*events[:2000])
    assert list(prevalences(driver)) == ["fraud"]
    gauges = ratios(driver.send(*events[2000:]).stream)
    assert gauges["auc", "ensemble"] > 0.88
    assert gauges["auc_error", "ensemble"] < 0.02


def test_the_scores_reach_back_until_they_hold_enough_rare_events():
    events = rare_events(25_000, 0.002, seed=0, gap=4)
    driver = Driver().send(*events)
    frauds = sum(event["label"] == "fraud" for event in events)
    assert ratios(driver.stream)["auc_error", "ensemble"] == pytest.approx(
        (12 * frauds) ** -0.5, rel=0.02
    )
    assert prevalences(driver) == {"fraud": pytest.approx(frauds / len(events), rel=0.01)}


def test_clearing_the_recent_scores_changes_no_prediction():
    events = list(labelled_late(payments(1500), 100))
    kept, cleared = (Driver(models={"ensemble": {}, "efmm": {}}).send(*events[:2000]) for _ in "12")
    cleared.stream.models.clear_recent_scores()
    left = {series[0] for series in ratios(cleared.stream)}
    assert left == {"published", "sampled_ratio", "prevalence_ratio"}
    assert (
        cleared.restart().send(*events[2000:]).predictions == kept.send(*events[2000:]).predictions
    )
    assert cleared.recent().total() == sum("features" not in event for event in events[2000:])

import pytest

from granulo.pipeline.outputs.metrics.readings import counters, ratios
from granulo.pipeline.scoring.scores import Confusion, fitting_measure
from tests.support.processing import Driver, answer, question, two_classes


def tallies(driver):
    models = driver.stream.models
    return [models.scores.tally(row) for row in range(len(models.predictors))]


def test_events_before_the_first_label_are_counted_and_not_scored():
    events = two_classes(400)
    driver = Driver().send(*map(question, events[:300]))
    assert counters(driver.stream)["unanswered", "ensemble"] == 300
    driver.send(*map(answer, events[:300]))
    assert tallies(driver) == [(0, 0, 300)] * 3
    assert not any(metric.endswith(("accuracy", "y_ratio")) for metric, *_ in ratios(driver.stream))

    driver.send(*events[300:])
    name, counted = driver.stream.models.published.name, counters(driver.stream)
    assert [counted["labels",], counted["scored", name]] == [400, 100]
    assert counted["unanswered", name] == 300
    assert [(one.scored, one.unanswered) for one in tallies(driver.restart())] == [(100, 300)] * 3
    gauges = ratios(driver.stream)
    assert gauges["accuracy_ratio", name] == tallies(driver)[0].correct / 100 > 0.9
    assert gauges["estimated_accuracy", name] > 0.8


def test_correcting_an_unanswered_event_scores_nothing():
    first, second = two_classes(2)
    driver = Driver().send(question(first), second, answer(first))
    driver.send(answer(first) | {"label": "other"})
    assert driver.outcomes["corrected"] == 1
    assert tallies(driver) == [(0, 0, 2)] * 3


def test_no_score_of_a_confusion_depends_on_the_unanswered():
    answered = Confusion({("a", "a"): 6, ("a", "b"): 2, ("b", "b"): 1, ("b", "a"): 1})
    whole = Confusion({**answered, ("a", None): 5, ("c", None): 2})
    for score in ("accuracy", "balanced_accuracy", "kappa", "errors", "recalls", "scored"):
        assert getattr(whole, score)() == getattr(answered, score)()
    assert (whole.accuracy(), whole.unanswered(), whole.total()) == (0.7, 7, 17)


@pytest.mark.parametrize(
    ("counts", "measure"),
    [
        ([990, 10], "average_precision"),
        ([3, 90, 0, 7], "average_precision"),
        ([70, 30], "accuracy"),
        ([10] * 20, "accuracy"),
        ([100, 0], "accuracy"),
        ([], "accuracy"),
    ],
)
def test_the_measure_that_fits(counts, measure):
    assert fitting_measure(counts) == measure

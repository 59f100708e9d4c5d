import numpy as np
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from granulo.models.arrays import NONE
from granulo.models.forecasts import RANK
from granulo.pipeline.outputs.metrics.readings import ratios
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts, count_forecasts
from tests.support.processing import Driver, labelled_late, payments


def forecasts(shares, events=3000):
    random = np.random.default_rng(0)
    chances = random.dirichlet(3 * np.array(shares), events).clip(1e-5)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances, random.multinomial(1, chances).argmax(axis=1)


def counted(chances, labels, memory=np.inf):
    ranks, classes = np.zeros(chances.shape, RANK), np.arange(chances.shape[1])
    ranks["label"], ranks["probability"] = classes, chances
    counts = ProbabilityCounts.empty(8192).with_classes(len(classes))
    count_forecasts(counts, ranks, labels, np.full(len(labels), NONE), classes, memory)
    return counts


@pytest.mark.parametrize(
    ("shares", "chosen", "scored"),
    [
        ([0.9, 0.1], -1, [1]),
        ([0.1, 0.9], -1, [0]),
        ([0.9, 0.1], 0, [0]),
        ([0.6, 0.3, 0.1], -1, [0, 1, 2]),
    ],
)
def test_they_agree_with_scikit_learn(shares, chosen, scored):
    chances, labels = forecasts(shares)
    pairs = [(labels == label, chances[:, label]) for label in scored]
    assert counted(chances, labels).scores(chosen) == pytest.approx(
        {
            "auc": np.mean([roc_auc_score(*pair) for pair in pairs]),
            "average_precision": np.mean([average_precision_score(*pair) for pair in pairs]),
            "log_loss": log_loss(labels, chances),
        },
        abs=5e-4,
    )


def test_chance_is_what_the_classes_shares_would_score():
    chances, labels = forecasts([0.9, 0.1])
    shares = np.tile(np.bincount(labels) / len(labels), (len(labels), 1))
    assert counted(chances, labels).chance_scores() == pytest.approx(
        counted(shares, labels).scores()
    )


def test_one_class_gives_no_ranking():
    scores = counted(np.full((5, 2), 0.5), np.zeros(5, np.int64)).scores()
    assert scores == {"auc": None, "average_precision": None, "log_loss": pytest.approx(np.log(2))}


def test_with_a_short_memory_old_events_fade():
    chances, labels = forecasts([0.5, 0.5])
    labels[1500:] = 1 - labels[1500:]
    assert counted(chances, labels, memory=400.0).scores()["auc"] < 0.25


def test_the_metrics_judge_what_was_published_when_the_event_came():
    events = payments(3000)
    driver = Driver().send(*labelled_late(events, 400))
    pairs = zip(events, driver.predictions, strict=True)
    truths, chances = zip(
        *(
            (e["label"] == "fraud", p["probabilities"].get("fraud", 0))
            for e, p in pairs
            if p["probabilities"]
        ),
        strict=True,
    )
    readings = ratios(driver.stream)
    assert readings["auc", "ensemble"] == pytest.approx(roc_auc_score(truths, chances), abs=0.005)
    assert readings["log_loss", "ensemble"] == pytest.approx(
        log_loss(truths, np.clip(chances, 1e-6, 1 - 1e-6)), rel=0.01
    )
    assert readings["balanced_accuracy", "majority"] == 0.5

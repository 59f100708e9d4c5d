"""`confidence` is how often such predictions are right."""

import numpy as np
import pytest

from tests.support.processing import Driver

EVENTS = 6000


def chessboard(noise=0.0, swap_every=EVENTS):
    random = np.random.default_rng(1)
    values = random.random((EVENTS, 2))
    labels = ((3 * values).astype(int).sum(axis=1) + np.arange(EVENTS) // swap_every) % 2
    labels = np.where(random.random(EVENTS) < noise, random.integers(2, size=EVENTS), labels)
    return values.tolist(), list(map(str, labels))


def calibration_error(driver, labels):
    answers = zip(driver.predictions, labels, strict=True)
    confidence, right = np.transpose(
        [(p["confidence"], p["prediction"] == label) for p, label in answers if p["confidence"]]
    )
    return np.abs(np.bincount((confidence * 10).astype(int), confidence - right)).sum() / len(right)


@pytest.mark.parametrize(
    ("model", "noise"), [("ensemble", 0.0), ("ensemble", 0.2), ("ensemble", 1.0), ("ecfmm", 0.4)]
)
def test_with_noisy_labels(model, noise):
    values, labels = chessboard(noise)
    events = ({"features": v, "label": label} for v, label in zip(values, labels, strict=True))
    assert calibration_error(Driver(model=[model]).send(*events), labels) < 0.03


def test_with_labels_that_come_after_the_concept_has_moved_on():
    values, labels = chessboard(swap_every=300)
    driver = Driver()
    for number, features in enumerate(values):
        late = [{"id": number - 100, "label": labels[number - 100]}] if number >= 100 else []
        driver.send({"id": number, "features": features}, *late)
    assert calibration_error(driver, labels) < 0.09


def test_no_run_of_right_answers_makes_it_certain():
    driver = Driver().send(*[{"features": [1], "label": "a"}] * 98)
    assert driver.predictions[-1]["confidence"] == round(1 - 1 / 99, 6)

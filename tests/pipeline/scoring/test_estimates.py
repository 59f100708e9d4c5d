import random

import numpy as np
import pytest

from granulo.pipeline.outputs.metrics.readings import ratios
from tests.support.processing import Driver, question


def test_the_estimate_follows_harder_events_before_their_labels_come():
    chance = random.Random(0)

    def events(count):
        sides = [chance.randrange(2) for _ in range(count)]
        return [
            {"id": n, "features": [chance.gauss(2 * side, 1)], "label": "ab"[side]}
            for n, side in enumerate(sides)
        ]

    driver = Driver(model=["ensemble", "fmm"]).send(*events(4000))
    near = [e for e in events(4000) if abs(e["features"][0] - 1) < 0.6][:1000]
    gauges = ratios(driver.restart().send(*map(question, near)).stream)
    right = np.mean(
        [
            p["prediction"] == e["label"]
            for p, e in zip(driver.predictions[4000:], near, strict=True)
        ]
    )
    assert gauges["estimated_accuracy", "ensemble"] == pytest.approx(right, abs=0.05)
    assert gauges["accuracy_ratio", "ensemble"] > right + 0.12
    assert ("estimated_accuracy", "fmm") not in gauges

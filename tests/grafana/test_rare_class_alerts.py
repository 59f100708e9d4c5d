"""The shipped rules, in promtool, on the metrics of real models."""

import pytest

from tests.grafana.rare_streams import fired, rare_events, scrapes
from tests.support.tools import require

pytestmark = pytest.mark.slow

THRESHOLD = {"decision": {"class": "fraud", "threshold": 0.02}}
SHARE = {"decision": {"class": "fraud", "share": 0.1}}


@pytest.fixture(autouse=True)
def promtool():
    require("promtool", because="it runs the alert rules")


def latest(series, metric, model="ensemble"):
    (values,) = (v for n, v in series.items() if n.startswith(f"{metric}{{") and f'"{model}"' in n)
    return values[max(values)]


def test_healthy_streams_fire_nothing():
    series = {}
    for seed, (share, gap, settings) in enumerate(
        [
            (0.002, 2.0, {}),
            (0.002, 3.5, THRESHOLD),
            (0.01, 1.0, {}),
            (0.01, 2.0, {}),
            (0.01, 2.0, SHARE),
            (0.05, 1.5, THRESHOLD),
            (0.15, 1.0, {}),
        ]
    ):
        events = rare_events(20_000 + int(40 / share), share, seed, gap)
        series |= (own := scrapes(f"s{seed}", events, len(events) // 60, **settings))
        assert latest(own, "granulo_auc_error") < 0.07  # or the rules would not be judging it
    assert fired(series) == {}


def test_a_chosen_decision_may_be_less_accurate_than_a_baseline():
    events = rare_events(6000, 0.3, seed=0, gap=1.0)
    series = scrapes("s", events, 100, **THRESHOLD)
    accuracy = "granulo_accuracy_ratio"
    assert latest(series, accuracy) < latest(series, accuracy, "majority") - 0.1
    assert fired(series) == {}


def test_a_collapse_fires_though_the_accuracy_stays():
    series = scrapes("s", rare_events(40_000, 0.01, seed=0, gap=3, blind_from=20_000), 400)
    assert latest(series, "granulo_accuracy_ratio") > 0.98
    falls = {"GranuloAucFell", "GranuloAveragePrecisionFell", "GranuloRecallFell"}
    assert fired(series)["s"] >= falls

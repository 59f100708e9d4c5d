from collections import Counter
from statistics import median

import pytest

from tests.producers.test_sources import events


@pytest.fixture(scope="module")
def eras():
    rows = events("synthetic:payments,period=6000,fraud=0.1", limit=18_000)
    return [rows[start : start + 6000] for start in range(0, len(rows), 6000)]


def features(rows, label):
    return [row.features for row in rows if row.label == label]


def share(rows, test):
    return sum(map(test, rows)) / len(rows)


def test_times_go_forward_at_the_daily_rate(eras):
    times = [row.ts for era in eras for row in era]
    assert times == sorted(times)
    assert times[2000] - times[0] == 86_400


def test_each_scheme_has_half_of_the_fraud_in_its_own_period(eras):
    frauds = [features(era, "fraud") for era in eras]
    assert [len(own) / 6000 for own in frauds] == pytest.approx([0.1] * 3, abs=0.015)
    small = [share(own, lambda one: one["amount"] <= 4) for own in frauds]
    busiest = [Counter(one["merchant"] for one in own).most_common(3) for own in frauds]
    crooked = [sum(dict(top).values()) / len(own) for top, own in zip(busiest, frauds, strict=True)]
    gifts = [share(own, lambda one: one["trade"] == "gift cards") for own in frauds]
    assert [[own > 0.4 for own in scheme] for scheme in (small, crooked)] == [
        [True, False, False],
        [False, True, False],
    ]
    assert gifts[2] > 0.5 > gifts[0]


def test_honest_payments_do_not_change(eras):
    amounts = [median(one["amount"] for one in features(era, "ok")) for era in eras]
    assert amounts == pytest.approx([amounts[0]] * 3, rel=0.1)  # four standard errors

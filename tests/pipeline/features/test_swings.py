"""The ensemble tells leads that swing from leads that fall, and is bolder where they are large."""

import math
import random

import numpy as np

from granulo.models.ensemble.shares import Shares
from granulo.models.ensemble.watch import Watch, has_drifted
from granulo.models.runtime.kernel import as_record, entry
from tests.support.processing import Driver


@entry
def _find_alarms(watch, elsewhere, logits, shares, alarms) -> None:
    for row in range(len(logits)):
        elsewhere[:] = 0
        alarms[row] = has_drifted(watch, elsewhere, logits[row], shares, 1)


def alarms_at(leads):
    shares = Shares(np.array([80.0, 20.0]), np.zeros(2), np.array([100.0]))
    logits, alarms = np.outer(leads, [-1.0, 1.0]), np.zeros(len(leads), np.bool_)
    _find_alarms(as_record(Watch()), np.zeros(2), logits, shares, alarms)
    return np.flatnonzero(alarms).tolist()


def days(count):
    """Leads follow the time of day, and one day in five has a storm that lowers them all."""
    chance = random.Random(0)
    return [
        0.4
        + 0.5 * math.sin(2 * math.pi * n / 200)
        - 0.3 * (n // 200 % 5 == 4)
        + chance.gauss(0, 0.2)
        for n in range(200 * count)
    ]


def test_a_daily_cycle_with_storms_raises_no_alarm_once_it_is_known():
    assert not [at for at in alarms_at(days(40)) if at > 1000]


def test_a_lasting_fall_still_does():
    leads = days(30)
    leads[4000:] = [lead - 0.45 for lead in leads[4000:]]
    assert 4000 < next(at for at in alarms_at(leads) if at > 1000) < 5000


def test_a_rare_sharp_rule_gets_a_high_probability():
    chance = random.Random(0)
    points = np.array([[chance.random() for _ in range(3)] for _ in range(16_000)])
    is_sure = (points[:, 0] > 0.9) & (points[:, 1] < 0.1)
    events = [
        {"features": dict(zip("xyz", point, strict=True))}
        | {"label": "fraud" if own or chance.random() < 0.005 else "ok"}
        for point, own in zip(points.tolist(), is_sure, strict=True)
    ]
    chances = np.array(Driver().send(*events).chances())
    assert chances[8000:][is_sure[8000:]].mean() > 0.8
